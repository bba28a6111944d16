// Every step but a plain run.
import { adjust, charge, check } from '../../../algorithms/charge.js';
import { keepsEntries } from '../../../algorithms/index.js';
import * as wire from '../wire.js';
import { banLeft, setBan } from './bans.js';
import { openLog, openSlots, type StoredEntries } from './entries.js';
import { heartbeat, isFirstTime } from './fleet.js';
import {
  changes,
  flush,
  KEEP_TTL,
  keys,
  load,
  OWN_CLOCK_GRACE,
  readItem,
  save,
  states,
  type WireMeter,
} from './ledger.js';
import { integer } from './numbers.js';
import { call } from './request.js';

/** The logs and slots in use, by the index of their state's key. Their own key is the next. */
const opened = new LuaTable<number, StoredEntries>();
/** The last step was a `ONCE` that has been seen before. */
let repeated = false;

/** Reads the step's items, runs it, and returns its part of the reply. */
export function runStep(kind: number, meters: WireMeter[], figure: number): string {
  if (kind === wire.HEARTBEAT) return wire.NUMBER + struct.pack('<d', heartbeat(readKey(), ARGV[1], call.now, figure));
  if (kind > wire.CHECK) {
    // One item at a time, since several may have the same key.
    for (const meter of meters) change(kind, meter);
    repeated = kind === wire.ONCE && !isFirstTime(readKey(), figure);
    return wire.NOTHING;
  }
  for (const meter of meters) {
    readItem(meter);
    load(meter, meter.index);
    prepare(meter);
  }
  if (kind === wire.CHECK) for (const meter of meters) check(meter);
  else charge(meters, figure, kind === wire.CHARGE_OR_BAN);
  return answer(meters);
}

/** The one denial that every call of a run gets, if any of its keys is banned. */
export function denyIfBanned(meters: WireMeter[]): string | undefined {
  let banned = false;
  for (const meter of meters) {
    prepare(meter);
    banned ||= meter.banMs > 0;
  }
  if (!banned) return undefined;
  charge(meters, 0, false);
  return answer(meters);
}

export function flushWithEntries(): void {
  for (const [index, entries] of opened) {
    const state = states.get(index);
    const shrunk = entries.flush();
    if (state !== false && (shrunk || changes.has(index))) {
      const [time, , extra, expiresAt] = struct.unpack(wire.STATE, state);
      states.set(index, struct.pack(wire.STATE, time, entries.total, extra, expiresAt));
      if (!changes.has(index)) changes.set(index, KEEP_TTL);
    }
  }
  flush();
  for (const [index] of opened) {
    if (changes.has(index))
      redis.call('PEXPIRE', keys.get(index + 1), integer(redis.call<number>('PTTL', keys.get(index))));
  }
}

/** Completes a loaded meter. */
function prepare(meter: WireMeter): void {
  const { terms, index } = meter;
  meter.changed = false;
  meter.banStarted = false;
  meter.noRoom = false;
  meter.mark = 0;
  meter.banMs = terms.hasBans ? banLeft(terms.banKey, userKey(meter), meter.now) : 0;
  if (!keepsEntries(terms.algorithm)) return;
  // A log's total is kept in `used`, which it has no other use for.
  const key = keys.get(index + 1);
  if (!opened.has(index))
    opened.set(index, terms.algorithm === 'concurrent' ? openSlots(key) : openLog(key, meter.used));
  meter.entries = opened.get(index);
}

function answer(meters: WireMeter[]): string {
  let part = wire.ANSWERS;
  for (const meter of meters) {
    if (meter.banStarted) ban(meter, meter.banMs);
    if (meter.changed) save(meter);
    const { status, inUse, remaining, resetMs, retryAfterMs, delayMs, at, mark } = meter;
    part += struct.pack(wire.ANSWER, status, inUse, remaining, resetMs, retryAfterMs, delayMs, at, mark);
  }
  return part;
}

function change(kind: number, meter: WireMeter): void {
  readItem(meter);
  load(meter, meter.index);
  if (kind === wire.ADJUST) {
    const [time, cost, mark, next] = struct.unpack(wire.RECEIPT, ARGV[0], call.position);
    call.position = next;
    if (repeated) return;
    prepare(meter);
    meter.receipt = { time, cost, mark };
    adjust(meter);
    if (meter.changed) save(meter);
  } else {
    ban(meter, kind === wire.BLOCK ? meter.cost : 0);
    if (kind === wire.RESET) forget(meter);
  }
}

function ban(meter: WireMeter, ms: number): void {
  const { banKey } = meter.terms;
  setBan(banKey, userKey(meter), meter.now, ms, meter.ownClock ? OWN_CLOCK_GRACE : 0);
  for (const terms of call.terms) terms.hasBans ||= ms > 0 && terms.banKey === banKey;
}

function forget({ index, terms }: WireMeter): void {
  states.set(index, false);
  changes.delete(index);
  opened.delete(index);
  redis.call('UNLINK', keys.get(index), keys.get(keepsEntries(terms.algorithm) ? index + 1 : index));
}

function userKey(meter: WireMeter): string {
  return string.sub(keys.get(meter.index), meter.terms.keyStart);
}

function readKey(): string {
  const [index, next] = struct.unpack('<H', ARGV[0], call.position);
  call.position = next;
  return keys.get(index);
}
