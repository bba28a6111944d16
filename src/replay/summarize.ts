import type { DeniedCaller, RuleResult, Totals } from './results.js';
import type { Counts, RuleTally, Tally } from './tally.js';

/** Names at most `top` callers per rule. */
export function summarize({ counts, rules }: Tally, top: number): Totals & { rules: RuleResult[] } {
  return { ...totalsOf(counts), rules: [...rules.values()].map((rule) => summarizeRule(rule, top)) };
}

export function isoTime(time: number): string {
  return new Date(time).toISOString();
}

function totalsOf({ requests, denied, held, longestWaitMs, requestsOverTime, deniedOverTime }: Counts): Totals {
  return { requests, allowed: requests - denied, denied, held, longestWaitMs, requestsOverTime, deniedOverTime };
}

function summarizeRule(tally: RuleTally, top: number): RuleResult {
  const { rule, counts, callers, causes, deniedCallers, withoutKey } = tally;
  return {
    name: rule.name,
    dryRun: rule.config.dryRun === true,
    ...totalsOf(counts),
    withoutKey,
    callers: callers.size,
    deniedCallers,
    reasons: causes.map((cause) => ({ ...cause, limit: cause.limit ?? null })).sort((a, b) => b.denied - a.denied),
    mostDenied: mostDenied(tally, top),
  };
}

function mostDenied({ callers }: RuleTally, top: number): DeniedCaller[] {
  const denied = [];
  for (const [key, { requests, denials }] of callers) {
    if (denials !== undefined) denied.push({ key, requests, denials });
  }
  return denied
    .sort((a, b) => b.denials.count - a.denials.count)
    .slice(0, top)
    .map(({ key, requests, denials }) => ({
      key,
      address: denials.address.slice('ip:'.length),
      requests,
      denied: denials.count,
      firstDenied: isoTime(denials.first),
      lastDenied: isoTime(denials.last),
    }));
}
