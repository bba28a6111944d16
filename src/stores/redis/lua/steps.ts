// This file runs every kind of step except a run of identical charges.
import { quietMs } from '../../../algorithms/bans.js';
import { adjust, charge, check, precedesReset } from '../../../algorithms/charge.js';
import { keepsEntries } from '../../../algorithms/state.js';
import * as wire from '../wire.js';
import { banLeft, offencesOf, setBan, setOffences } from './bans.js';
import { freeSlot, openLog, openSlots, type StoredEntries } from './entries.js';
import { appendToResetLog, heartbeat, isFirstTime, readResetLog } from './fleet.js';
import { readHistory, writeHistory } from './history.js';
import { timeToLive } from './numbers.js';
import { call } from './request.js';
import { restoreKnown } from './restore.js';
import {
  changes,
  flush,
  KEEP_TTL,
  keys,
  lifeOf,
  load,
  mayHaveLost,
  OWN_CLOCK_GRACE,
  readItem,
  save,
  states,
  userKey,
  type WireCounter,
} from './states.js';

/** The open logs and slots, by the index of their state's key. Their own key is at the next index. */
const opened = new LuaTable<number, StoredEntries>();
/** A `ONCE` step sets this for the step that follows it. */
let repayment: 'new' | 'repeated' | undefined;

/** Reads the step's items, runs it, and returns its part of the reply. */
export function runStep(kind: number, counters: WireCounter[], argument: number): string {
  if (kind === wire.HEARTBEAT) return describeFleet(argument);
  if (kind === wire.ONCE) {
    repayment = isFirstTime(keys.get(readNumber('<H')), argument) ? 'new' : 'repeated';
    return wire.NOTHING;
  }
  // Changes go one item at a time, since several may have the same key.
  if (kind === wire.ADJUST) {
    let part = wire.ADJUSTED;
    for (const counter of counters) part += correct(counter);
    repayment = undefined;
    return part;
  }
  if (kind === wire.BLOCK || kind === wire.RESET) {
    for (const counter of counters) blockOrReset(kind, counter, argument);
    return wire.NOTHING;
  }
  for (const counter of counters) {
    readItem(counter);
    open(counter);
  }
  if (kind === wire.CHECK) for (const counter of counters) check(counter);
  else charge(counters, argument, kind === wire.CHARGE_OR_BAN);
  return answer(counters);
}

/** Restores a loaded counter that `mayHaveLost` usage, and returns its packed state. */
export function restoreAndLoad(counter: WireCounter, position: number): string {
  if (restoreKnown(counter, position)) saveWithEntries(counter);
  return load(counter, counter.index);
}

/** If any key of a run is banned, returns the denial that all of the run's calls get. */
export function denyIfBanned(counters: WireCounter[]): string | undefined {
  let banned = false;
  for (const counter of counters) {
    prepare(counter);
    banned ||= counter.banMs > 0;
  }
  if (!banned) return undefined;
  charge(counters, 0, false);
  return answer(counters);
}

export function flushWithEntries(): void {
  for (const [index, entries] of opened) {
    const state = states.get(index);
    const shrunk = entries.flush();
    // Entries expire with their state.
    if (changes.has(index) && (changes.get(index) !== KEEP_TTL || entries.mayBeNew)) {
      redis.call('PEXPIRE', keys.get(index + 1), timeToLive(entries.lifeMs));
    }
    // Even a step that saves nothing drops expired entries, which lowers the total.
    if (shrunk && state !== false) {
      const [time, , extra, expiresAt] = struct.unpack(wire.STATE, state);
      states.set(index, struct.pack(wire.STATE, time, entries.total, extra, expiresAt));
      if (!changes.has(index)) changes.set(index, KEEP_TTL);
    }
  }
  flush();
}

/** A log's total is kept in `used`, which it has no other use for. */
function saveWithEntries(counter: WireCounter): void {
  if (keepsEntries(counter.params.algorithm)) {
    counter.used = counter.entries.total;
    opened.get(counter.index).lifeMs = lifeOf(counter);
  }
  save(counter);
}

/** Loads the ban and the entries of a counter whose state has been loaded. */
function prepare(counter: WireCounter): void {
  const { params, index } = counter;
  counter.changed = false;
  counter.banStarted = false;
  counter.fullMs = 0;
  counter.mark = 0;
  counter.banMs = params.hasBans ? banLeft(params.banKey, userKey(counter), counter.now) : 0;
  counter.offences =
    params.hasBans && params.laterBans.length > 0 ? offencesOf(params.banKey, userKey(counter), counter.now) : 0;
  if (!keepsEntries(params.algorithm)) return;
  const key = keys.get(index + 1);
  if (!opened.has(index))
    opened.set(index, params.algorithm === 'concurrent' ? openSlots(key) : openLog(key, counter.used));
  counter.entries = opened.get(index);
}

