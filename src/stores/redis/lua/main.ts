// This is the script's entry point. It runs one batch of steps, in the layout of ../wire.ts.

import { chargeRun } from '../../../algorithms/run.js';
import { expiryMoved, keepsEntries } from '../../../algorithms/state.js';
import { ALGORITHM_CODES, CHECKPOINT, CHECKPOINT_BYTES, HEADER, KNOWN_BYTES, RUN, STATES, STEP } from '../wire.js';
import { call, readParams } from './request.js';
import { blankCounter, keys, load, mayHaveLost, readItem, save, states, type WireCounter } from './states.js';
import { denyIfBanned, flushWithEntries, restoreAndLoad, runStep } from './steps.js';

/**
 * This is a week. An instance that is cut off for longer assumes that Redis has lost everything, and checks all that it
 * has seen.
 */
const CHECKPOINT_TTL = '604800000';

const read = struct.unpack;
const { byte } = string;
const request = ARGV[0];
const { reply } = call;
/** The counters for a step of n items, reused from step to step. */
const counterSets = new LuaTable<number, WireCounter[]>();

function createCounters(count: number): WireCounter[] {
  const counters: WireCounter[] = [];
  for (const i of $range(0, count - 1)) counters[i] = blankCounter();
  if (call.only === undefined) counterSets.set(count, counters);
  return counters;
}

/** Runs a series of runs. It takes the number of parts in the reply so far, and returns the new number. */
function chargeRuns(counters: WireCounter[], runs: number, partsBefore: number): number {
  const count = counters.length;
  let length = partsBefore;
  let mayBeBanned = false;
  for (const counter of counters) {
    readItem(counter);
    counter.index -= count;
    mayBeBanned ||= counter.params.hasBans;
  }
  const first = call.position;
  call.position += runs;
  for (const position of $range(first, first + runs - 1)) {
    const start = length;
    if (mayBeBanned || position === first) {
      reply[length] = STATES + string.char(mayBeBanned ? 1 : runs);
      length++;
    }
    // The client calculates the answers from the states as they are before the run.
    for (const i of $range(0, count - 1)) {
      const counter = counters[i];
      reply[length] = load(counter, counter.index + count);
      if (counter.params.durable) {
        if (mayHaveLost(counter, call.position)) reply[length] = restoreAndLoad(counter, call.position);
        call.position += KNOWN_BYTES;
      }
      length++;
    }
    const denial = mayBeBanned ? denyIfBanned(counters) : undefined;
    if (denial !== undefined) {
      reply[start] = denial;
      length = start + 1;
    } else if (chargeRun(counters, byte(request, position))) {
      for (const i of $range(0, count - 1)) save(counters[i]);
    } else {
      for (const counter of counters) if (expiryMoved(counter, counter.savedExpiry)) save(counter);
    }
  }
  return length;
}

/** Returns how many parts the reply has. */
function runSteps(total: number): number {
  const { only } = call;
  const single = only === undefined ? undefined : createCounters(1);
  let length = reply.length;
  for (const _ of $range(1, total)) {
    const [kind, count, argument, next] = read(STEP, request, call.position);
    const counters = single ?? counterSets.get(count) ?? createCounters(count);
    call.position = next;
    if (only === undefined ? kind === RUN : !keepsEntries(only)) {
      length = chargeRuns(counters, argument, length);
    } else {
      reply[length] = runStep(kind, counters, argument);
      length++;
    }
  }
  return length;
}

/**
 * The build inlines all that this calls. It makes a copy for each algorithm's `code`, in which all that follows from the
 * code is folded, and a general copy that has no code.
 */
export function main(code?: number): string {
  call.only = code === undefined ? undefined : ALGORITHM_CODES[code];
  const [, deadline, serial, checkpointIndex, resetLogIndex, paramsCount, stepCount, next] = read(HEADER, request);
  reply[0] = struct.pack('<d', call.now);
  const checkpoint = checkpointIndex > 0 && states.get(checkpointIndex);
  reply[1] =
    checkpoint !== false && checkpoint.length === CHECKPOINT_BYTES ? checkpoint : struct.pack(CHECKPOINT, 0, 0);
  call.position = next;
  call.resetLogIndex = resetLogIndex;
  for (const i of $range(0, code === undefined ? paramsCount - 1 : 0)) call.params[i] = readParams();
  // The client has given up and decided locally, so this batch must change nothing.
  if (call.now > deadline) return reply[0];
  const length = runSteps(stepCount);
  flushWithEntries();
  if (serial > 0)
    redis.call('SET', keys.get(checkpointIndex), struct.pack(CHECKPOINT, call.now, serial), 'PX', CHECKPOINT_TTL);
  return table.concat(reply, '', 1, length);
}
