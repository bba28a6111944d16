/// <reference lib="esnext.disposable" preserve="true" />
import type { ClockOption } from '../base/clock.js';
import type { Duration } from '../base/duration.js';
import type { Listenable } from '../base/events.js';
import type { FailureMode, Store } from '../stores/store.js';
import type { Decision } from './decision.js';
import type { LimitOptions } from './limit-options.js';

export interface LimiterSettings<InStore extends Store = Store> {
  /** Keeps this limiter's counters apart from others' in the same store. Required with a shared store. */
  namespace?: string;
  /** Where usage is kept. Default: a `memoryStore()` of its own. */
  store?: InStore;
  /** The source of time. Default: the system's clock, or a shared store's own. */
  clock?: ClockOption;
  /** The most calls that may wait at once. Default 100,000. */
  maxWaiting?: number;
  /**
   * What to do while a shared store is unreachable: enforce this instance's share (`local`, the default), `allow` all
   * or `deny` all.
   */
  onStoreFailure?: FailureMode;
}

/** One limit, which is then named `default`, or several by name. */
export type LimiterOptions<Name extends string, InStore extends Store = Store> = LimiterSettings<InStore> &
  (
    | (LimitOptions & {
        limits?: never;
        /** What `local` enforces in place of this instance's share. */
        fallback?: LimitOptions;
      })
    | {
        limits: Record<Name, LimitOptions>;
        /** What `local` enforces in place of this instance's share, for the limits that it names. */
        fallback?: Partial<Record<NoInfer<Name>, LimitOptions>>;
      }
  );

/** One key for every limit, or one per limit. A key has at most 4,096 characters. */
export type Keys<Name extends string> = string | Readonly<Partial<Record<Name, string>>>;

/** One cost for every limit, or one per limit: any number from 0 up. */
export type Costs<Name extends string> = number | Readonly<Partial<Record<Name, number>>>;

export interface LimitsOption<Name extends string> {
  /**
   * This call's limits, which replace the limiter's. A limit with the same name, algorithm and `per` uses the same
   * counter.
   */
  limits?: Readonly<Partial<Record<Name, LimitOptions>>> | ('default' extends Name ? LimitOptions : never) | undefined;
}

export interface TakeOptions<Name extends string> extends LimitsOption<Name> {
  /** The call's cost. It defaults to 1, also for limits that it does not name. */
  cost?: Costs<Name> | undefined;
}

export interface WaitOptions<Name extends string> extends TakeOptions<Name> {
  /** The longest acceptable wait. By default, `wait` and `wrap` have no bound, and `reserve` does not wait. */
  maxWait?: Duration | undefined;
  /** Ends the wait with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Who is waiting. Callers take turns on a limit that they share. Default: the key. */
  caller?: string | undefined;
  /** This caller's share of those turns. Default 1. */
  weight?: number | undefined;
}

export interface WrapOptions<Name extends string, Args extends unknown[]> extends Omit<WaitOptions<Name>, 'cost'> {
  /** The key, or a function of the call's arguments. Default: one key for all calls. */
  key?: Keys<Name> | ((...args: Args) => Keys<Name>) | undefined;
  /** The cost, or a function of the call's arguments. Default 1. */
  cost?: Costs<Name> | ((...args: Args) => Costs<Name>) | undefined;
}

/** A decision that can be corrected. Only the first correction counts, and on a denial none does. */
export interface Reservation<Name extends string = string> extends Decision<Name>, AsyncDisposable {
  /** Frees the slots and sets the real cost. Limits that it does not name keep their charge; an excess is charged too. */
  settle(cost?: Costs<Name>): Promise<void>;
  /** Frees the slots, and gives back what time has not given back already. */
  cancel(): Promise<void>;
}

export interface Usage {
  used: number;
  remaining: number;
  resetMs: number;
}

export interface GrantOptions<Name extends string> extends LimitsOption<Name> {
  /** The quota to add to. It may be left out if there is only one. */
  limit?: Name | undefined;
  /** A second grant to the same key with this id adds nothing, which makes a retry safe. */
  id?: string | undefined;
}

/** What one key was served on one quota in one period. */
export interface UsageRow<Name extends string = string> {
  key: string;
  limit: Name;
  /** The period's start and end, as ISO 8601 in UTC. */
  from: string;
  to: string;
  /** The limit with all that was granted in the period. */
  allowance: number;
  /** Everything that was served, overage included. A reset does not lower it. */
  used: number;
  overage: number;
}

export interface LimiterEvents<Name extends string> {
  /** A key has reached one of a quota's `warnAt`. It fires once per key and period, in one of the instances that listen. */
  threshold: { key: string; limit: Name; threshold: number; used: number; allowance: number };
  /** The final answer to each `take`, `takeSync`, `wait`, `wrap` and `reserve`. */
  decision: Decision<Name> & { key: Keys<Name> };
}

export interface Limiter<Name extends string = string> extends Listenable<LimiterEvents<Name>> {
  /** Charges every limit or none. */
  take(key: Keys<Name>, options?: TakeOptions<Name>): Promise<Decision<Name>>;
  /** Resolves when it is the call's turn and its limits let it pass. Otherwise it rejects with a `RejectedError`. */
  wait(key: Keys<Name>, options?: WaitOptions<Name>): Promise<Decision<Name>>;
  /** Returns a function that waits for the limits, then calls `fn` and holds its slots while `fn` runs. */
  wrap<Args extends unknown[], Result>(
    fn: (...args: Args) => Result,
    options?: WrapOptions<Name, Args>,
  ): (...args: Args) => Promise<Awaited<Result>>;
  /** Works like `take`, but it holds slots and its charge can be corrected. With `maxWait`, it waits its turn. */
  reserve(key: Keys<Name>, options?: WaitOptions<Name>): Promise<Reservation<Name>>;
  /** Returns what `take` would answer, without charging. `remaining` is what is left before the call. */
  peek(key: Keys<Name>, options?: TakeOptions<Name>): Promise<Decision<Name>>;
  usage(key: Keys<Name>, options?: LimitsOption<Name>): Promise<Record<Name, Usage>>;
  /** Lists the usage of the quotas that have `keep`, in the periods that start in a month or on a day. Default: now. */
  listUsage(options?: { period?: string | undefined }): Promise<UsageRow<Name>[]>;
  /** Adds to a key's allowance on a quota, for this period only. Resolves to false if its `id` was granted before. */
  grant(key: string, amount: number, options?: GrantOptions<Name>): Promise<boolean>;
  /** Bans the key for this long from now. 0 lifts a ban. */
  block(key: Keys<Name>, duration: Duration): Promise<void>;
  /** Forgets usage and bans, on the limits that `key` names. */
  reset(key: Keys<Name>, options?: LimitsOption<Name>): Promise<void>;
  /** Rejects waiters and later calls with `closed`. A store that was passed in stays open. */
  close(): Promise<void>;
}

/** A limiter on an in-process store. */
export interface SyncLimiter<Name extends string = string> extends Limiter<Name> {
  takeSync(key: Keys<Name>, options?: TakeOptions<Name>): Decision<Name>;
}
