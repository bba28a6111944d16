import { FITS, OVER } from '../../algorithms/counter.js';
import { type Cancel, type Clock, systemClock } from '../../base/clock.js';
import { type Eventually, inBackground } from '../../base/eventually.js';
import { type Resumable, resumableOf } from '../outage/saved-usage.js';
import {
  type BoundLimit,
  createOperation,
  type Item,
  type Limit,
  type Operation,
  type SharedStore,
  type StoreAnswer,
} from '../store.js';
import { checkSupported } from '../supported-limits.js';
import { LEASE_MS, Lease } from './lease.js';

const MAX_LEASES = 200_000;
/** If other calls have spent this many grants ahead of it, a call goes to the shared store directly. */
const MAX_ROUNDS = 4;

/** The leases on one limit's counters. */
interface LimitLeases {
  readonly leases: Map<string, Lease>;
  readonly clock: Clock | undefined;
  cancelSweep: Cancel | undefined;
}

/** Decides locally, from allowance that it has charged in a shared store in advance. */
export class LeaseStore implements SharedStore {
  readonly shared = true;
  readonly usesLeases = true;
  readonly listQuotas: SharedStore['listQuotas'];
  readonly listBans: SharedStore['listBans'];
  readonly notes: SharedStore['notes'];
  readonly on: SharedStore['on'];
  readonly stats: SharedStore['stats'];
  readonly resumable: Resumable | undefined;
  private readonly inner: SharedStore & { readonly instances: number };
  private readonly byLimit = new Map<string, LimitLeases>();
  private readonly strictLimits = new WeakMap<Limit, Limit>();
  private size = 0;
  private closing: Promise<void> | undefined = undefined;

  constructor(inner: LeaseStore['inner']) {
    this.inner = inner;
    this.on = inner.on;
    this.stats = inner.stats;
    this.resumable = resumableOf(inner);
    this.listQuotas = inner.listQuotas?.bind(inner);
    this.listBans = inner.listBans?.bind(inner);
    this.notes = inner.notes;
  }

  register(limit: Limit): void {
    checkSupported('lease', limit);
    this.inner.register?.(limit);
  }

  async copyUsage(from: Limit, to: Limit): Promise<void> {
    await this.inner.copyUsage?.(from, to);
  }

  excludeThisInstance(): void {
    this.inner.excludeThisInstance?.();
  }

  run(operation: Operation, clock?: Clock): Eventually<StoreAnswer[]> {
    for (const { limit } of operation.items) checkSupported('lease', limit);
    if (operation.kind === 'charge') return this.charge(operation, clock, 0, Infinity);
    for (const { limit, key } of operation.items) {
      const lease = this.byLimit.get(limit.id)?.leases.get(key);
      if (lease === undefined) continue;
      lease.forgetDenial();
      // Unspent allowance is returned first, so that the shared store has the true usage.
      if (operation.kind !== 'adjust') this.returnUnspent(lease, Infinity, clock);
      if (operation.kind === 'block' || operation.kind === 'reset') this.retire(lease);
      // A grant that is still in flight was charged before this operation. A reset erases that charge, but a block does
      // not.
      if (operation.kind === 'block')
        void inBackground(() => lease.renewal?.then(() => this.returnUnspent(lease, Infinity, clock)));
    }
    return this.inner.run(operation, clock);
  }

  bind(limit: Limit, clock?: Clock): BoundLimit {
    const { leases } = this.groupOf(limit, clock);
    const time = clock ?? systemClock;
    return {
      take: (key, cost) => {
        const lease = leases.get(key);
        const now = time.now();
        if (lease === undefined || cost === 0 || !lease.isFor(limit) || !lease.covers(cost, now)) return undefined;
        return this.spend(lease, cost, now, clock);
      },
    };
  }

  close(): Promise<void> {
    this.closing ??= this.shutDown();
    return this.closing;
  }

  private async shutDown(): Promise<void> {
    const held = [...this.byLimit.values()].flatMap(({ leases, clock, cancelSweep }) => {
      cancelSweep?.();
      return [...leases.values()].map((lease) => ({ lease, clock }));
    });
    for (const { lease } of held) this.retire(lease);
    await Promise.allSettled(held.map(({ lease }) => lease.renewal));
    for (const { lease, clock } of held) this.returnUnspent(lease, Infinity, clock);
    await this.inner.close();
  }

  /**
   * A call that has waited since `since` may spend a grant that has expired meanwhile, because it was charged for that
   * call.
   */
  private charge(
    operation: Operation,
    clock: Clock | undefined,
    round: number,
    since: number,
  ): Eventually<StoreAnswer[]> {
    const { items } = operation;
    // A count of unsettled cost is useful only if it is exact, so it is never leased.
    const needsStore = items.some(
      ({ limit, cost }) => cost === 0 || cost > limit.maxCost || limit.countsUnsettled || limit.isExact,
    );
    const leases = needsStore || round === MAX_ROUNDS ? [undefined] : items.map((item) => this.leaseFor(item, clock));
    if (!leases.every((lease) => lease !== undefined)) return this.inner.run(operation, clock);

    const short: number[] = [];
    let denied = false;
    const now = (clock ?? systemClock).now();
    leases.forEach((lease, index) => {
      const { cost } = items[index] as Item;
      if (lease.covers(cost, Math.min(now, since))) return;
      this.returnUnspent(lease, now, clock);
      if (lease.denies(cost, now)) denied = true;
      else if (!lease.covers(cost, now)) short.push(index);
    });
    if (short.length > 0) return this.awaitGrants(operation, clock, leases, short, round, Math.min(now, since));

    return leases.map((lease, index) => {
      const { cost } = items[index] as Item;
      if (denied) return lease.answer(lease.denies(cost, now) && !lease.covers(cost, now), now);
      return this.spend(lease, cost, now, clock);
    });
  }

