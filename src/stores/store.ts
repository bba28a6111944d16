import { type Answer, FITS } from '../algorithms/counter.js';
import type { LimitParams, Receipt } from '../algorithms/model.js';
import type { Clock } from '../base/clock.js';
import type { Listenable } from '../base/events.js';
import type { Eventually } from '../base/eventually.js';

export const FAILURE_MODES = ['allow', 'local', 'deny'] as const;
/**
 * What a limit does while a shared store is unreachable. If the limits of one call differ, the last in `FAILURE_MODES`
 * applies.
 */
export type FailureMode = (typeof FAILURE_MODES)[number];

/** A validated limit, as plain data. Only `calendar` changes, as time passes. */
export interface Limit extends LimitParams {
  calendar: readonly number[];
  /** The name that the user gave it. */
  readonly name: string;
  /** The namespace and the name, in printable ASCII with no braces. Bans are stored under it. */
  readonly scope: string;
  /** The scope, the algorithm and the period. Counters are stored under it. */
  readonly id: string;
  /** The number that decisions report as `limit`. */
  readonly size: number;
  /** How long a slot is renewed for. */
  readonly maxHold: number;
  /** Whether `maxKeys` applies. It does not where the keys come from a list that the operator controls. */
  readonly capped: boolean;
  /** Whether its usage must survive restarts and outages. */
  readonly durable: boolean;
  /** If true, a store that spends allowance from leases asks its server about this limit on every call. */
  readonly isExact?: boolean;
  readonly onFailure: FailureMode;
  /** What `local` enforces in place of this instance's share. */
  readonly fallback: Limit | undefined;
  /** If its charges may still be refunded, this unlimited counter holds the cost that has not been settled. */
  readonly unsettled: Limit | undefined;
}

/** One limit's part in an operation. No two items of an operation have the same limit. */
export interface Item {
  readonly limit: Limit;
  readonly key: string;
  /**
   * The cost in units. In `adjust`, it is the difference from the original charge. In `block`, it is the ban's length
   * in milliseconds.
   */
  readonly cost: number;
  /** The charge that an `adjust` corrects. */
  readonly receipt?: Receipt | undefined;
  /** Whether that charge was made without the shared store. */
  readonly degraded?: boolean | undefined;
  /**
   * The client's address, if the client chose the key. A full store counts by it once that client has made up too many
   * keys.
   */
  readonly origin?: string | undefined;
}

/** An operation runs atomically. It is plain data, so that it can be sent to a server or to another process. */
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
  /** Whether a `charge` that exhausts a limit starts that limit's ban. */
  readonly mayBan: boolean;
  /**
   * In `charge`, this is a unique id for the `concurrent` slots that it takes. In `reset`, it is the reset's number
   * within its process.
   */
  readonly slot: number;
}

export interface StoreAnswer extends Answer {
  /** The key that was counted, which is the item's `key` or its `origin`. */
  key: string;
  /** The shared store was not reached. */
  degraded: boolean;
  /** What has been granted to the key on a quota in this period. The engine fills it in. */
  granted?: number;
}

/** One key's state on a limit whose algorithm is `quota`. */
export interface ListedCounter {
  readonly scope: string;
  readonly key: string;
  readonly used: number;
  /** When the usage last changed. */
  readonly time: number;
}

/** A key that has a ban in a scope, or had one that has ended. */
export interface ListedBan {
  readonly scope: string;
  readonly key: string;
}

/** Lets the instances on a store leave short-lived text for each other. Both methods reject while it is unreachable. */
export interface Notes {
  /** Replaces an author's note on a topic. Both names have only letters, digits and dashes. A life of 0 removes it. */
  write(topic: string, author: string, text: string, lifeMs: number): Promise<void>;
  read(topic: string): Promise<string[]>;
}

/** A store keeps usage. */
export interface Store {
  /** Whether other processes count in it too, which makes a namespace necessary. */
  readonly shared: boolean;
  /**
   * Returns one answer per item for `check` and `charge`, and an empty list otherwise. Without `clock`, the store uses
   * its own time.
   */
  run(operation: Operation, clock?: Clock): Eventually<StoreAnswer[]>;
  /** Announces a limit before its first use. Throws an `OptionError` if the store does not support that limit. */
  register?(limit: Limit, clock?: Clock): void;
  /** Leaves this process out of the instances that share each limit in an outage, because it takes no traffic. */
  excludeThisInstance?(): void;
  /** Whether it spends allowance from leases, so that a call on a limit with `isExact` costs more than others. */
  readonly usesLeases?: boolean;
  /** Returns a faster way to run a `charge` on this one limit, with `mayBan` set. */
  bind?(limit: Limit, clock?: Clock): BoundLimit;
  /** Does the same for several limits that are charged together. */
  bindAll?(limits: readonly Limit[], clock?: Clock): BoundLimits;
  /** Copies all keys' usage and bans to another limit with the same algorithm and period. The larger usage wins. */
  copyUsage?(from: Limit, to: Limit, clock?: Clock): Promise<void>;
  /**
   * Yields, a page at a time, the quota counters that have not expired and whose scope starts with one of `prefixes`.
   * A counter may come twice. It throws a `RejectedError` if the store is unreachable.
   */
  listQuotas?(prefixes: readonly string[], clock?: Clock): AsyncIterable<readonly ListedCounter[]>;
  /**
   * Yields, a page at a time, the keys that may be banned in these scopes. A `check` tells whether a ban still holds.
   * It throws a `RejectedError` if the store is unreachable.
   */
  listBans?(scopes: ReadonlySet<string>, clock?: Clock): AsyncIterable<readonly ListedBan[]>;
  readonly notes?: Notes | undefined;
  close(): Promise<void>;
}

