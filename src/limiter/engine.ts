import { type Clock, systemClock, TIMERS_END_WITH_REQUEST } from '../base/clock.js';
import type { Eventually } from '../base/eventually.js';
import { TimerQueue } from '../base/timer-queue.js';
import {
  answerFor,
  type BoundLimit,
  type BoundLimits,
  createOperation,
  type Item,
  type Limit,
  type Operation,
  type Store,
  type StoreAnswer,
  undoOperation,
} from '../stores/store.js';
import { Charge, type ChargeHost, isSlot } from './charge.js';
import { type NamedLimit, updateCalendar } from './limit.js';
import { isQuota, QuotaAccounting } from './quotas/accounting.js';
import { isBilled } from './quotas/current-period.js';
import { isProvisional, withUnsettled } from './unsettled.js';
import { SeparateWaits } from './waiting/separate-waits.js';
import { WaitQueue } from './waiting/wait-queue.js';

export const DEFAULT_MAX_WAITING = 100_000;

/** The resets that this process has made, through any engine. */
let resets = 0;

/** Checks limits, then charges all of them or none. Limiters and rules are both built on it. */
export class Engine implements ChargeHost {
  readonly clock: Clock;
  readonly renewals: TimerQueue;
  readonly waiting: WaitQueue;
  readonly store: Store;
  readonly quotas: QuotaAccounting;
  readonly inProcess: boolean;
  /** Only a clock that the user gave overrides the store's own. */
  readonly givenClock: Clock | undefined;
  /** Each limit's fast path, or `null` if it has none. */
  private readonly bound = new WeakMap<Limit, BoundLimit | null>();
  /** Slot ids count up from a random start, so that different processes use different ids. */
  private lastSlot = 0;

  constructor(store: Store, clock: Clock | undefined, maxWaiting: number) {
    this.store = store;
    this.inProcess = 'inProcess' in store;
    this.givenClock = clock;
    this.clock = clock ?? systemClock;
    this.quotas = new QuotaAccounting(this, this.clock, store.usesLeases === true);
    this.renewals = new TimerQueue(this.clock, true);
    const Waiting = TIMERS_END_WITH_REQUEST && store.shared ? SeparateWaits : WaitQueue;
    this.waiting = new Waiting((items) => this.charge(items, false), this.clock, store.shared, maxWaiting);
  }

  charge<Charged extends Item>(items: readonly Charged[], mayBan: boolean): Eventually<Charge<Charged>> {
    const answer = mayBan && items.length === 1 ? this.takeBound(items[0] as Item) : undefined;
    if (answer !== undefined) return new Charge(this, items, [answer]);
    const slot = items.some(isSlot) ? this.nextSlot() : 0;
    const operation: Operation = {
      kind: 'charge',
      items: items.some(isProvisional) ? withUnsettled(items) : items,
      mayBan,
      slot,
    };
    const resetsBefore = resets;
    const answers = this.run(operation);
    if (answers instanceof Promise)
      return answers.then((settled) => this.createCharge(items, operation, settled, resetsBefore));
    return this.createCharge(items, operation, answers, resetsBefore);
  }

  /** The resets so far, for the receipt of a charge that is made without `charge`. */
  get resets(): number {
    return resets;
  }

  /** Makes a charge that holds no slot and will not be corrected, and returns only its answers. */
  take(items: readonly Item[]): Eventually<StoreAnswer[]> {
    return this.run({ kind: 'charge', items, mayBan: true, slot: 0 });
  }

  /** Announces a limit to the store, which throws if it does not support it. */
  register(limit: Limit): void {
    this.store.register?.(limit, this.givenClock);
  }

  /** Returns the store's fast path for one limit, if the store and the limit have one. */
  bind(limit: Limit): BoundLimit | undefined {
    const bound = this.canBind(limit) ? this.store.bind?.(limit, this.givenClock) : undefined;
    if (bound === undefined || limit.algorithm !== 'quota') return bound;
    const isOrdinary = this.quotas.ordinaryKeysOf(limit as NamedLimit);
    return { take: (key, cost) => (isOrdinary(key) ? bound.take(key, cost) : undefined) };
  }

