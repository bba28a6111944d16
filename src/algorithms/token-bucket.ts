import type { Algorithm, Terms } from './model.js';

/** How much drains in `elapsed` ms. An unlimited bucket does not drain: it counts for one period, then expires. */
export function drained(terms: Terms, elapsed: number): number {
  return terms.rate < Infinity ? elapsed * terms.rate : 0;
}

/** `used` is the tokens missing from the bucket at `time`, and `extra` the sum of all refunds. */
export const tokenBucket: Algorithm = {
  usage(terms, state, now) {
    const usage = state.used - drained(terms, now - state.time);
    return usage > 0 ? usage : 0;
  },

  timeUntil(terms, state, now, usage, target) {
    return terms.rate < Infinity ? (usage - target) / terms.rate : state.expiresAt - now;
  },

  charge(terms, state, now, usage, amount) {
    state.time = now;
    state.used = usage + amount;
    // `extra` must outlive the receipts that refer to it, none of which is worth more than a full bucket.
    let span = state.used;
    if (state.extra > 0) span = Math.max(span, Math.min(span + state.extra, terms.capacity * terms.scale));
    if (terms.rate < Infinity) {
      const expiresAt = now + Math.ceil(span / terms.rate);
      if (expiresAt > state.expiresAt) state.expiresAt = expiresAt;
    } else if (usage === 0) {
      state.expiresAt = now + terms.per;
    }
    return state.used + state.extra;
  },

  // Had the charge been smaller, the bucket would be fuller now by at most the least usage since then. That is
  // not stored, but it is no less than the charge itself, nor than the usage just after the charge less all later
  // refunds, each less what has drained.
  refund(terms, state, now, usage, amount, receipt) {
    const afterCharge = Math.min(receipt.mark - state.extra, terms.capacity * terms.scale);
    const atCharge = Math.max(receipt.cost * terms.scale, afterCharge);
    const refund = Math.min(amount, usage, atCharge - drained(terms, now - receipt.time));
    if (refund <= 0) return;
    state.time = now;
    state.used = usage - refund;
    state.extra += refund;
  },
};
