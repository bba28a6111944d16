import { countUntil } from './fixed-window.js';
import type { Algorithm } from './model.js';

/** A fixed window on the calendar. The caller works out the boundaries near its time; the store's clock picks one. */
export const quota: Algorithm = countUntil((terms, now) => {
  for (const boundary of terms.calendar) {
    if (boundary > now) return boundary;
  }
  // The store's clock is more than a period ahead of the caller's.
  return now + terms.per;
});
