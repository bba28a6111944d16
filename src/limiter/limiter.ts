import type { Answer } from '../algorithms/counter.js';
import { type Duration, readDuration } from '../base/duration.js';
import { invalid, OptionError, RejectedError, type RejectionReason } from '../base/errors.js';
import { Emitter } from '../base/events.js';
import { andThen, type Eventually, inBackground } from '../base/eventually.js';
import { checkFields, readFunction, readPositive, readSignal } from '../base/options.js';
import type { BoundLimit, BoundLimits, Item, Limit, StoreAnswer } from '../stores/store.js';
import type * as Api from './api.js';
import { Charge, isSlot } from './charge.js';
import { combine, type Decision, decisionOf, findDeciding } from './decision.js';
import type { Engine } from './engine.js';
import { isCost, isKey, type LimitSet, readCosts, readKey } from './limit-set.js';
import { chooseQuota, grant } from './quotas/grants.js';
import { listUsage } from './quotas/list-usage.js';
import { provisionalIfBanning } from './unsettled.js';
import type { RefusedWait } from './waiting/queues.js';
import type { WaitSettings } from './waiting/wait-queue.js';

type Keys = Api.Keys<string>;
type TakeOptions = Api.TakeOptions<string>;
type WaitOptions = Api.WaitOptions<string>;
type Events = Api.LimiterEvents<string>;

const NO_OPTIONS: WaitOptions = {};
const TAKE_FIELDS = ['cost', 'limits'];
const WAIT_FIELDS = [...TAKE_FIELDS, 'maxWait', 'signal', 'caller', 'weight'];

/** Implements the public methods, each as a thin layer over the engine. */
export class KeyedLimiter implements Api.SyncLimiter {
  private readonly set: LimitSet;
  private readonly engine: Engine;
  private readonly ownsStore: boolean;
  private readonly events = new Emitter<Events>('decision', 'threshold');
  /** If there is one limit and the store has a fast path, a simple `take` goes straight to it. */
  private direct: BoundLimit | undefined;
  private readonly only: Limit;
  /** The same for several limits. */
  private directToAll: BoundLimits | undefined;
  /** Whether a limit with a ban has had a reservation. From then on, even a `take` must count unsettled cost. */
  private reservesUnderBan = false;
  private closed = false;

  constructor(set: LimitSet, engine: Engine, ownsStore: boolean) {
    this.set = set;
    this.engine = engine;
    this.ownsStore = ownsStore;
    for (const limit of set.limits) engine.register(limit);
    this.only = set.limits[0] as Limit;
    this.direct = set.limits.length === 1 ? engine.bind(this.only) : undefined;
    this.directToAll = set.limits.length > 1 ? engine.bindAll(set.limits) : undefined;
  }

