import type { Algorithm } from './model.js';

/** Each entry is a held slot: when it was last renewed, and its identity. */
export const concurrent: Algorithm = {
  usage(terms, { entries }, now) {
    const count = entries.count();
    let expired = 0;
    while (expired < count && entries.timeAt(expired) + terms.per <= now) expired++;
    if (expired > 0) entries.dropOldest(expired);
    return count - expired;
  },

  // The latest that it can take without renewals: holders mostly let go sooner.
  timeUntil(terms, { entries }, now, usage, target) {
    return entries.timeAt(Math.ceil(usage - target) - 1) + terms.per - now;
  },

  charge(terms, state, now, _usage, _amount, slot) {
    state.entries.push(now, slot);
    state.time = now;
    state.expiresAt = now + terms.per;
    return slot;
  },

  refund(_terms, state, now, _usage, _amount, receipt) {
    state.entries.remove(receipt.mark);
    if (state.entries.count() === 0) state.expiresAt = now;
  },
};
