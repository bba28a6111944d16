import { allowanceOf, overageOf } from '../../limiter/decision.js';
import { wholeSeconds } from '../../signals/response-headers.js';
import type { StoreAnswer } from '../../stores/store.js';
import type { RuleCharge } from '../enforce/outcome.js';

/**
 * Adds headers for the quota that is the most used up. The usual headers describe the limit that is nearest to refusing,
 * which is a short one until the quota is almost gone.
 */
export function addQuotaHeaders(headers: string[], { items, answers }: RuleCharge): void {
  let shown = -1;
  let largestShare = -1;
  for (let index = 0; index < items.length; index++) {
    const { limit } = items[index] as RuleCharge['item'];
    const answer = answers[index] as StoreAnswer;
    // An answer in an outage is about this instance's share.
    if (limit.algorithm !== 'quota' || limit.settings.limit === Infinity || answer.degraded) continue;
    const share = answer.inUse / allowanceOf(limit, answer).allowance || 0;
    if (share > largestShare) [shown, largestShare] = [index, share];
  }
  if (shown < 0) return;
  const [item, answer] = [items[shown] as RuleCharge['item'], answers[shown] as StoreAnswer];
  const { allowance, remaining } = allowanceOf(item.limit, answer);
  const end = item.limit.calendar.find((boundary) => boundary > answer.at) ?? answer.at;
  // A budget in money may be less than one unit, so it keeps its decimals.
  const [down, up] = item.usageCost === 'price' ? [Number, Number] : [Math.floor, Math.ceil];
  headers.push(
    'X-Quota-Limit',
    `${down(allowance)}`,
    'X-Quota-Remaining',
    `${down(remaining)}`,
    'X-Quota-Reset',
    `${wholeSeconds(end)}`,
  );
  const overage = overageOf(item, answer);
  if (overage > 0) headers.push('X-Quota-Overage', `${up(overage)}`);
}
