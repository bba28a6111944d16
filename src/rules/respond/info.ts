import { isSlot } from '../../limiter/charge.js';
import type { Decision } from '../../limiter/decision.js';
import type { Engine } from '../../limiter/engine.js';
import type { RuleCharge } from '../enforce/outcome.js';
import type { Identity } from '../identify/identity.js';
import type { Rule } from '../rule.js';
import type { Settlement } from '../settle/settlement.js';
import type { RateLimitInfo } from './verdict.js';

/** The `holder` is asked for its settlement only if the application calls one of the methods. */
export function infoOf(
  decision: Decision,
  rule: Rule,
  { caller }: Identity,
  holder: { readonly settlement: Settlement },
  engine: Engine,
): RateLimitInfo {
  // The fields are copied one by one, because spreading the decision costs as much as making it.
  return {
    allowed: decision.allowed,
    reason: decision.reason,
    limitName: decision.limitName,
    limit: decision.limit,
    remaining: decision.remaining,
    resetMs: decision.resetMs,
    retryAfterMs: decision.retryAfterMs,
    delayMs: decision.delayMs,
    degraded: decision.degraded,
    overage: decision.overage,
    rule: rule.name,
    caller: caller?.name,
    tier: caller?.tier,
    settle: (cost) => holder.settlement.settle(cost),
    cancel: () => holder.settlement.settle(0),
    reset: () => reset(holder.settlement.charges, engine),
  };
}

async function reset(charges: readonly RuleCharge[], engine: Engine): Promise<void> {
  const counted = charges.flatMap(({ items, answers }) =>
    items.map((item, index) => ({ ...item, key: answers[index]?.key ?? item.key })),
  );
  // Slots are left alone, because other requests still hold theirs.
  const own = counted.filter((item) => item.key !== 'global' && !isSlot(item));
  await engine.change('reset', own);
}