  /** Returns the store's fast path for several limits, if the store and all the limits have one. */
  bindAll(limits: readonly NamedLimit[]): BoundLimits | undefined {
    const bound = limits.every(this.canBind, this) ? this.store.bindAll?.(limits, this.givenClock) : undefined;
    if (bound === undefined || limits.every(({ algorithm }) => algorithm !== 'quota')) return bound;
    const tests = limits.map((limit) => (limit.algorithm === 'quota' ? this.quotas.ordinaryKeysOf(limit) : undefined));
    return {
      take: (items) => (items.some(({ key }, index) => tests[index]?.(key) === false) ? undefined : bound.take(items)),
    };
  }

  check(items: readonly Item[]): Eventually<StoreAnswer[]> {
    return this.run(createOperation('check', items));
  }

  adjust(items: readonly Item[]): Eventually<unknown> {
    return this.change('adjust', items);
  }

  /** Runs a change, and lets the waiters on the same counters try again, because it may have made room. */
  change(kind: 'adjust' | 'block' | 'reset', items: readonly Item[]): Eventually<unknown> {
    const done = this.run({ kind, items, mayBan: false, slot: kind === 'reset' ? ++resets : 0 });
    this.waiting.wake(items);
    return done;
  }

  /** Keeps the usage of a limit that has been renamed, if the store can. */
  async copyUsage(from: Limit, to: Limit): Promise<void> {
    await this.store.copyUsage?.(from, to, this.givenClock);
  }

  private canBind(limit: Limit): boolean {
    if (limit.algorithm === 'concurrent' || limit.unsettled !== undefined) return false;
    if (limit.algorithm !== 'quota') return true;
    return this.inProcess && (limit as NamedLimit).settings.period !== undefined && !isBilled(limit as NamedLimit);
  }

  /** Charges one limit on its fast path. A shared store's fast path gives no receipt, which a correction needs. */
  private takeBound({ limit, key, cost, origin }: Item): StoreAnswer | undefined {
    if (!this.inProcess) return undefined;
    let bound = this.bound.get(limit);
    if (bound === undefined) {
      bound = this.bind(limit) ?? null;
      this.bound.set(limit, bound);
    }
    const answer = bound?.take(key, cost, origin);
    return answer && answerFor(key, answer);
  }

  private createCharge<Charged extends Item>(
    items: readonly Charged[],
    operation: Operation,
    all: readonly StoreAnswer[],
    resetsBefore: number,
  ): Charge<Charged> {
    let answers = all;
    let unsettledReleases: Item[] | undefined;
    if (operation.items !== items) {
      answers = all.filter((_, index) => !operation.items[index]?.limit.countsUnsettled);
      unsettledReleases = undoOperation(operation.items, all).items.filter(({ limit }) => limit.countsUnsettled);
    }
    const charge = new Charge(this, items, answers, resetsBefore, unsettledReleases);
    if (operation.slot !== 0) charge.startRenewing();
    return charge;
  }

  private run(operation: Operation): Eventually<StoreAnswer[]> {
    return operation.items.some(isQuota) ? this.quotas.run(operation) : this.send(operation);
  }

  /** Sends an operation to the store as it is, with none of the counters that go with a quota. */
  send(operation: Operation): Eventually<StoreAnswer[]> {
    for (const { limit } of operation.items) {
      if (limit.algorithm === 'quota') updateCalendar(limit as NamedLimit, this.clock);
      if (limit.fallback !== undefined) updateCalendar(limit.fallback as NamedLimit, this.clock);
    }
    return this.store.run(operation, this.givenClock);
  }

  private nextSlot(): number {
    this.lastSlot ||= Number((crypto.getRandomValues(new BigUint64Array(1))[0] as bigint) >> 12n);
    return ++this.lastSlot;
  }
}
