import type { Outcome as GateOutcome, Permit } from '../../backpressure/gate/index.js';
import { allDone, type Eventually, inBackground } from '../../base/eventually.js';
import type { Costs } from '../../limiter/api.js';
import { isSlot } from '../../limiter/charge.js';
import { readCosts } from '../../limiter/limit-set.js';
import type { Outcome, RuleCharge } from '../enforce/outcome.js';
import type { PlannedCharge } from '../plan/charge-plan.js';
import { finalCost, type ResponseEnding } from './final-cost.js';

/**
 * The settle stage, which ends what a request holds: its charges, its slots and its permit. A charge and a permit each
 * ignore all but the first call that ends them, so every method here is safe to call more than once.
 */
export class Settlement {
  readonly charges: readonly RuleCharge[];
  /** If there is one, `begin` must be called when the response's head is written. */
  readonly permit: Permit | undefined;
  /** Whether `finish` has anything to do. If not, an adapter need not watch the response. */
  readonly awaitsResponse: boolean;
  /** Store work that began before the response, and that `finish` waits for. */
  private readonly refund: Promise<unknown> | undefined;
  private handOver: ((work: unknown) => void) | undefined = undefined;

  constructor(charges: readonly RuleCharge[], permit: Permit | undefined, refund?: Promise<unknown>) {
    this.charges = charges;
    this.permit = permit;
    this.refund = refund;
    this.awaitsResponse = permit !== undefined || refund !== undefined || charges.some(dependsOnResponse);
  }

  /** Whether the request holds something until the last byte of its response. */
  get holdsSlot(): boolean {
    return this.permit !== undefined || this.charges.some(({ items }) => items.some(isSlot));
  }

  /** The response's head has been written. */
  begin(status: number): void {
    const outcome = gateOutcomeOf(status);
    if (outcome === 'success') this.permit?.responded();
    else this.permit?.release(outcome);
  }

  /**
   * The response has ended, or with no status, the client has left before one. A promise, which never rejects, is for
   * store work that is still under way.
   */
  finish(status: number | undefined): Eventually<unknown> {
    if (!this.awaitsResponse) return undefined;
    if (status === undefined) this.permit?.abandon();
    else this.permit?.release(gateOutcomeOf(status));
    // The other charges stay open, since the application may yet settle them after its response.
    const work = this.refund ?? settleAll(this.charges.filter(dependsOnResponse), { status });
    return this.handOver === undefined ? work : this.handOver(work);
  }

  /** Settles every charge by more than the status: the service's own word on the cost, or that it was never reached. */
  correct(ending: ResponseEnding): void {
    void settleAll(this.charges, ending);
  }

  /** Settles every charge at the cost that the application gives, whatever the status. Rejects if the store does. */
  async settle(cost: Costs<string> | undefined): Promise<void> {
    const names = this.charges.flatMap(({ items }) => items.map(({ limit }) => limit.name));
    const ending = { status: undefined, costOf: readCosts(cost, names) };
    await Promise.all(this.charges.map((charge) => charge.settle((item) => finalCost(item, ending))));
  }

  /** Returns a promise for the store work that `finish` will start, which `finish` then no longer waits for. */
  detach(): Promise<unknown> {
    return new Promise((resolve) => {
      this.handOver = resolve;
    });
  }
}

export const NOTHING_TO_SETTLE: Settlement = new Settlement([], undefined);

/** A request that a gate has shed gets its charges back at once. */
export function settlementOf(outcome: Outcome): Settlement {
  if (outcome.kind === 'allowed') return new Settlement(outcome.charges, outcome.permit);
  if (outcome.kind !== 'shed') return NOTHING_TO_SETTLE;
  const refund = allDone(outcome.charges.map((charge) => inBackground(() => charge.cancel())));
  return refund === undefined ? NOTHING_TO_SETTLE : new Settlement([], undefined, refund);
}

function settleAll(charges: readonly RuleCharge[], ending: ResponseEnding): Promise<unknown> | undefined {
  return allDone(charges.map((charge) => inBackground(() => charge.settle((item) => finalCost(item, ending)))));
}

function dependsOnResponse({ items }: RuleCharge): boolean {
  return items.some(isSlotOrConditional);
}

function isSlotOrConditional(item: PlannedCharge): boolean {
  return isSlot(item) || item.chargeOn !== undefined;
}

function gateOutcomeOf(status: number): GateOutcome {
  if (status === 503 || status === 504) return 'overload';
  // A quick failure must not pass for a quick service.
  return status >= 500 || status === 429 ? 'ignore' : 'success';
}
