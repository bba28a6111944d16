import { allowanceOf, overageOf, tidy } from '../../limiter/decision.js';
import { spanAt } from '../../limiter/quotas/side-limits.js';
import type { Caller } from '../../rules/identify/callers.js';
import { nameTest } from '../../rules/match/matcher.js';
import type { Rule } from '../../rules/rule.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { StoreAnswer } from '../../stores/store.js';

/** A caller's usage of one quota. */
export interface OwnQuota {
  rule: string;
  limit: string;
  from: string;
  to: string;
  allowance: number;
  used: number;
  remaining: number;
  overage: number;
}

export interface OwnUsage {
  caller: string;
  tier: string | null;
  quotas: OwnQuota[];
}

/** Resolves to `undefined` while the store is unreachable, since this instance then knows only its own share. */
export async function readOwnUsage({ rules, engine }: RuleSet, caller: Caller): Promise<OwnUsage | undefined> {
  const items = rules
    .filter((rule) => appliesTo(rule, caller))
    .flatMap((rule) => rule.quotasOf(caller).map((limit) => ({ rule, limit, key: caller.key as string, cost: 0 })));
  const answers = items.length === 0 ? [] : await engine.check(items);
  if (answers.some(({ degraded }) => degraded)) return undefined;
  const quotas = items.map((item, index): OwnQuota => {
    const answer = answers[index] as StoreAnswer;
    const { from, to } = spanAt(item.limit, answer.at);
    const { allowance, remaining } = allowanceOf(item.limit, answer);
    return {
      rule: item.rule.name,
      limit: item.limit.name,
      from: new Date(from).toISOString(),
      to: new Date(to).toISOString(),
      allowance,
      used: tidy(answer.inUse),
      remaining,
      overage: overageOf(item, answer),
    };
  });
  return { caller: caller.name, tier: caller.tier ?? null, quotas };
}

function appliesTo({ config, isDryRun, exempts }: Rule, caller: Caller): boolean {
  const named = config.match?.caller;
  return (
    !isDryRun && (named === undefined || nameTest(named)(caller.name)) && !exempts?.({ caller, address: undefined })
  );
}
