import type { Cancel, Clock } from '../base/clock.js';
import type { Delivery } from './delivery.js';

/** Only the first message of a key's queue waits in the limiter, where it takes up a slot, and at most this long. */
export const SLOT_WAIT_MS = 1000;
/** So many messages may wait for their keys beyond the consumer's slots. */
const MAX_SET_ASIDE = 1000;
/** A spent key is tried again within these bounds, since a reset or a refund may free it early. */
const MIN_RECHECK_MS = 100;
const MAX_RECHECK_MS = 5000;

/** Ends an attempt whose message has to wait for its key. */
export class KeyWait extends Error {
  readonly key: string;
  /** It is `undefined` if the limiter was not asked, because earlier messages wait for the same key. */
  readonly retryAfterMs: number | undefined;

  constructor(key: string, retryAfterMs?: number) {
    super('The message has to wait for its key');
    this.key = key;
    this.retryAfterMs = retryAfterMs;
  }
}

interface KeyQueue<Message> {
  readonly key: string;
  /** They are in the order of their arrival. */
  readonly deliveries: Set<Delivery<Message>>;
  /** This one has been sent to the limiter again, and the others wait for its answer. */
  trying: Delivery<Message> | undefined;
  /** The limiter expects to have room at this time. */
  readyAt: number;
  cancelTimer: Cancel | undefined;
}

/** Holds the messages of each spent key in a queue of their own, so that they do not hold up those of other keys. */
export class KeyQueues<Message> {
  private readonly clock: Clock;
  private readonly retry: (delivery: Delivery<Message>) => void;
  private readonly byKey = new Map<string, KeyQueue<Message>>();
  private readonly byDelivery = new Map<Delivery<Message>, KeyQueue<Message>>();
  private readonly aside = new Set<Delivery<Message>>();

  /** `retry` is given a queue's first message when that is due another attempt. */
  constructor(clock: Clock, retry: (delivery: Delivery<Message>) => void) {
    this.clock = clock;
    this.retry = retry;
  }

  /** This many of the messages that the consumer holds leave their place to another. */
  get setAsideCount(): number {
    return Math.min(this.aside.size, MAX_SET_ASIDE);
  }

  has(delivery: Delivery<Message>): boolean {
    return this.byDelivery.has(delivery);
  }

  /** Says whether earlier messages wait for this key. */
  isBehindOthers(key: string, delivery: Delivery<Message>): boolean {
    const queue = this.byKey.get(key);
    return queue !== undefined && queue.trying !== delivery;
  }

  /** A message that is in the queue already keeps its place. */
  add(delivery: Delivery<Message>, { key, retryAfterMs = 0 }: KeyWait): void {
    const known = this.byDelivery.get(delivery) ?? this.byKey.get(key);
    const queue = known ?? { key, deliveries: new Set(), trying: undefined, readyAt: 0, cancelTimer: undefined };
    this.byKey.set(queue.key, queue);
    this.byDelivery.set(delivery, queue);
    queue.deliveries.add(delivery);
    if (known !== undefined && queue.trying !== delivery) return;
    queue.trying = undefined;
    queue.readyAt = this.clock.now() + retryAfterMs;
    const leastMs = known === undefined ? 0 : MIN_RECHECK_MS;
    const sleepMs = Math.min(MAX_RECHECK_MS, Math.max(leastMs, retryAfterMs - SLOT_WAIT_MS));
    queue.cancelTimer = this.clock.after(sleepMs, () => this.tryFirst(queue));
  }

  setAside(delivery: Delivery<Message>): void {
    if (this.has(delivery)) this.aside.add(delivery);
  }

  /** Takes a message out of its queue, if it is in one. */
  remove(delivery: Delivery<Message>): void {
    const queue = this.byKey.size === 0 ? undefined : this.byDelivery.get(delivery);
    if (queue === undefined) return;
    delivery.waitsUntil = queue.readyAt;
    this.byDelivery.delete(delivery);
    this.aside.delete(delivery);
    queue.deliveries.delete(delivery);
    if (queue.deliveries.size === 0) {
      queue.cancelTimer?.();
      this.byKey.delete(queue.key);
    } else if (queue.trying === delivery) this.tryFirst(queue);
  }

  private tryFirst(queue: KeyQueue<Message>): void {
    [queue.trying] = queue.deliveries;
    this.retry(queue.trying as Delivery<Message>);
  }
}
