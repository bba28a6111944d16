import { BANNED, FITS } from '../../algorithms/counter.js';
import type { Clock } from '../../base/clock.js';
import { allDone, andThen, type Eventually, mapSequentially } from '../../base/eventually.js';
import { allFit, createOperation, type Item, type Operation, type StoreAnswer } from '../../stores/store.js';
import { type NamedLimit, updateCalendar } from '../limit.js';
import { CurrentPeriod } from './current-period.js';
import { erasedByReset, eventItem, type OperationSender } from './events.js';
import { spanAt, usedLimit } from './side-limits.js';
import { Thresholds } from './thresholds.js';

/** Where leases spare the store most calls, a key's grants are read this often at most. */
const LEASED_READ_INTERVAL_MS = 1000;
/** A ban that began this recently was started by the call in hand. */
const NEW_BAN_MS = 2000;

/** One quota's part in a check or a charge. */
interface QuotaPart {
  /** The place of its item in the operation. */
  readonly index: number;
  readonly key: string;
  readonly limit: NamedLimit;
  readonly period: CurrentPeriod;
  /** The grants that the operation made room for. It is `undefined` if this process knew nothing of the key. */
  readonly assumed: number | undefined;
  /** The place of the item that records the usage, if there is one. */
  readonly recordIndex: number | undefined;
  /** The place of the item that reads the real grants, if there is one. */
  readonly grantsIndex: number | undefined;
}

export function isQuota(item: Item): item is Item & { limit: NamedLimit } {
  return (item.limit as Partial<NamedLimit>).settings?.period !== undefined;
}

/**
 * Runs the operations that have a quota. It records usage in the same atomic operation as the charge, makes room for
 * what has been granted, and reports thresholds.
 */
export class QuotaAccounting {
  readonly thresholds: Thresholds;
  private readonly sender: OperationSender;
  private readonly clock: Clock;
  private readonly usesLeases: boolean;
  private readonly periods = new WeakMap<NamedLimit, CurrentPeriod>();

  constructor(sender: OperationSender, clock: Clock, usesLeases: boolean) {
    this.sender = sender;
    this.clock = clock;
    this.usesLeases = usesLeases;
    this.thresholds = new Thresholds(sender);
  }

  run(operation: Operation): Eventually<StoreAnswer[]> {
    const { kind, items } = operation;
    if (kind === 'charge' || kind === 'check') return this.decide(operation);
    if (kind === 'adjust') return this.adjust(operation);
    if (kind === 'block') return this.sender.send(operation);
    const recorded = items.filter(isQuota).filter(({ limit }) => limit.settings.keep !== undefined);
    if (recorded.length === 0) return this.sender.send(operation);
    return andThen(erasedByReset(this.sender, recorded, this.clock.wallNow()), (events) =>
      andThen(this.sender.send(operation), () =>
        events.length === 0 ? [] : this.sender.send(createOperation('charge', events)),
      ),
    );
  }

  /**
   * Returns a test for the keys of which this process knows nothing beyond the quota's own counter. Unless the quota is
   * billed, a call that passes on such a key needs no accounting.
   */
  ordinaryKeysOf(limit: NamedLimit): (key: string) => boolean {
    let calendar: readonly number[] | undefined;
    let period: CurrentPeriod;
    return (key) => {
      if (calendar !== limit.calendar) {
        period = this.periodOf(limit, this.clock.wallNow());
        calendar = limit.calendar;
      }
      return period.keys.get(key) === undefined;
    };
  }

  /** Makes the next call on this key read its grants. */
  expectGrant(limit: NamedLimit, key: string): void {
    this.periodOf(limit, this.clock.wallNow()).stateOf(key).readAt = -Infinity;
  }

  /**
   * Each quota is given room for the grants that this process knows of. If that is denied and the store shows more, the
   * operation runs again. A denial charges nothing, and grants only grow within a period, so the result is exact.
   */
  private decide(operation: Operation): Eventually<StoreAnswer[]> {
    const { kind, mayBan, slot } = operation;
    const now = this.clock.wallNow();
    const items = [...operation.items];
    const parts: QuotaPart[] = [];
    operation.items.forEach((item, index) => {
      if (!isQuota(item)) return;
      const { limit, key, cost, origin } = item;
      const period = this.periodOf(limit, now);
      const state = period.keys.get(key);
      if (state !== undefined && state.granted > 0) items[index] = { limit: state.limit, key, cost, origin };
      const recordIndex =
        period.used && kind === 'charge' ? items.push({ limit: period.used, key, cost, origin }) - 1 : undefined;
      const isDue =
        state === undefined ? period.isBilled : !this.usesLeases || now - state.readAt >= LEASED_READ_INTERVAL_MS;
      const grantsIndex =
        isDue || kind === 'check' ? items.push({ limit: period.granted, key, cost: 0 }) - 1 : undefined;
      parts.push({ index, key, limit, period, assumed: state?.granted, recordIndex, grantsIndex });
    });
    return andThen(this.sender.send({ kind, items, mayBan, slot }), (all) => {
      const answers = all.slice(0, operation.items.length);
      if (!allFit(all) && allFit(answers)) return withSideDenial(answers, all, parts);
      const reads = mapSequentially(parts, (part) => this.readGrants(part, all));
      return andThen(reads, (granted) => {
        const tooTight = parts.filter((part, at) => this.applyGrants(part, answers, granted[at], now));
        if (tooTight.length === 0) return kind === 'charge' ? this.watch(parts, items, all, answers) : answers;
        const lifted = mapSequentially(tooTight, (part) => mayBan && this.liftNewBan(part));
        return andThen(lifted, () => this.decide(operation));
      });
    });
  }

