// The script: runs one batch of steps, as ../wire.ts lays it out. Plain runs load nothing that other steps need.
import { chargeRun } from '../../../algorithms/run.js';
import { HEADER, RUN, STATES, STEP } from '../wire.js';
import { blankMeter, flush, load, save, type WireMeter } from './ledger.js';
import { call, readTerms } from './request.js';

type Steps = typeof import('./steps.js');

const read = struct.unpack;
const request = ARGV[0];
const { reply } = call;
/** The meters for a step of n items, reused from step to step. */
const meterSets = new LuaTable<number, WireMeter[]>();
let steps: Steps | undefined;

function otherSteps(): Steps {
  steps ??= require<Steps>('./steps.js');
  return steps;
}

function createMeters(count: number): WireMeter[] {
  const meters: WireMeter[] = [];
  for (const i of $range(0, count - 1)) meters[i] = blankMeter();
  meterSets.set(count, meters);
  return meters;
}

/** Returns how many parts the reply has. */
function runSteps(total: number): number {
  let length = reply.length;
  for (const _ of $range(1, total)) {
    const [kind, count, figure, next] = read(STEP, request, call.position);
    const meters = meterSets.get(count) ?? createMeters(count);
    call.position = next;
    let part: string | undefined;
    if (kind === RUN) {
      // The caller works out the answers from the states as they are now.
      let mayBeBanned = false;
      for (const i of $range(0, count - 1)) {
        const meter = meters[i];
        reply[length + 1 + i] = load(meter);
        mayBeBanned ||= meter.terms.hasBans;
      }
      if (mayBeBanned) part = otherSteps().denyIfBanned(meters);
      if (part === undefined && chargeRun(meters, figure)) {
        for (const i of $range(0, count - 1)) save(meters[i]);
      }
    } else {
      part = otherSteps().runStep(kind, meters, figure);
    }
    reply[length] = part ?? STATES;
    length += part === undefined ? 1 + count : 1;
  }
  return length;
}

export function main(): string {
  const [deadline, termsCount, stepCount, next] = read(HEADER, request);
  reply[0] = struct.pack('<d', call.now);
  // The caller has given up and decided by itself, so this batch must change nothing.
  if (call.now > deadline) return reply[0];
  call.position = next;
  for (const i of $range(0, termsCount - 1)) call.terms[i] = readTerms();
  const length = runSteps(stepCount);
  if (steps === undefined) flush();
  else steps.flushWithEntries();
  return table.concat(reply, '', 1, length);
}
