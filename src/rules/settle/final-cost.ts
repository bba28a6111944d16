import { DAY_MS } from '../../limiter/calendar.js';
import { isLongLimit } from '../../stores/store.js';
import type { PlannedCharge } from '../plan/charge-plan.js';
import type { UsageCost } from '../schema/named-costs.js';

/** How a request has ended. */
export interface ResponseEnding {
  /** It is missing if the client left before any response. */
  readonly status: number | undefined;
  /** It is false if the request never reached the service. Default true. */
  readonly served?: boolean;
  /** The real cost on the limit of this name, where the service has reported one. */
  readonly costOf?: (limitName: string) => number | undefined;
  /** What a call to an LLM has used. */
  readonly usage?: { finalCost(cost: UsageCost): number } | undefined;
}

type Charged = Pick<PlannedCharge, 'limit' | 'key' | 'cost' | 'chargeOn' | 'usageCost'>;

/** The statuses that tell a client whether it has guessed a key or a path. */
const ANSWERS_TO_GUESSES = new Set([401, 404]);
/** A key of which one part is the client's address. */
const BY_ADDRESS = /(?:^|\|)ip:/;

/** What a charge comes to in the end. A request that was never served counts on rate limits, but not on quotas. */
export function finalCost(charge: Charged, { status, served = true, costOf, usage }: ResponseEnding): number {
  if (charge.usageCost !== undefined) return usage?.finalCost(charge.usageCost) ?? 0;
  if (!isChargedOn(charge, status)) return 0;
  if (!served && isLongLimit(charge.limit) && !countsAbuse(charge, status)) return 0;
  return costOf?.(charge.limit.name) ?? charge.cost;
}

function isChargedOn({ chargeOn }: Charged, status: number | undefined): boolean {
  if (chargeOn === undefined || status === undefined) return true;
  return chargeOn.includes(`${status}`) || chargeOn.includes(`${Math.floor(status / 100)}xx`);
}

/** Whether a long limit is there to slow down requests that end in this status, as 5 logins an hour are. */
function countsAbuse({ limit, key, chargeOn }: Charged, status: number | undefined): boolean {
  if (status === undefined) return false;
  const countsOnlyFailures = chargeOn?.every((pattern) => /^[45]/.test(pattern));
  if (countsOnlyFailures) return true;
  return ANSWERS_TO_GUESSES.has(status) && BY_ADDRESS.test(key) && limit.algorithm !== 'quota' && limit.per <= DAY_MS;
}