function answer(counters: WireCounter[]): string {
  let part = wire.ANSWERS;
  for (const counter of counters) {
    if (counter.banStarted) ban(counter, counter.banMs, counter.offences);
    if (counter.changed) saveWithEntries(counter);
    const { status, inUse, remaining, resetMs, retryAfterMs, delayMs, at, mark } = counter;
    const packed = struct.pack(wire.ANSWER, status, inUse, remaining, resetMs, retryAfterMs, delayMs, at, mark);
    part = part + packed + stateIfDurable(counter);
  }
  return part;
}

/** Loads the counter of the item that has just been read, and restores any usage that Redis has lost. */
function open(counter: WireCounter): void {
  load(counter, counter.index);
  prepare(counter);
  if (!counter.params.durable) return;
  // Redis may evict a log and leave its state.
  const lacksLog = counter.params.algorithm === 'sliding-log' && counter.used > 0 && counter.entries.count() === 0;
  if (lacksLog) counter.savedExpiry = 0;
  if (mayHaveLost(counter, call.position)) restoreAndLoad(counter, call.position);
  call.position += wire.KNOWN_BYTES;
}

function stateIfDurable(counter: WireCounter): string {
  const { params, time, extra, expiresAt } = counter;
  if (!params.durable) return '';
  if (counter.changed) return states.get(counter.index) as string;
  return struct.pack(
    wire.STATE,
    time,
    keepsEntries(params.algorithm) ? counter.entries.total : counter.used,
    extra,
    expiresAt,
  );
}

function correct(counter: WireCounter): string {
  readItem(counter);
  const [time, cost, mark, resets, next] = struct.unpack(wire.RECEIPT, ARGV[0], call.position);
  call.position = next;
  // A slot is freed by its id, whatever else the key holds. That spares reading the slots and saving the state.
  if (counter.params.algorithm === 'concurrent' && counter.cost < 0 && !opened.has(counter.index)) {
    freeSlot(keys.get(counter.index + 1), mark);
    return '';
  }
  open(counter);
  counter.receipt = { time, cost, mark, resets };
  let isVoid = repayment === 'repeated';
  // What a reset has wiped is neither refunded nor repaid.
  if (!isVoid && (counter.cost < 0 || repayment === 'new') && remembersResets(counter)) {
    const history = readHistory(counter);
    isVoid = precedesReset(counter.receipt, history.resetAt, history.resets);
  }
  if (!isVoid) adjust(counter);
  if (counter.changed) saveWithEntries(counter);
  return stateIfDurable(counter);
}

/** Slots need no record of resets because they are freed by id, and an unlimited short counter need not be exact. */
function remembersResets({ params }: WireCounter): boolean {
  return params.durable || (params.algorithm !== 'concurrent' && params.rate < Infinity);
}

function blockOrReset(kind: number, counter: WireCounter, resets: number): void {
  readItem(counter);
  load(counter, counter.index);
  const { params, now } = counter;
  const entry = struct.pack('<d', now) + ARGV[readNumber('<H')];
  const wasBanned = params.hasBans && banLeft(params.banKey, userKey(counter), now) > 0;
  if (wasBanned || (kind === wire.RESET && params.durable))
    appendToResetLog(keys.get(call.resetLogIndex), call.now, entry);
  ban(counter, kind === wire.BLOCK ? counter.cost : 0, 0);
  if (kind === wire.BLOCK) return;
  // Redis may have lost a durable counter that an instance still knows. No such state outlasts two periods.
  const until = params.durable && counter.expiresAt === 0 ? now + 2 * params.per : counter.expiresAt;
  if (until > now && remembersResets(counter)) {
    writeHistory(counter, { resetAt: now, resets, restoredAt: -1, restoredTime: 0, restoredUsage: 0 }, until);
  }
  forget(counter);
}

function describeFleet(aliveMs: number): string {
  const instances = heartbeat(keys.get(readNumber('<H')), ARGV[1], call.now, aliveMs);
  return wire.FLEET + struct.pack('<d', instances) + readResetLog(keys.get(call.resetLogIndex), readNumber('<d'));
}

function ban(counter: WireCounter, ms: number, offences: number): void {
  const { banKey } = counter.params;
  const grace = counter.ownClock ? OWN_CLOCK_GRACE : 0;
  setBan(banKey, userKey(counter), counter.now, ms, grace);
  setOffences(banKey, userKey(counter), counter.now, ms + quietMs(counter.params), offences, grace);
  for (const params of call.params) params.hasBans ||= ms > 0 && params.banKey === banKey;
}

function forget({ index, params }: WireCounter): void {
  states.set(index, false);
  changes.delete(index);
  opened.delete(index);
  redis.call('UNLINK', keys.get(index), keys.get(keepsEntries(params.algorithm) ? index + 1 : index));
}

function readNumber(format: string): number {
  const [value, next] = struct.unpack(format, ARGV[0], call.position);
  call.position = next;
  return value;
}