  take(key: Keys, options?: TakeOptions): Promise<Decision> {
    const answer = this.takeDirectly(key, options);
    // V8 can see that a decision built here is not a thenable, which saves a property lookup.
    if (answer !== undefined) {
      const decision = decisionOf(this.only, answer, false);
      if (this.events.hasListeners) this.emitDecision(key, decision);
      return Promise.resolve(decision);
    }
    try {
      return Promise.resolve(this.takeInEngine(key, options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  takeSync(key: Keys, options?: TakeOptions): Decision {
    const answer = this.takeDirectly(key, options);
    if (answer !== undefined) return this.emitDecision(key, decisionOf(this.only, answer, false));
    if (!this.engine.inProcess) throw new OptionError('takeSync needs an in-process store: use await take');
    return this.takeInEngine(key, options) as Decision;
  }

  async wait(key: Keys, options: WaitOptions = NO_OPTIONS): Promise<Decision> {
    const items = refuseSlots('wait', this.items(key, options, WAIT_FIELDS));
    const waiting = this.engine.waiting.wait(items, readWaitSettings(options));
    return this.chargeOrThrow(key, waiting instanceof Promise ? await waiting : waiting).decision;
  }

  wrap<Args extends unknown[], Result>(
    fn: (...args: Args) => Result,
    options: Api.WrapOptions<string, Args> = {},
  ): (...args: Args) => Promise<Awaited<Result>> {
    readFunction('fn', fn);
    checkFields('options', options, [...WAIT_FIELDS, 'key']);
    const { key = '', cost, limits } = options;
    const settings = readWaitSettings(options);
    // The options are validated here, so that a mistake throws now and not at the first call.
    this.items(
      typeof key === 'function' ? '' : key,
      { cost: typeof cost === 'function' ? 1 : cost, limits },
      TAKE_FIELDS,
    );
    const limiter = this;
    return async function (this: unknown, ...args: Args): Promise<Awaited<Result>> {
      const keys = typeof key === 'function' ? key(...args) : key;
      const items = limiter.items(
        keys,
        { cost: typeof cost === 'function' ? cost(...args) : cost, limits },
        TAKE_FIELDS,
      );
      const charge = limiter.chargeOrThrow(keys, await limiter.engine.waiting.wait(items, settings));
      try {
        return await fn.apply(this, args);
      } finally {
        await inBackground(() => charge.settle());
      }
    };
  }

  async reserve(key: Keys, options: WaitOptions = NO_OPTIONS): Promise<Api.Reservation> {
    const items = this.provisionalUnderBan(this.items(key, options, WAIT_FIELDS));
    const settings = readWaitSettings(options);
    settings.signal?.throwIfAborted();
    const charging =
      options.maxWait === undefined ? this.engine.charge(items, true) : this.engine.waiting.wait(items, settings);
    const result = charging instanceof Promise ? await charging : charging;
    const settle = async (cost?: Api.Costs<string>): Promise<void> => {
      const costOf = readCosts(cost, this.set.names);
      const settling = result instanceof Charge && result.settle((item) => costOf(item.limit.name) ?? item.cost);
      if (settling instanceof Promise) await settling;
    };
    const reservation = this.emitDecision(key, result.decision) as Api.Reservation;
    reservation.settle = settle;
    reservation.cancel = () => settle(0);
    reservation[Symbol.asyncDispose] = () => settle();
    return reservation;
  }

  async peek(key: Keys, options: TakeOptions = {}): Promise<Decision> {
    const items = this.items(key, options, TAKE_FIELDS);
    const answers = await this.engine.check(items);
    return combine(items, answers, findDeciding(items, answers));
  }

  async usage(key: Keys, options: Api.LimitsOption<string> = {}): Promise<Record<string, Api.Usage>> {
    const items = this.itemsNamed(key, options);
    const answers = await this.engine.check(items);
    return Object.fromEntries(
      items.map(({ limit }, index) => {
        const { inUse: used, remaining, resetMs } = answers[index] as StoreAnswer;
        return [limit.name, { used, remaining, resetMs }];
      }),
    );
  }

  listUsage(options: { period?: string | undefined } = {}): Promise<Api.UsageRow[]> {
    return listUsage(this.engine, this.set.limits, options);
  }

  async grant(key: string, amount: number, options: Api.GrantOptions<string> = {}): Promise<boolean> {
    const quota = chooseQuota(this.limitsOf(options, ['limit', 'id', 'limits']), options.limit);
    return grant(this.engine, quota, { key: readKey('key', key), amount, id: options.id, knowsPeriod: true });
  }

  async block(key: Keys, duration: Duration): Promise<void> {
    const cost = readDuration('duration', duration);
    await this.engine.change(
      'block',
      this.itemsNamed(key, {}).map((item) => ({ ...item, cost })),
    );
  }

  async reset(key: Keys, options: Api.LimitsOption<string> = {}): Promise<void> {
    await this.engine.change('reset', this.itemsNamed(key, options));
  }

  on<Name extends keyof Events>(name: Name, listener: (event: Events[Name]) => void): () => void {
    if (name !== 'threshold') return this.events.on(name, listener);
    const tell = readFunction('listener', listener) as (event: Events['threshold']) => void;
    return this.engine.quotas.thresholds.on('reached', ({ key, limit, threshold, used, allowance }) =>
      tell({ key, limit: limit.name, threshold, used, allowance }),
    );
  }

  async close(): Promise<void> {
    this.closed = true;
    this.direct = undefined;
    this.engine.waiting.close();
    if (this.ownsStore) await this.engine.store.close();
  }

  /** Returns `undefined` if the call needs the engine. */
  private takeDirectly(key: Keys, options: TakeOptions | undefined): Answer | undefined {
    const cost = options === undefined ? 1 : plainCost(options);
    return cost < 0 || !isKey(key) ? undefined : this.direct?.take(key, cost);
  }

  private takeInEngine(key: Keys, options: TakeOptions = NO_OPTIONS): Eventually<Decision> {
    const items = this.items(key, options, TAKE_FIELDS);
    const passed = options.limits === undefined ? this.directToAll?.take(items) : undefined;
    if (passed !== undefined) {
      const deciding = findDeciding(items, passed);
      return this.emitDecision(key, decisionOf((items[deciding] as Item).limit, passed[deciding] as Answer, false));
    }
    refuseSlots('take', items);
    if (this.reservesUnderBan) {
      return andThen(this.engine.charge(this.provisionalUnderBan(items), true), (charge) => {
        void inBackground(() => charge.settle());
        return this.emitDecision(key, charge.decision);
      });
    }
    return andThen(this.engine.take(items), (answers) =>
      this.emitDecision(key, combine(items, answers, findDeciding(items, answers))),
    );
  }

  private provisionalUnderBan(items: Item[]): Item[] {
    if (!items.some(({ limit }) => limit.ban > 0)) return items;
    this.reservesUnderBan = true;
    this.direct = undefined;
    this.directToAll = undefined;
    return items.map(provisionalIfBanning);
  }

  private items(key: Keys, options: TakeOptions, fields: readonly string[]): Item[] {
    return this.set.items(this.limitsOf(options, fields), key, options.cost);
  }

  private itemsNamed(key: Keys, options: Api.LimitsOption<string>): Item[] {
    return this.set.itemsNamed(this.limitsOf(options, ['limits']), key);
  }

  private limitsOf(options: TakeOptions, fields: readonly string[]): LimitSet['limits'] {
    if (this.closed) throw new RejectedError('closed');
    if (options !== NO_OPTIONS) checkFields('options', options, fields);
    return this.set.forCall(options.limits);
  }

  private chargeOrThrow(key: Keys, result: Charge | RefusedWait): Charge {
    const { reason, retryAfterMs } = this.emitDecision(key, result.decision);
    if (result instanceof Charge) return result;
    throw new RejectedError(result.queueFull ? 'overloaded' : (reason as RejectionReason), retryAfterMs);
  }

  private emitDecision(key: Keys, decision: Decision): Decision {
    if (!this.events.hasListeners) return decision;
    // The fields are copied one by one, because a spread that adds a field costs more than the decision did.
    const { allowed, reason, limitName, limit, remaining, resetMs, retryAfterMs, delayMs, degraded } = decision;
    const event = { allowed, reason, limitName, limit, remaining, resetMs, retryAfterMs, delayMs, degraded, key };
    this.events.emit('decision', decision.overage ? { ...event, overage: true } : event);
    return decision;
  }
}

/** Returns the cost if the options hold nothing but one valid cost, and otherwise -1. */
function plainCost(options: TakeOptions): number {
  for (const field in options) if (field !== 'cost') return -1;
  return isCost(options?.cost) ? options.cost : -1;
}

function refuseSlots(method: string, items: Item[]): Item[] {
  const slot = items.find(isSlot);
  if (slot === undefined) return items;
  throw new OptionError(`${method} could never free the concurrent limit ${slot.limit.name}: use reserve or wrap`);
}

function readWaitSettings({ maxWait, signal, caller, weight }: Omit<WaitOptions, 'cost'>): WaitSettings {
  if (caller !== undefined && typeof caller !== 'string') throw invalid('caller', caller, 'use a string');
  return {
    maxWait: maxWait === undefined || maxWait === Infinity ? Infinity : readDuration('maxWait', maxWait),
    weight: weight === undefined ? 1 : readPositive('weight', weight),
    caller,
    signal: readSignal(signal),
  };
}
