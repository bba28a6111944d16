import type { ClockOption } from '../../base/clock.js';
import type { Listenable } from '../../base/events.js';

export const WHEN_FULL = ['block', 'reject', 'drop-oldest', 'drop-newest'] as const;
export type WhenFull = (typeof WHEN_FULL)[number];

export interface ChannelOptions {
  /** The most items that the buffer holds: 1 or more. Default 1,000. */
  capacity?: number;
  /**
   * What a send does to a full buffer: wait for room (`block`, the default), throw (`reject`), push out the oldest
   * item (`drop-oldest`) or discard its own (`drop-newest`).
   */
  whenFull?: WhenFull;
  /** The most sends that may be blocked at once; any more are rejected. Default 100,000. */
  maxWaiting?: number;
  /** Only retry hints read it. Default: the system's. */
  clock?: ClockOption;
}

export interface ChannelCallOptions {
  /** Ends the wait with the signal's reason. Nothing is then sent or received. */
  signal?: AbortSignal | undefined;
}

export interface ChannelStats {
  capacity: number;
  /** Items in the buffer now. */
  buffered: number;
  /** Sends that are blocked now. */
  waiting: number;
  /** Items handed to consumers so far. */
  delivered: number;
  /** Items lost to `drop-oldest` or `drop-newest` so far. */
  dropped: number;
  /** Sends refused for lack of room so far. */
  rejected: number;
}

export interface ChannelEvents<Item> {
  /** An item that will never be delivered, for whoever must free or log it. */
  drop: Item;
}

/** A consumer that is pushed items against credit, as in Reactive Streams. */
export interface Subscriber<Item> {
  /** Called first, and once. No item comes until `request` is called. */
  onSubscribe(subscription: Subscription): void;
  onNext(item: Item): void;
  /** The channel was closed with an error and is empty, or `request` was misused. Default: report on the console. */
  onError?(error: unknown): void;
  /** The channel is closed and empty. */
  onComplete?(): void;
}

export interface Subscription {
  /** Grants credit for `count` more items: a whole number from 1 up, or `Infinity`. */
  request(count: number): void;
  /** Stops all signals. The channel stays open, and keeps its items for other consumers. */
  cancel(): void;
}

/** A bounded buffer between producers and consumers. Each item goes to one consumer, in the order sent. */
export interface Channel<Item> extends AsyncIterable<Item>, Listenable<ChannelEvents<Item>> {
  /** Resolves once the item is in the buffer or dropped; or rejects with a `RejectedError`. */
  send(item: Item, options?: ChannelCallOptions): Promise<void>;
  /** Like `send`, for callers that cannot wait. False where `send` would block, reject or drop this item. */
  trySend(item: Item): boolean;
  /** The next item, or `done` once the channel is closed and empty. */
  receive(options?: ChannelCallOptions): Promise<IteratorResult<Item, undefined>>;
  /** Pushes items to `subscriber`, never more than it has requested. */
  subscribe(subscriber: Subscriber<Item>): void;
  stats(): ChannelStats;
  /** Rejects blocked and later sends with `closed`. Consumers get what is buffered, and then the end or `error`. */
  close(error?: unknown): void;
}
