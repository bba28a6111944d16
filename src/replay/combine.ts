import { byChange } from './difference.js';
import type { PassResult } from './pass.js';
import type { Changes, RuleResult, Summary, Totals } from './results.js';
import { byDenied, byWeight } from './summarize.js';

/** The result of two shards together. They have no caller in common, so every count adds up. */
export function combine(a: PassResult, b: PassResult, top: number): PassResult {
  return {
    summary: addSummaries(a.summary, b.summary, top),
    rival: a.rival && b.rival && { ...addSummaries(a.rival, b.rival, top), ...addChanges(a.rival, b.rival, top) },
  };
}

function sums<Name extends string>(
  names: Name[],
  a: Record<Name, number>,
  b: Record<Name, number>,
): Record<Name, number> {
  return Object.fromEntries(names.map((name) => [name, a[name] + b[name]])) as Record<Name, number>;
}

function addTotals(a: Totals, b: Totals): Totals {
  const overTime = (name: 'requestsOverTime' | 'deniedOverTime'): number[] =>
    a[name].map((count, slice) => count + (b[name][slice] as number));
  return {
    ...sums(['requests', 'allowed', 'denied', 'held'], a, b),
    longestWaitMs: Math.max(a.longestWaitMs, b.longestWaitMs),
    requestsOverTime: overTime('requestsOverTime'),
    deniedOverTime: overTime('deniedOverTime'),
  };
}

function addSummaries(a: Summary, b: Summary, top: number): Summary {
  return {
    ...addTotals(a, b),
    ...sums(['deniedByRoute'], a, b),
    rules: a.rules.map((rule, index) => addRules(rule, b.rules[index] as RuleResult, top)),
  };
}

function addRules(a: RuleResult, b: RuleResult, top: number): RuleResult {
  const reasons = new Map<string, RuleResult['reasons'][number]>();
  for (const each of [...a.reasons, ...b.reasons]) {
    const id = `${each.reason} ${each.limit}`;
    reasons.set(id, { ...each, denied: each.denied + (reasons.get(id)?.denied ?? 0) });
  }
  return {
    ...a,
    ...addTotals(a, b),
    ...sums(['withoutKey', 'callers', 'deniedCallers'], a, b),
    reasons: [...reasons.values()].sort(byWeight),
    mostDenied: [...a.mostDenied, ...b.mostDenied].sort(byDenied).slice(0, top),
  };
}

function addChanges(a: Changes, b: Changes, top: number): Changes {
  return {
    ...sums(['newlyDenied', 'newlyAllowed', 'newlyDeniedClients', 'relievedClients'], a, b),
    mostChanged: [...a.mostChanged, ...b.mostChanged].sort(byChange).slice(0, top),
  };
}
