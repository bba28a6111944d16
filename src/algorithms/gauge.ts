// Readings of one key's state. Every way of charging is made of these.
import type { Meter } from './meter.js';
import type { State, Terms } from './model.js';

/** Empties a state that has expired, and returns the time at which to read it. */
export function open(state: State, now: number): number {
  // If the clock has stepped back, time stands still for this key until the clock catches up.
  if (state.expiresAt > now) return state.time > now ? state.time : now;
  empty(state);
  return now;
}

function empty(state: State): void {
  state.time = 0;
  state.used = 0;
  state.extra = 0;
  state.expiresAt = 0;
}

/** The most that may be in use for `units` more to fit. */
export function threshold(terms: Terms, units: number): number {
  const room = terms.capacity - units;
  return room > 0 ? room * terms.scale + terms.slack : terms.slack;
}

/** The whole units that could be taken. */
export function remaining(terms: Terms, usage: number): number {
  const left = terms.capacity * terms.scale - usage + terms.slack;
  return left >= terms.scale ? Math.floor(left / terms.scale) : 0;
}

/** The least whole wait from the meter's `now` until `usage`, as read at `at`, is at most `target`. */
export function waitFor(meter: Meter, at: number, usage: number, target: number): number {
  if (usage <= target) return 0;
  const wait = at - meter.now + meter.algorithm.timeUntil(meter.terms, meter, at, usage, target);
  const expiry = meter.expiresAt - meter.now;
  return Math.ceil(wait < expiry ? wait : expiry);
}
