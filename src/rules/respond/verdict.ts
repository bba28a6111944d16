import type { Costs } from '../../limiter/api.js';
import type { Decision } from '../../limiter/decision.js';
import type { HttpRefusal } from '../../signals/refusal.js';
import type { Outcome } from '../enforce/outcome.js';
import type { ChargePlan } from '../plan/charge-plan.js';
import { NOTHING_TO_SETTLE, type Settlement } from '../settle/settlement.js';

/** What a request carries as `rateLimit`: the decision, and the means to correct it. */
export interface RateLimitInfo extends Decision {
  /** The rule that `limitName` belongs to. */
  rule: string;
  /** The name of the known caller whose key or certificate the request carries. */
  caller: string | undefined;
  /** That caller's tier. */
  tier: string | undefined;
  /** Frees the request's slots and sets its real cost. Only the first `settle` or `cancel` counts. */
  settle(cost?: Costs<string>): Promise<void>;
  /** Frees its slots, and gives its cost back. */
  cancel(): Promise<void>;
  /** Forgets its keys' usage and bans, as after a successful login. Keys that everyone shares are left alone. */
  reset(): Promise<void>;
}

/** What an adapter must do with a request. */
export interface BriefVerdict {
  /** The answer to send in place of the service's. */
  readonly refusal: HttpRefusal | undefined;
  /** Names and values in turn, for either answer. */
  readonly headers: readonly string[];
  /** It is missing if no rule counted the request. */
  readonly info: RateLimitInfo | undefined;
  /** The adapter tells it how the response goes. */
  readonly settlement: Settlement;
}

/** This also says how the verdict came about, which the server's listeners log and act on. */
export interface Verdict extends BriefVerdict {
  readonly plan: ChargePlan;
  readonly outcome: Outcome;
}

/** The verdict on a request that no rule counts and no gate holds. */
export const UNCOUNTED: Verdict = {
  refusal: undefined,
  headers: [],
  info: undefined,
  plan: [],
  outcome: { kind: 'allowed', enforced: undefined, charges: [], permit: undefined, decidedAt: 0 },
  settlement: NOTHING_TO_SETTLE,
};
