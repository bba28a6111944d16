// One MGET reads the states of all keys in a script call. They are changed in Lua, and each is written once at the end.
import type { Counter } from '../../../algorithms/counter.js';
import { ITEM, SERVER_TIME, STATE, STATE_BYTES } from '../wire.js';
import { timeToLive } from './numbers.js';
import { call, type WireParams } from './request.js';

export interface WireCounter extends Counter {
  params: WireParams;
  /** The counter's index in `keys`. */
  index: number;
  /** Whether `now` comes from the client's clock rather than Redis's. */
  ownClock: boolean;
  /** The value that `expiresAt` had when it was loaded. */
  savedExpiry: number;
}

/** Keys live this much longer under a client's clock, which may run slower than Redis's, as a test's does. */
export const OWN_CLOCK_GRACE = 60_000;
export const KEEP_TTL = 0;

// In Lua a local is read several times as fast as a global or a field.
const { pack, unpack: read } = struct;
const { now, params: allParams } = call;
const request = ARGV[0];
const EMPTY = pack(STATE, 0, 0, 0, 0);
const allKeys = KEYS as unknown as LuaTable<number, string>;
const found = redis.call<LuaTable<number, string | false>>('MGET', ...KEYS);
const pending = new LuaTable<number, number>();

/** The script's keys, indexed from 1 as in the request. */
export const keys = allKeys;
/** The packed states, by key. */
export const states = found;
/** The keys to write, each with its new time to live. */
export const changes = pending;

/** Creates a counter with every field that `load` and a run set, so that Lua sizes the table once. */
export function blankCounter(): WireCounter {
  const counter: Record<string, unknown> = {
    params: allParams[0],
    algorithm: allParams[0]?.implementation,
    index: 0,
    cost: 0,
    ownClock: 0,
    now: 0,
    time: 0,
    used: 0,
    extra: 0,
    expiresAt: 0,
    savedExpiry: 0,
    at: 0,
    usage: 0,
  };
  return counter as unknown as WireCounter;
}

/** Reads the next item into the counter. */
export function readItem(counter: WireCounter): void {
  const [paramsIndex, index, cost, givenTime, next] = read(ITEM, request, call.position);
  const params = allParams[call.only === undefined ? paramsIndex : 0];
  call.position = next;
  counter.params = params;
  counter.algorithm = params.implementation;
  counter.index = index;
  counter.cost = cost;
  counter.ownClock = givenTime !== SERVER_TIME;
  counter.now = givenTime === SERVER_TIME ? now : givenTime;
}

/** Reads the state of a key into the counter, and returns it packed. */
export function load(counter: WireCounter, index: number): string {
  let state = found.get(index);
  if (state === false || state.length !== STATE_BYTES) state = EMPTY;
  const [time, used, extra, expiresAt] = read(STATE, state);
  counter.index = index;
  counter.time = time;
  counter.used = used;
  counter.extra = extra;
  counter.expiresAt = expiresAt;
  counter.savedExpiry = expiresAt;
  return state;
}

/** Whether a loaded counter may lack usage that the caller has seen. `position` is that of its KNOWN part. */
export function mayHaveLost(counter: WireCounter, position: number): boolean {
  const [time] = read('<d', request, position);
  if (counter.savedExpiry === 0) return time >= 0;
  return counter.time < time || (counter.params.storesStartTime && counter.extra > time);
}

export function save(counter: WireCounter): void {
  const { index, expiresAt, savedExpiry } = counter;
  const { expiryStep, storesStartTime } = counter.params;
  if (storesStartTime && savedExpiry === 0) counter.extra = counter.now;
  found.set(index, pack(STATE, counter.time, counter.used, counter.extra, expiresAt));
  if (counter.ownClock || savedExpiry === 0 || expiresAt >= endOfStep(savedExpiry, expiryStep)) {
    pending.set(index, lifeOf(counter));
  } else if (!pending.has(index)) pending.set(index, KEEP_TTL);
}

/** Returns the time to live of a counter's keys. They live to the end of the `expiryStep` in which the state expires. */
export function lifeOf(counter: WireCounter): number {
  if (counter.ownClock) return Math.max(0, counter.expiresAt - counter.now) + OWN_CLOCK_GRACE;
  return Math.max(0, endOfStep(counter.expiresAt, counter.params.expiryStep) - now) + 1;
}

/** The time is positive, so `%` gives the same in Lua. */
function endOfStep(time: number, step: number): number {
  return time - (time % step) + step;
}

/** Returns the key that the user gave, with its leading separator. */
export function userKey(counter: WireCounter): string {
  return string.sub(allKeys.get(counter.index), counter.params.keyStart);
}

export function flush(): void {
  const command = redis.call;
  for (const [index, ttl] of pending) {
    if (ttl === KEEP_TTL) command('SETRANGE', allKeys.get(index), '0', found.get(index) as string);
    else command('SET', allKeys.get(index), found.get(index) as string, 'PX', timeToLive(ttl));
  }
}
