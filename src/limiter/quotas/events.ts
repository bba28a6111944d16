// Grants and resets are recorded by their time, and not by their period. Whoever makes one may not know the key's anchor.
import { RETRY_HINT_MS } from '../../algorithms/charge.js';
import { RejectedError } from '../../base/errors.js';
import { andThen, type Eventually } from '../../base/eventually.js';
import { createOperation, type Item, type Operation, type StoreAnswer } from '../../stores/store.js';
import { DAY_MS } from '../calendar.js';
import type { NamedLimit } from '../limit.js';
import { type EventKind, eventKey, eventScope } from './scopes.js';
import { keptUntil, sideLimit } from './side-limits.js';

/** An event's id is remembered for at least this long, which is longer than payment services go on retrying. */
const MIN_LIFE_MS = 35 * DAY_MS;

/** Sends an operation to the store as it is. */
export interface OperationSender {
  send(operation: Operation): Eventually<StoreAnswer[]>;
}

export interface QuotaCounter {
  readonly limit: NamedLimit;
  readonly key: string;
}

export interface QuotaEvent {
  readonly kind: EventKind;
  readonly key: string;
  readonly amount: number;
  /** A charge of an event with the same kind, key and id is denied. Default: one of its own. */
  readonly id?: string | undefined;
}

export function eventItem(quota: NamedLimit, { kind, key, amount, id }: QuotaEvent, now: number): Item {
  // It outlives the record of its period, which ends within one period from now.
  const until = Math.max(keptUntil(quota, now, (quota.settings.keep ?? 0) + 1), now + MIN_LIFE_MS);
  const limit = sideLimit(quota, eventScope(quota.scope, kind), { until, capacity: amount, isExact: true });
  return { limit, key: eventKey(key, id ?? crypto.randomUUID()), cost: amount };
}

/** Checks counters as they are stored, whatever calendar they were charged under. It throws in an outage. */
export function checkStored(sender: OperationSender, items: readonly QuotaCounter[]): Eventually<StoreAnswer[]> {
  const probes = items.map(({ limit, key }) => ({ limit: sideLimit(limit, limit.scope, { until: 0 }), key, cost: 0 }));
  return andThen(sender.send(createOperation('check', probes)), (answers) => {
    if (answers.some(({ degraded }) => degraded)) throw new RejectedError('store-unavailable', RETRY_HINT_MS);
    return answers;
  });
}

export function readStored(sender: OperationSender, items: readonly QuotaCounter[]): Eventually<number[]> {
  return andThen(checkStored(sender, items), (answers) => answers.map(({ inUse }) => inUse));
}

/** Returns the events that say how much usage a reset of these items is about to erase. */
export function erasedByReset(
  sender: OperationSender,
  items: readonly (Item & { limit: NamedLimit })[],
  now: number,
): Eventually<Item[]> {
  return andThen(readStored(sender, items), (amounts) =>
    items.flatMap(({ limit, key }, index) => {
      const amount = amounts[index] ?? 0;
      if (amount === 0) return [];
      const event = eventItem(limit, { kind: 'reset', key, amount }, now);
      // If the store fails just after the reset, the event is added when it is back.
      return { ...event, limit: { ...event.limit, onFailure: 'allow' as const } };
    }),
  );
}
