import type { PolicyDraft, PolicyPart } from '../draft.js';
import type { ConfigField } from '../field.js';
import { UniqueNames } from '../unique-names.js';

import type { RestApi } from './operations.js';
import { keyOf, type UsagePlan, type UsagePlanKey } from './plans.js';
import type { RoutedOperation } from './routes.js';
import { readPlanThrottles, readStageThrottle, throttlesOn } from './throttles.js';

/** Adds each key as a caller, and applies its plans to the operations that require a key. */
export function addPlans(plans: readonly UsagePlan[], routed: readonly RoutedOperation[], draft: PolicyDraft): void {
  const keyed = routed.filter(({ operation }) => operation.needsKey);
  const covered = new Map(plans.map((plan) => [plan, keyed.filter(({ api }) => plan.stages.has(api.id))]));
  for (const [plan, own] of covered) {
    if (own.length === 0)
      plan.field.note(`Left out: the usage plan ${plan.name}, as no method of its APIs asks for a key.`);
    else if (!plan.hasKeys) plan.keys.push(keyOf(`${plan.name}ApiKey`, plan.field.with(undefined)));
  }
  const inForce = plans.filter((plan) => plan.keys.length > 0 && covered.get(plan)?.length);
  const routesOf = (plan: UsagePlan) => (covered.get(plan) ?? []).map(({ route }) => route);
  const keys = inForce.flatMap((plan) => plan.keys);
  // Tiers are the most readable form, but they work only if each key has one plan and each plan covers every operation.
  const asTiers =
    inForce.length > 1 &&
    new Set(keys).size === keys.length &&
    inForce.every((plan) => routesOf(plan).length === keyed.length && Object.keys(plan.limits).length > 0);
  const tierNames = new UniqueNames();
  const tiers = new Map(inForce.map((plan) => [plan, tierNames.take(plan.name)]));
  const callers = new Map<UsagePlanKey, string>();
  for (const plan of inForce) {
    for (const key of plan.keys.filter((each) => !callers.has(each))) {
      callers.set(key, draft.addCaller(key.name, [key.value], { tier: asTiers ? tiers.get(plan) : undefined }));
    }
  }
  const callersOf = (some: readonly UsagePlan[]): readonly string[] | undefined => {
    const names = new Set(some.flatMap((plan) => plan.keys.map((key) => callers.get(key) as string)));
    return names.size === callers.size ? undefined : draft.internList([...names]);
  };

  for (const api of new Set(keyed.map((each) => each.api))) {
    const own = inForce.filter(({ stages }) => stages.has(api.id));
    const routes = keyed.filter((each) => each.api === api).map(({ route }) => route);
    const allow = callersOf(own);
    if (own.length === 0)
      for (const route of routes) route.close('it asks for a key, and the file has none that a usage plan lets in.');
    else if (allow !== undefined) draft.addRule(`${api.id}-keys`, { match: draft.matchRoutes(routes), allow });
  }
  if (asTiers) {
    const byTier = new Map([...tiers].map(([plan, name]) => [name, plan.limits]));
    const match = draft.matchRoutes(keyed.map(({ route }) => route));
    draft.addRule('usage-plans', { match, key: 'caller', defaultTier: lowestTier(tiers), tiers: byTier });
  }
  for (const plan of inForce) {
    const counting = { caller: callersOf([plan]), key: 'caller' };
    addPlanRules(plan, covered.get(plan) ?? [], counting, asTiers, draft);
  }
}

/** Returns the tier with the lowest rate, as the default for a caller who is added later without a tier. */
function lowestTier(tiers: ReadonlyMap<UsagePlan, string>): string | undefined {
  const rateOf = ({ limits }: UsagePlan): number => Number(limits.rate?.limit ?? Number.MAX_VALUE);
  return [...tiers].sort(([a], [b]) => rateOf(a) - rateOf(b))[0]?.[1];
}

export function addPlanRules(
  plan: UsagePlan,
  covered: readonly RoutedOperation[],
  { caller, ...counting }: PolicyPart,
  isTier: boolean,
  draft: PolicyDraft,
): void {
  const matchOf = (some: readonly RoutedOperation[]): PolicyPart => ({
    caller,
    ...draft.matchRoutes(some.map(({ route }) => route)),
  });
  if (!isTier && Object.keys(plan.limits).length > 0)
    draft.addRule(plan.name, { match: matchOf(covered), ...counting, limits: plan.limits });
  for (const [apiId, field] of plan.stages) {
    const own = covered.filter(({ api }) => api.id === apiId);
    for (const { routed, match, limit } of throttlesOn(own, field ? readPlanThrottles(field) : [])) {
      draft.addRule(`${plan.name}-${routed.route.name}`, {
        match: { ...match, ...matchOf([routed]) },
        ...counting,
        ...limit,
      });
    }
  }
}

/** Adds a stage's own throttles. Each counts all callers of one method together. */
export function addStageThrottles(
  api: RestApi,
  methodSettings: readonly ConfigField[],
  all: readonly RoutedOperation[],
  draft: PolicyDraft,
): void {
  const own = all.filter((each) => each.api === api);
  for (const { routed, match, limit } of throttlesOn(own, methodSettings.map(readStageThrottle))) {
    draft.addRule(`stage-${routed.route.name}`, {
      match: { ...match, ...draft.matchRoutes([routed.route]) },
      key: 'global',
      ...limit,
    });
  }
}
