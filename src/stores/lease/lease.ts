import { FITS } from '../../algorithms/counter.js';
import { correction, type Item, type Limit, type StoreAnswer } from '../store.js';

/** The longest that allowance is held, which bounds how stale an instance's view can be. */
export const LEASE_MS = 1000;
/** A lease grows by this factor at most from one grant to the next, so that a short burst leaves little unused. */
const MAX_GROWTH = 4;

/** A grant is allowance that has been charged in the shared store, to be spent locally. */
interface LeaseGrant {
  readonly item: Item;
  readonly answer: StoreAnswer;
  readonly until: number;
  left: number;
}

/** This instance's allowance on one key of one limit. Times are on the limiter's clock. */
export class Lease {
  limit: Limit;
  readonly key: string;
  /** The sum of the grants. */
  left = 0;
  /** The total cost of the calls that are waiting for a grant. */
  wanted = 0;
  renewal: Promise<boolean> | undefined = undefined;
  /** A retired lease has been removed from the store's map, and requests no more grants. */
  retired = false;
  /** The grants are in order of age, oldest first. */
  private readonly grants: LeaseGrant[] = [];
  /** The shared store's latest answer, and when it came. */
  private latest: StoreAnswer | undefined = undefined;
  private answeredAt = -Infinity;
  private spent = 0;
  /** The cost that `latest` denied. */
  private denied = Infinity;
  private renewBelow = 0;

  constructor(limit: Limit, key: string) {
    this.limit = limit;
    this.key = key;
  }

  /** Returns whether allowance that was granted under this lease's limit may be spent under `limit`. */
  isFor(limit: Limit): boolean {
    return this.limit === limit || (this.limit.rate === limit.rate && this.limit.capacity === limit.capacity);
  }

  /** Returns whether `cost` can be spent now. If not, the oldest grant may be due to `expire`. */
  covers(cost: number, now: number): boolean {
    const oldest = this.grants[0];
    return oldest !== undefined && now < oldest.until && cost <= this.left + 1e-9;
  }

  /** Returns whether the shared store would repeat its last denial. That holds only for the same cost. */
  denies(cost: number, now: number): boolean {
    return cost === this.denied && now < this.answeredAt + Math.min(LEASE_MS, this.latest?.retryAfterMs ?? 0);
  }

  /** Returns whether to request more allowance now, before a call has to wait for it. */
  runsLow(): boolean {
    return this.left < this.renewBelow && this.renewal === undefined;
  }

  isIdle(now: number): boolean {
    return this.grants.length === 0 && this.renewal === undefined && now >= this.answeredAt + LEASE_MS;
  }

  /** Spends a cost that the lease `covers`. The answer has the grant's receipt, for a later correction. */
  spend(cost: number, now: number): StoreAnswer {
    this.left -= cost;
    this.spent += cost;
    for (let owed = cost; ; ) {
      const grant = this.grants[0] as LeaseGrant;
      grant.left -= owed;
      if (grant.left > 1e-9) return this.answer(false, now, grant.answer);
      owed = -grant.left;
      this.grants.shift();
      if (this.grants.length === 0) this.left = 0;
      if (owed <= 0 || this.grants.length === 0) return this.answer(false, now, grant.answer);
    }
  }

  /**
   * Answers from the shared store's latest answer, counting the allowance that is held here as unused. There is one if
   * the lease `covers` or `denies` a cost.
   */
  answer(denied: boolean, now: number, receipt = this.latest as StoreAnswer): StoreAnswer {
    const latest = this.latest as StoreAnswer;
    const age = now - this.answeredAt;
    return {
      status: denied ? latest.status : FITS,
      inUse: Math.max(0, latest.inUse - this.left),
      remaining: Math.floor(latest.remaining + this.left + 1e-9),
      resetMs: latest.resetMs > age ? Math.ceil(latest.resetMs - age) : 0,
      retryAfterMs: denied ? Math.ceil(latest.retryAfterMs - age) : 0,
      delayMs: 0,
      at: receipt.at,
      mark: receipt.mark,
      key: this.key,
      degraded: false,
    };
  }

  /**
   * Returns how much to request beyond what is needed now. That is the demand of half a lease's duration, but only a
   * part of what the store had left. So leases shrink to nothing as the limit runs out, and none holds what another
   * instance needs.
   */
  extraToRequest(now: number, instances: number): number {
    const duration = Math.min(LEASE_MS, this.limit.per);
    const age = now - this.answeredAt;
    if (this.latest === undefined || age > 2 * duration) return 0;
    const demand = this.spent * Math.min(MAX_GROWTH, duration / 2 / Math.max(1, age));
    const refilled = this.limit.algorithm === 'token-bucket' ? (age * this.limit.rate) / this.limit.per : 0;
    const free = Math.min(this.limit.capacity, this.latest.remaining + (refilled || 0) / instances);
    return Math.floor(Math.min(demand, free / (2 * instances)));
  }

  /** Records the shared store's answer to `item`. `denied` is the cost that the answer rules out, or `Infinity`. */
  record(item: Item, answer: StoreAnswer, requestedAt: number, answeredAt: number, denied: number): void {
    this.latest = answer;
    this.answeredAt = answeredAt;
    this.spent = 0;
    this.denied = denied;
    this.renewBelow = 0;
    if (answer.status !== FITS) return;
    const { algorithm, per } = item.limit;
    // Allowance that was charged to one window may not be spent in the next.
    const windowLeft = algorithm === 'sliding-counter' ? answer.mark + per - answer.at : answer.mark - answer.at;
    const until = requestedAt + Math.min(LEASE_MS, algorithm === 'token-bucket' ? per : windowLeft);
    this.grants.push({ item, answer, until, left: item.cost });
    this.left += item.cost;
    this.renewBelow = (item.cost - this.wanted) / 4;
  }

  /** Removes the grants that end by `now`, and returns the adjustments that refund what is left of them. */
  expire(now: number): Item[] {
    if (!this.grants.some(({ until }) => until <= now)) return [];
    const ended = this.grants.filter(({ until }) => until <= now);
    this.grants.splice(0, this.grants.length, ...this.grants.filter(({ until }) => until > now));
    this.left = this.grants.reduce((sum, { left }) => sum + left, 0);
    return ended.map(({ item, answer, left }) => correction(item, answer, -left));
  }

  /** Makes the next call ask the shared store again, because room may have been made there. */
  forgetDenial(): void {
    this.denied = Infinity;
  }
}
