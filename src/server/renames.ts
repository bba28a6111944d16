// Counters are stored under the names of their rule, limit and caller. This finds the names that a reload changes.
import { mapInSteps } from '../base/in-steps.js';
import type { NamedLimit } from '../limiter/limit.js';
import type { Caller } from '../rules/identify/callers.js';
import type { RuleLimit } from '../rules/plan/tiers.js';
import type { Rule } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import type { Log } from './log.js';

/** This groups the limits that have one name in one rule, across all of the rule's tiers. */
interface NamedCounters {
  readonly rule: Rule;
  readonly name: string;
  readonly ruleLimits: [RuleLimit, ...RuleLimit[]];
}

/** A caller has a new name, and these quotas under it. */
interface CallerMove {
  readonly from: Caller;
  readonly to: Caller;
  readonly quotas: readonly NamedLimit[];
}

export interface Renames {
  readonly moves: readonly (readonly [from: NamedCounters, to: NamedCounters])[];
  /** The new policy has no counters for these durable limits. */
  readonly orphaned: readonly NamedCounters[];
  /** These callers have limits of their own. */
  readonly callers: readonly Caller[];
  readonly callerMoves: readonly CallerMove[];
}

export function hasDurableLimits({ rules }: RuleSet): boolean {
  return rules.some((rule) => limitsOf(rule).some(({ limit }) => limit.durable));
}

/** A limit counts as renamed if exactly one was removed and one added that count the same requests in the same way. */
export async function findRenames(before: RuleSet, after: RuleSet): Promise<Renames> {
  const [old, next] = [await countersByScope(before), await countersByScope(after)];
  const removed = new Set([...old].flatMap(([scope, counters]) => (next.has(scope) ? [] : counters)));
  const added = new Set([...next].flatMap(([scope, counters]) => (old.has(scope) ? [] : counters)));
  const moves: [NamedCounters, NamedCounters][] = [];
  for (const describe of after.engine.store.copyUsage ? [describeWithName, describeCounting] : []) {
    const [sources, targets] = [uniqueByDescription(removed, describe), uniqueByDescription(added, describe)];
    for (const [description, from] of sources) {
      const to = targets.get(description);
      if (to === undefined) continue;
      moves.push([from, to]);
      removed.delete(from);
      added.delete(to);
    }
  }
  const changed = [...old].flatMap(([scope, counters]) => {
    const ids = next.get(scope)?.ruleLimits.map(({ limit }) => limit.id);
    const losesUsage = counters.ruleLimits.some(({ limit }) => limit.durable && ids?.includes(limit.id) === false);
    return losesUsage ? counters : [];
  });
  return {
    moves: moves.filter(([{ ruleLimits }]) => ruleLimits.some(({ limit }) => limit.durable || limit.ban > 0)),
    orphaned: [...removed, ...changed].filter(({ ruleLimits }) => ruleLimits.some(({ limit }) => limit.durable)),
    callers: moves.length === 0 ? [] : [...before.callers.byName.values()].filter(({ limits }) => limits !== undefined),
    callerMoves: findCallerMoves(before, after),
  };
}

/** A caller counts as renamed if it was removed, and all of its credentials that remain belong to one that was added. */
function findCallerMoves({ callers: old }: RuleSet, { callers: next, rules }: RuleSet): CallerMove[] {
  return [...old.byName.values()].flatMap((from) => {
    const [to, ...others] = next.byName.has(from.name) ? [] : next.holdersOf(old.settingsOf(from));
    if (to === undefined || others.length > 0 || old.byName.has(to.name)) return [];
    const quotas = rules.flatMap((rule) => rule.quotasOf(to));
    return quotas.length === 0 ? [] : { from, to, quotas };
  });
}

/** Returns every stored limit that is renamed, with the same limit under its new name. */
export function renamedLimits({ moves, callers }: Renames): [from: NamedLimit, to: NamedLimit][] {
  return moves.flatMap(([from, to]) => {
    // A caller's own limit of this name may have another algorithm or period, and so counters of its own.
    const own = callers.flatMap((caller) => from.rule.tiers?.of(caller.tier, caller) ?? []);
    const ruleLimits = [...from.ruleLimits, ...own.filter(({ limit }) => limit.name === from.name)];
    return (['limit', 'callerLimit'] as const).flatMap((table) => {
      const { name, scope } = to.ruleLimits[0][table];
      const limits = new Map(ruleLimits.map((each) => [each[table].id, each[table]]));
      return Array.from(limits.values(), (limit): [NamedLimit, NamedLimit] => [
        limit,
        { ...limit, name, scope, id: scope + limit.id.slice(limit.scope.length) },
      ]);
    });
  });
}

/** Returns the scopes of all limits of the rules. */
export function scopesOf({ rules }: RuleSet): Set<string> {
  return new Set(rules.flatMap(limitsOf).flatMap(({ limit, callerLimit }) => [limit.scope, callerLimit.scope]));
}

export function reportRenames({ moves, callerMoves, orphaned }: Renames, log: Log): void {
  for (const { from, to } of callerMoves) log.info(`The quotas of the caller ${from.name} now count under ${to.name}`);
  for (const [from, to] of moves) log.info(`The usage of ${nameOf(from)} now counts under ${nameOf(to)}`);
  if (orphaned.length === 0) return;
  const message =
    `The new policy leaves behind the usage of ${orphaned.map(nameOf).join(', and of ')}. It is kept until it ` +
    'expires, and counts again under its old names, algorithm and period';
  log.warn(message, message);
}

function nameOf({ rule, name }: NamedCounters): string {
  return name === rule.name ? `the rule ${name}` : `the limit ${name} of the rule ${rule.name}`;
}

/** Returns a rule's limits in all of its tiers. */
function limitsOf({ tiers }: Rule): RuleLimit[] {
  return tiers?.all(undefined).flatMap(([, limits]) => limits) ?? [];
}

async function countersByScope({ rules }: RuleSet): Promise<Map<string, NamedCounters>> {
  const found = new Map<string, NamedCounters>();
  await mapInSteps(rules, (rule) => {
    for (const ruleLimit of limitsOf(rule)) {
      const { scope, name } = ruleLimit.limit;
      if (found.has(scope)) found.get(scope)?.ruleLimits.push(ruleLimit);
      else found.set(scope, { rule, name, ruleLimits: [ruleLimit] });
    }
  });
  return found;
}

/** Describes which requests a limit counts, by what key and over what period. The amount is left out. */
function describeCounting({ rule, ruleLimits }: NamedCounters): string {
  const kinds = ruleLimits.map(({ limit, key }) =>
    JSON.stringify([limit.algorithm, limit.per, (key ?? rule.key)?.parts]),
  );
  return JSON.stringify([rule.config.match, [...new Set(kinds)].sort()]);
}

/** A rule's only limit has the rule's name, and is renamed with it. */
function describeWithName(counters: NamedCounters): string {
  return `${describeCounting(counters)} ${counters.name === counters.rule.name ? '' : counters.name}`;
}

/** Maps descriptions to counters, leaving out any description that several of them share. */
function uniqueByDescription(
  all: Iterable<NamedCounters>,
  describe: (counters: NamedCounters) => string,
): Map<string, NamedCounters> {
  const found = new Map<string, NamedCounters>();
  const repeated = new Set<string>();
  for (const counters of all) {
    const description = describe(counters);
    if (found.has(description)) repeated.add(description);
    found.set(description, counters);
  }
  for (const description of repeated) found.delete(description);
  return found;
}
