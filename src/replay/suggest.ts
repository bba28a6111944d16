import type { PolicyConfig } from '../rules/schema/policy.js';
import { alone, amountAt, type Dial, dialsOf, periodOf, withAmounts } from './dials.js';
import type { Amount, Suggestion, Suggestions } from './results.js';
import { summarize } from './summarize.js';
import type { RuleTally, Tally } from './tally.js';

/** Replays the traffic under a policy, and may stop as soon as `isSettled`. */
export type Try = (label: string, policy: PolicyConfig, isSettled?: (tally: Tally) => boolean) => Promise<Tally>;

/** A leaky bucket with no queue refuses the second of two requests in one moment, at any rate. */
const MAX_LIMIT = 2 ** 30;

/** For each limit, the lowest whole amount at which it refuses nothing to `share` of its callers. */
export async function suggest(policy: PolicyConfig, share: number, top: number, attempt: Try): Promise<Suggestions> {
  const limits: Suggestion[] = [];
  const amounts = new Map<Dial, Amount>();
  for (const dial of dialsOf(policy)) {
    const { callers, suggested } = await turn(policy, dial, share, attempt);
    limits.push({
      rule: dial.rule.name as string,
      tier: dial.tier ?? null,
      name: dial.name,
      per: periodOf(dial),
      callers,
      current: amountAt(dial, dial.settings.limit),
      suggested,
    });
    if (suggested !== null) amounts.set(dial, amountAt(dial, suggested.limit as number));
  }
  const together = await attempt('Checking the suggestions', withAmounts(policy, amounts));
  return { share, limits, together: summarize(together, top) };
}

/** Nothing is estimated: the amount found has been replayed and was enough, and the one below it was not. */
async function turn(
  policy: PolicyConfig,
  dial: Dial,
  share: number,
  attempt: Try,
): Promise<Pick<Suggestion, 'callers' | 'suggested'>> {
  let mayDeny = Infinity;
  const replayAt = async (limit: number): Promise<RuleTally> => {
    const label = `Trying ${limit} for ${dial.rule.name}`;
    const isTooLow = (tally: Tally): boolean => onlyRule(tally).deniedCallers > mayDeny;
    return onlyRule(await attempt(label, alone(policy, dial, amountAt(dial, limit)), isTooLow));
  };

  let limit = dial.settings.limit > MAX_LIMIT ? 1 : Math.ceil(dial.settings.limit);
  let tally = await replayAt(limit);
  const callers = tally.callers.size;
  // The margin undoes binary error: 0.07 × 100 is above 7.
  mayDeny = callers - Math.ceil(share * callers - 1e-9);
  let suggested: Suggestion['suggested'] = null;
  let [tooLow, enough] = [0, Infinity];
  while (callers > 0) {
    const { deniedCallers, counts } = tally;
    if (deniedCallers > mayDeny) {
      tooLow = limit;
    } else {
      enough = limit;
      suggested = { ...amountAt(dial, limit), deniedCallers, denied: counts.denied };
    }
    if (enough - tooLow === 1 || tooLow >= MAX_LIMIT) break;
    limit = between(tooLow, enough);
    tally = await replayAt(limit);
  }
  return { callers, suggested };
}

/** Halves the ratio and not the difference, since a first guess may be off by any factor. */
function between(tooLow: number, enough: number): number {
  if (enough === Infinity) return 4 * tooLow;
  return Math.min(enough - 1, Math.ceil(Math.sqrt((tooLow + 0.5) * enough)));
}

function onlyRule({ rules }: Tally): RuleTally {
  return rules.values().next().value as RuleTally;
}
