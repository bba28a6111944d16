import type { Item } from '../../stores/store.js';
import type { Denial, Lane } from './queues.js';

/**
 * The earliest that `item` can pass, behind the denied waiter and `ahead` more cost on the same counter.
 * It errs early, so that no wait is refused that could have been met. For slots nothing can be known.
 */
export function earliestStart({ charge, readyAt }: Denial, { limit, cost }: Item, ahead: number): number {
  const first = charge.item.cost;
  const total = first + ahead + cost;
  const windows = Math.ceil(total / limit.capacity - 1e-9);
  switch (limit.algorithm) {
    case 'token-bucket':
      return readyAt + ((total - first) * limit.per) / limit.rate;
    case 'leaky-bucket':
      return readyAt + ((total - cost) * limit.per) / limit.rate;
    case 'fixed-window':
    case 'sliding-log':
      return readyAt + Math.max(0, windows - 1) * limit.per;
    case 'sliding-counter':
      return readyAt + Math.max(0, windows - 2) * limit.per;
    case 'quota':
      // February is the shortest period against its usual length.
      return readyAt + Math.max(0, windows - 1) * limit.per * (28 / 30);
    case 'concurrent':
      return -Infinity;
  }
}

/** The cost that a lane has on a counter, apart from the denied waiter's. */
export function backlogBehind({ waiter }: Denial, lane: Lane | undefined, index: number): number {
  if (lane === undefined) return 0;
  return (lane.backlog[index] as number) - (waiter.lane === lane ? (waiter.items[index] as Item).cost : 0);
}
