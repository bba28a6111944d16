import type { Costs } from '../limiter/api.js';
import { type Charge, isSlot } from '../limiter/charge.js';
import type { Decision } from '../limiter/decision.js';
import type { Engine } from '../limiter/engine.js';
import { readCosts } from '../limiter/limit-set.js';
import type { HttpRefusal } from '../signals/refusal.js';
import type { StoreAnswer } from '../stores/store.js';
import type { RuleItem } from './rule.js';

/** What a request carries as `rateLimit`: the decision, and the means to correct it. */
export interface RateLimitInfo extends Decision {
  /** The rule that `limitName` belongs to. */
  rule: string;
  /** Frees the request's slots and sets its real cost. Only the first `settle` or `cancel` counts. */
  settle(cost?: Costs<string>): Promise<void>;
  /** Frees its slots, and gives its cost back. */
  cancel(): Promise<void>;
  /** Forgets its keys' usage and bans, as after a successful login. Keys that everyone shares are left alone. */
  reset(): Promise<void>;
}

/** What an adapter must do with a request. */
export interface Verdict {
  /** The answer to send in place of the service's. */
  readonly refusal: HttpRefusal | undefined;
  /** Names and values in turn, for either answer. */
  readonly headers: readonly string[];
  /** Missing if no rule counted the request. */
  readonly info: RateLimitInfo | undefined;
  /** If present, to be called when the response has ended, or with no status if the client left before one. */
  readonly finish: ((status: number | undefined) => void) | undefined;
}

export function describeCharges(
  decision: Decision,
  rule: string,
  charges: readonly Charge[],
  engine: Engine,
): RateLimitInfo {
  const info = decision as RateLimitInfo;
  info.rule = rule;
  info.settle = async (cost) => {
    const costOf = readCosts(
      cost,
      charges.flatMap(({ items }) => items.map(({ limit }) => limit.name)),
    );
    await Promise.all(charges.map((charge) => charge.settle((item) => costOf(item.limit.name) ?? item.cost)));
  };
  info.cancel = () => info.settle(0);
  info.reset = async () => {
    const counted = charges.flatMap(({ items, answers }) =>
      items.map((item, index) => ({ ...item, key: (answers[index] as StoreAnswer).key })),
    );
    // Other requests still hold their slots.
    await engine.change(
      'reset',
      counted.filter((item) => item.key !== 'global' && !isSlot(item)),
    );
  };
  return info;
}

/** `undefined` if the end of the response changes nothing. */
export function finisherOf(charges: readonly Charge[]): Verdict['finish'] {
  const open = charges.filter(({ items }) => items.some((item) => isSlot(item) || (item as RuleItem).chargeOn));
  if (open.length === 0) return undefined;
  return (status) => {
    for (const charge of open) void charge.settle((item) => (isCharged(item as RuleItem, status) ? item.cost : 0));
  };
}

function isCharged({ chargeOn }: RuleItem, status: number | undefined): boolean {
  if (chargeOn === undefined || status === undefined) return true;
  return chargeOn.includes(`${status}`) || chargeOn.includes(`${Math.floor(status / 100)}xx`);
}
