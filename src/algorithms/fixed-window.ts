import type { Algorithm, Terms } from './model.js';

/** @noSelf */
export type WindowEnd = (terms: Terms, now: number) => number;

/** A count that lasts until its window ends. The window is known by its end alone: the state expires there. */
export function countUntil(windowEnd: WindowEnd): Algorithm {
  return {
    usage(_terms, state) {
      return state.used;
    },

    timeUntil(_terms, state, now) {
      return state.expiresAt - now;
    },

    charge(terms, state, now, usage, amount) {
      if (usage === 0) state.expiresAt = windowEnd(terms, now);
      state.time = now;
      state.used = usage + amount;
      return state.expiresAt;
    },

    refund(_terms, state, _now, usage, amount, receipt) {
      if (receipt.mark === state.expiresAt) state.used = Math.max(0, usage - amount);
    },
  };
}

/** Windows are aligned to the Unix epoch. */
export function windowStart(terms: Terms, now: number): number {
  return Math.floor(now / terms.per) * terms.per;
}

export const fixedWindow: Algorithm = countUntil((terms, now) => windowStart(terms, now) + terms.per);