/** A store that answers at once, which `takeSync` needs. */
export interface InProcessStore extends Store {
  readonly inProcess: true;
  run(operation: Operation, clock?: Clock): StoreAnswer[];
}

export interface BoundLimit {
  /** Returns `undefined` if the call must go through `run`. The answer is valid until the store's next operation. */
  take(key: string, cost: number, origin?: string): Answer | undefined;
}

export interface BoundLimits {
  /** Takes an item for each limit, in order. It answers only calls that pass, and charges nothing for the others. */
  take(items: readonly Pick<Item, 'key' | 'cost'>[]): readonly Answer[] | undefined;
}

export interface StoreWarning {
  /**
   * - `table-full`: a limit has reached `maxKeys`.
   * - `unsafe-settings`: the server is set up in a way that can lose quotas.
   * - `data-lost`: the server has lost recent writes, and this instance is restoring the usage that it has seen.
   * - `cleanup-failed`: the server refuses to delete expired records.
   */
  code: 'table-full' | 'unsafe-settings' | 'data-lost' | 'cleanup-failed';
  message: string;
}

/** Usage that was admitted during an outage, and that the shared store has not been told of. */
export interface UnpaidUsage {
  /** The namespace and the limit's name, as in `api/monthly`. */
  scope: string;
  key: string;
  /** The amount in units. It is negative for a refund. */
  amount: number;
}

export interface StoreEvents {
  /** Something needs an operator's attention. With no listener, it goes to the console. */
  warning: StoreWarning;
  /** The store has closed, or a period has ended, before this usage could be added. With no listener, it goes to the console. */
  unpaid: { usage: UnpaidUsage[] };
  /** The store cannot be reached, and decisions are made without it. */
  degraded: { error: Error };
  /** Sharing has resumed, and what was owed to the store has been added. */
  recovered: { downMs: number };
}

export interface StoreStats {
  /** Whether decisions are being made without the store at this moment. */
  degraded: boolean;
  /** How many outages have begun. */
  outages: number;
}

/** A store that other processes count in too. */
export interface SharedStore extends Store, Listenable<StoreEvents> {
  readonly shared: true;
  stats(): StoreStats;
}

export function isShared(store: Store): store is SharedStore {
  return store.shared && 'on' in store;
}

const HOUR_MS = 3_600_000;

/** Returns whether the limit is a quota or has a period of an hour or more. */
export function isLongLimit({ algorithm, per }: Pick<Limit, 'algorithm' | 'per'>): boolean {
  return per >= HOUR_MS && algorithm !== 'concurrent';
}

/** Returns whether the limit is a quota or has a period of a day or more. */
export function isQuotaLike(limit: Limit): boolean {
  return limit.durable && limit.per >= 24 * HOUR_MS;
}

/** Returns a string that identifies the item's counter. */
export function counterId({ limit, key }: Item): string {
  return `${limit.id}:${key}`;
}

const INITIALS: Readonly<Record<Limit['algorithm'], string>> = {
  'token-bucket': 'tb',
  'sliding-log': 'sl',
  'sliding-counter': 'sc',
  'fixed-window': 'fw',
  'leaky-bucket': 'lb',
  quota: 'q',
  concurrent: 'c',
};

/** Returns the short name under which a server keeps a limit's algorithm and period. It is part of stored formats. */
export function counterKind({ algorithm, per }: Limit): string {
  return INITIALS[algorithm] + per;
}

export function createOperation(kind: Operation['kind'], items: readonly Item[]): Operation {
  return { kind, items, mayBan: false, slot: 0 };
}

/** Returns the item that adjusts by `cost` the earlier charge of `item`, which was answered with `answer`. */
export function correction(item: Item, answer: StoreAnswer, cost: number, resets?: number): Item {
  const { key, at, mark, degraded } = answer;
  return { limit: item.limit, key, cost, receipt: { time: at, cost: item.cost, mark, resets }, degraded };
}

/** Returns the operation that undoes an allowed charge. */
export function undoOperation(items: readonly Item[], answers: readonly StoreAnswer[]): Operation {
  return createOperation(
    'adjust',
    items.map((item, index) => correction(item, answers[index] as StoreAnswer, -item.cost)),
  );
}

export function allFit(answers: readonly Answer[]): boolean {
  return answers.every(({ status }) => status === FITS);
}

/** Copies an answer out of a counter that will be reused. */
export function answerFor(key: string, answer: Answer, degraded = false): StoreAnswer {
  const { status, inUse, remaining, resetMs, retryAfterMs, delayMs, at, mark } = answer;
  return { status, inUse, remaining, resetMs, retryAfterMs, delayMs, at, mark, key, degraded };
}

/**
 * Returns the time by which a limit's state is kept: quotas follow the calendar, and other limits follow the steady
 * clock.
 */
export function timeFor(limit: Limit, clock: Clock): number {
  return limit.algorithm === 'quota' ? clock.wallNow() : clock.now();
}