  private async awaitGrants(
    operation: Operation,
    clock: Clock | undefined,
    leases: Lease[],
    short: number[],
    round: number,
    since: number,
  ): Promise<StoreAnswer[]> {
    const reached = await Promise.all(
      short.map(async (index) => {
        const lease = leases[index] as Lease;
        const { cost } = operation.items[index] as Item;
        lease.wanted += cost;
        try {
          return await (lease.renewal ?? this.renew(lease, cost, clock));
        } finally {
          lease.wanted -= cost;
        }
      }),
    );
    return reached.includes(false) ? this.inner.run(operation, clock) : this.charge(operation, clock, round + 1, since);
  }

  private spend(lease: Lease, cost: number, now: number, clock: Clock | undefined): StoreAnswer {
    const answer = lease.spend(cost, now);
    if (lease.runsLow()) void inBackground(() => this.renew(lease, 0, clock));
    return answer;
  }

  /** Resolves to whether the store was reached. `cost` is that of the first call that waits, or 0 for none. */
  private renew(lease: Lease, cost: number, clock: Clock | undefined): Promise<boolean> {
    lease.renewal = this.requestGrant(lease, cost, clock).finally(() => {
      lease.renewal = undefined;
    });
    return lease.renewal;
  }

  private async requestGrant(lease: Lease, cost: number, clock: Clock | undefined): Promise<boolean> {
    // Waiting one microtask lets the calls that start together with the first be included in the grant.
    await undefined;
    const time = clock ?? systemClock;
    // In an outage the grant is denied, so that each call follows the limit's own failure mode.
    const limit = this.strict(lease.limit);
    const least = Math.max(0, cost - lease.left);
    let amount = Math.min(
      limit.maxCost,
      Math.max(0, lease.wanted - lease.left) + lease.extraToRequest(time.now(), this.inner.instances),
    );
    while (amount > 0 && !lease.retired) {
      const item = { limit, key: lease.key, cost: amount };
      const requestedAt = time.now();
      const [answer] = (await this.inner.run(createOperation('charge', [item]), clock)) as [StoreAnswer];
      if (answer.degraded) return false;
      const final = answer.status !== OVER || amount <= least || least === 0;
      lease.record(
        item,
        answer,
        requestedAt,
        time.now(),
        answer.status !== FITS && final && cost > 0 ? cost : Infinity,
      );
      if (final) break;
      amount = Math.max(least, Math.min(amount - 1, lease.wanted - lease.left, answer.remaining));
    }
    return true;
  }

  private strict(limit: Limit): Limit {
    let strict = this.strictLimits.get(limit);
    if (strict?.calendar !== limit.calendar) {
      strict = { ...limit, onFailure: 'deny' };
      this.strictLimits.set(limit, strict);
    }
    return strict;
  }

  private returnUnspent(lease: Lease, now: number, clock: Clock | undefined): void {
    const unspent = lease.expire(now);
    for (const item of unspent) void inBackground(() => this.inner.run(createOperation('adjust', [item]), clock));
    if (unspent.length > 0) lease.forgetDenial();
  }

  /** Removes a lease. The calls that are waiting for it start again with a new one. */
  private retire(lease: Lease): void {
    lease.retired = true;
    this.byLimit.get(lease.limit.id)?.leases.delete(lease.key);
    this.size--;
  }

  /** Returns `undefined` if the call must go to the shared store directly. */
  private leaseFor({ limit, key }: Item, clock: Clock | undefined): Lease | undefined {
    if (this.closing !== undefined) return undefined;
    const group = this.groupOf(limit, clock);
    let lease = group.leases.get(key);
    if (lease === undefined && this.size < MAX_LEASES) {
      lease = new Lease(limit, key);
      group.leases.set(key, lease);
      this.size++;
      if (group.cancelSweep === undefined) this.scheduleSweep(group);
    } else if (lease !== undefined && !lease.isFor(limit)) {
      // The grant in flight is for calls under the other limit.
      if (lease.renewal !== undefined) return undefined;
      this.returnUnspent(lease, Infinity, clock);
      lease.forgetDenial();
    }
    if (lease !== undefined) lease.limit = limit;
    return lease;
  }

  private groupOf({ id }: Limit, clock: Clock | undefined): LimitLeases {
    if (!this.byLimit.has(id)) this.byLimit.set(id, { leases: new Map(), clock, cancelSweep: undefined });
    return this.byLimit.get(id) as LimitLeases;
  }

  private scheduleSweep(group: LimitLeases): void {
    const time = group.clock ?? systemClock;
    const sweep = (): void => {
      const now = time.now();
      for (const lease of group.leases.values()) {
        this.returnUnspent(lease, now, group.clock);
        if (lease.isIdle(now)) this.retire(lease);
      }
      group.cancelSweep = undefined;
      if (group.leases.size > 0) this.scheduleSweep(group);
    };
    group.cancelSweep = time.after(LEASE_MS / 2, sweep, true);
  }
}
