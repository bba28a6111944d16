import { alone, amountAt, type Dial, dialsOf, periodOf, withAmounts } from './dials.js';
import type { Setup } from './pass.js';
import type { Amount, RuleResult, Suggestion, Suggestions, Summary } from './results.js';

/** Replays the traffic. It may stop once the first rule has refused more than `mayDeny` callers. */
export type Try = (task: string, setup: Setup, mayDeny?: number) => Promise<Summary>;

/** A leaky bucket with no queue refuses the second of two requests in one moment, at any rate. */
const MAX_LIMIT = 2 ** 30;

/** For each limit, the lowest whole amount at which it refuses nothing to `share` of its callers. */
export async function suggest(setup: Setup, share: number, attempt: Try): Promise<Suggestions> {
  const limits: Suggestion[] = [];
  const amounts = new Map<Dial, Amount>();
  for (const dial of dialsOf(setup.config)) {
    const { callers, suggested } = await turn(setup, dial, share, attempt);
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
  const together = await attempt('Checking the suggestions', { ...setup, config: withAmounts(setup.config, amounts) });
  return { share, limits, together };
}

/** Nothing is estimated: the amount found has been replayed and was enough, and the one below it was not. */
async function turn(
  setup: Setup,
  dial: Dial,
  share: number,
  attempt: Try,
): Promise<Pick<Suggestion, 'callers' | 'suggested'>> {
  let mayDeny = Infinity;
  const replayAt = async (limit: number): Promise<RuleResult> => {
    const config = alone(setup.config, dial, amountAt(dial, limit));
    const task = `Trying ${limit} for ${dial.rule.name}`;
    return (await attempt(task, { ...setup, config, limitsOnly: true }, mayDeny)).rules[0] as RuleResult;
  };

  let limit = dial.settings.limit > MAX_LIMIT ? 1 : Math.ceil(dial.settings.limit);
  let result = await replayAt(limit);
  const { callers } = result;
  // The margin undoes binary error: 0.07 × 100 is above 7.
  mayDeny = callers - Math.ceil(share * callers - 1e-9);
  let suggested: Suggestion['suggested'] = null;
  let [tooLow, enough] = [0, Infinity];
  while (callers > 0) {
    const { deniedCallers, denied } = result;
    if (deniedCallers > mayDeny) {
      tooLow = limit;
    } else {
      enough = limit;
      suggested = { ...amountAt(dial, limit), deniedCallers, denied };
    }
    if (enough - tooLow === 1 || tooLow >= MAX_LIMIT) break;
    limit = between(tooLow, enough);
    result = await replayAt(limit);
  }
  return { callers, suggested };
}

/** Halves the ratio and not the difference, since a first guess may be off by any factor. */
function between(tooLow: number, enough: number): number {
  if (enough === Infinity) return 4 * tooLow;
  return Math.min(enough - 1, Math.ceil(Math.sqrt((tooLow + 0.5) * enough)));
}