  /** Most keys have no grants, so where the operation has not read them, they are read only after a key's first denial. */
  private readGrants(
    { index, key, period, assumed, grantsIndex }: QuotaPart,
    all: readonly StoreAnswer[],
  ): Eventually<number | undefined> {
    const { status, degraded } = all[index] as StoreAnswer;
    if (degraded) return undefined;
    if (grantsIndex !== undefined) return all[grantsIndex]?.inUse;
    if (status === FITS || assumed !== undefined) return undefined;
    const read = this.sender.send(createOperation('check', [{ limit: period.granted, key, cost: 0 }]));
    return andThen(read, ([answer]) => (answer?.degraded ? undefined : answer?.inUse));
  }

  /** Brings a quota's answer in line with the grants that were read. Returns whether it was denied with too little room. */
  private applyGrants(
    part: QuotaPart,
    answers: readonly StoreAnswer[],
    read: number | undefined,
    now: number,
  ): boolean {
    const { limit, period, key, assumed = 0 } = part;
    const answer = answers[part.index] as StoreAnswer;
    const granted = read ?? assumed;
    const isDenied = answer.status !== FITS;
    if (granted > 0) answer.granted = granted;
    if (read !== undefined && (read !== assumed || isDenied || this.usesLeases)) period.noteGranted(key, read, now);
    if (granted !== assumed)
      answer.remaining = Math.max(0, Math.floor(limit.capacity + granted - answer.inUse + limit.slack));
    return isDenied && granted > assumed;
  }

  /** Lifts the ban that a denial with too little room has just started. An older ban has less of its time left. */
  private liftNewBan({ limit, key, period }: QuotaPart): Eventually<unknown> {
    if (limit.ban === 0) return undefined;
    const item = { limit: period.stateOf(key).limit, key, cost: 0 };
    return andThen(this.sender.send(createOperation('check', [item])), ([answer]) => {
      const left = answer?.status === BANNED && !answer.degraded ? answer.retryAfterMs : Infinity;
      const isNew = [limit.ban, ...limit.laterBans].some((length) => length >= left && length - left < NEW_BAN_MS);
      return isNew && this.sender.send(createOperation('block', [item]));
    });
  }

  /** The call waits for its claims, which is rare, so that a runtime that freezes after the response cannot lose one. */
  private watch(
    parts: readonly QuotaPart[],
    items: readonly Item[],
    all: StoreAnswer[],
    answers: StoreAnswer[],
  ): Eventually<StoreAnswer[]> {
    const claims = parts.map((part) =>
      andThen(this.noteOpening(part, items, all), () =>
        this.thresholds.watch(part.limit, part.period, all[part.index] as StoreAnswer),
      ),
    );
    return allDone(claims)?.then(() => answers) ?? answers;
  }

  /** A quota's counter keeps its usage through a change of anchor, so the new period's record must know of that usage. */
  private noteOpening(
    { index, recordIndex, limit, key }: QuotaPart,
    items: readonly Item[],
    all: StoreAnswer[],
  ): Eventually<unknown> {
    if (recordIndex === undefined || this.usesLeases) return undefined;
    const { limit: record, cost } = items[recordIndex] as Item;
    const { inUse, degraded } = all[index] as StoreAnswer;
    const isFirst = cost > 0 && all[recordIndex]?.inUse === cost && !degraded && allFit(all);
    if (!isFirst || inUse <= cost) return undefined;
    const event = eventItem(
      limit,
      { kind: 'opening', key, amount: inUse - cost, id: record.scope },
      this.clock.wallNow(),
    );
    return this.sender.send(createOperation('charge', [event]));
  }

  /** A correction goes into the record of the period in which its charge was made. */
  private adjust(operation: Operation): Eventually<StoreAnswer[]> {
    const now = this.clock.wallNow();
    const quotas = operation.items.filter(isQuota);
    const records = quotas.flatMap((item) => {
      const { limit, receipt: { time = now } = {} } = item;
      const period = this.periodOf(limit, now);
      if (period.used === undefined) return [];
      return { ...item, limit: period.includes(time) ? period.used : usedLimit(limit, spanAt(limit, time)) };
    });
    const done = this.sender.send({ ...operation, items: [...records, ...operation.items] });
    // A further charge may pass a threshold, and it may be the key's last.
    const raised = quotas.filter(({ limit, cost }) => cost > 0 && limit.settings.warnAt.length > 0);
    if (raised.length === 0 || !this.thresholds.hasListeners) return done;
    const probes = raised.map(({ limit, key }) => ({ limit, key, cost: 0 }));
    return andThen(done, () => andThen(this.decide(createOperation('charge', probes)), () => []));
  }

  private periodOf(limit: NamedLimit, now: number): CurrentPeriod {
    let period = this.periods.get(limit);
    if (period === undefined || !period.includes(now)) {
      updateCalendar(limit, this.clock);
      period = new CurrentPeriod(limit, now);
      this.periods.set(limit, period);
    }
    return period;
  }
}

/** A full store may have no room to record a new key. Nothing has been charged then, so the quotas report that denial. */
function withSideDenial(
  answers: StoreAnswer[],
  all: readonly StoreAnswer[],
  parts: readonly QuotaPart[],
): StoreAnswer[] {
  const { status, retryAfterMs } = all.find((answer) => answer.status !== FITS) as StoreAnswer;
  for (const { index } of parts) Object.assign(answers[index] as StoreAnswer, { status, retryAfterMs });
  return answers;
}
