import type { Answer } from '../algorithms/meter.js';
import type { Receipt, Terms } from '../algorithms/model.js';
import type { Clock } from '../base/clock.js';
import type { Eventually } from '../base/eventually.js';

/** A validated limit, as plain data. Only `calendar` changes, as time passes. */
export interface Limit extends Terms {
  calendar: readonly number[];
  /** As the user knows it. */
  readonly name: string;
  /** The namespace and name, in printable ASCII with no braces. Bans belong to it. */
  readonly scope: string;
  /** The scope, algorithm and period. Counters belong to it. */
  readonly id: string;
  /** The figure that decisions report as `limit`. */
  readonly size: number;
  /** How long a slot is renewed for. */
  readonly maxHold: number;
  /** False where keys come from a list that the operator controls, which no key cap may shut out. */
  readonly capped: boolean;
}

/** One limit's part in an operation. No two items of an operation have the same limit. */
export interface Item {
  readonly limit: Limit;
  readonly key: string;
  /** In units; in `adjust`, the difference from the receipt; in `block`, milliseconds. */
  readonly cost: number;
  /** In `adjust`, the charge to correct. */
  readonly receipt?: Receipt | undefined;
  /** For a key that a stranger chose: the key to count by instead, once that stranger has made up too many. */
  readonly origin?: string | undefined;
}

/** Plain data, so that it can go to memory, to a server or to another process. It runs atomically. */
export interface Operation {
  /**
   * - `check` answers and changes nothing.
   * - `charge` answers, and charges every item or none.
   * - `adjust` corrects an earlier charge; on `concurrent`, a negative cost frees the slot and a positive one renews it.
   * - `block` sets the keys' bans, and 0 lifts them.
   * - `reset` forgets the keys' usage and bans.
   */
  readonly kind: 'check' | 'charge' | 'adjust' | 'block' | 'reset';
  readonly items: readonly Item[];
  /** In `charge`, whether running out starts a limit's ban. */
  readonly mayBan: boolean;
  /** In `charge`, a number that no other holder of these `concurrent` limits has. */
  readonly slot: number;
}

export interface StoreAnswer extends Answer {
  /** The key that was counted: the item's, or its `origin`. */
  key: string;
  /** The shared store was not reached. */
  degraded: boolean;
}

/** Where usage is kept. */
export interface Store {
  /** Whether other processes count in it too, which makes a namespace necessary. */
  readonly shared: boolean;
  /** Answers `check` and `charge` per item, and the rest with an empty list. Without `clock`, keeps its own time. */
  run(operation: Operation, clock?: Clock): Eventually<StoreAnswer[]>;
  close(): Promise<void>;
}

/** A store that answers at once, which `takeSync` needs. */
export interface InProcessStore extends Store {
  run(operation: Operation, clock?: Clock): StoreAnswer[];
  /** A short cut to a `charge` of this one limit that may ban. */
  bind(limit: Limit, clock?: Clock): BoundLimit;
}

export interface BoundLimit {
  /** The answer is valid until the store's next operation. */
  take(key: string, cost: number): Answer;
}

export function isInProcess(store: Store): store is InProcessStore {
  return 'bind' in store;
}
