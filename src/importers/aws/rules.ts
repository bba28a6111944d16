import type { Draft, Fields } from '../draft.js';
import type { Field } from '../field.js';
import { Names } from '../names.js';

import type { Api } from './api.js';
import { type Key, keyOf, type Plan } from './plans.js';
import type { Served } from './routes.js';
import { readPlanThrottles, readStageThrottle, throttlesOn } from './throttles.js';

/** Adds each key as a caller, and holds it to its plans on the operations that ask for a key. */
export function addPlans(plans: readonly Plan[], served: readonly Served[], draft: Draft): void {
  const keyed = served.filter(({ operation }) => operation.needsKey);
  const covered = new Map(plans.map((plan) => [plan, keyed.filter(({ api }) => plan.stages.has(api.id))]));
  for (const [plan, own] of covered) {
    if (own.length === 0)
      plan.field.note(`Left out: the usage plan ${plan.name}, as no method of its APIs asks for a key.`);
    else if (!plan.hasKeys) plan.keys.push(keyOf(`${plan.name}ApiKey`, plan.field.with(undefined)));
  }
  const inForce = plans.filter((plan) => plan.keys.length > 0 && covered.get(plan)?.length);
  const routesOf = (plan: Plan) => (covered.get(plan) ?? []).map(({ route }) => route);
  const keys = inForce.flatMap((plan) => plan.keys);
  // Tiers read best, and say it all if each key has one plan and each plan every operation.
  const asTiers =
    inForce.length > 1 &&
    new Set(keys).size === keys.length &&
    inForce.every((plan) => routesOf(plan).length === keyed.length && Object.keys(plan.limits).length > 0);
  const tierNames = new Names();
  const tiers = new Map(inForce.map((plan) => [plan, tierNames.take(plan.name)]));
  const callers = new Map<Key, string>();
  for (const plan of inForce) {
    for (const key of plan.keys.filter((one) => !callers.has(one))) {
      callers.set(key, draft.addCaller(key.name, [key.value], { tier: asTiers ? tiers.get(plan) : undefined }));
    }
  }
  const callersOf = (some: readonly Plan[]): readonly string[] | undefined => {
    const names = new Set(some.flatMap((plan) => plan.keys.map((key) => callers.get(key) as string)));
    return names.size === callers.size ? undefined : draft.shared([...names]);
  };

  for (const api of new Set(keyed.map((one) => one.api))) {
    const own = inForce.filter(({ stages }) => stages.has(api.id));
    const routes = keyed.filter((one) => one.api === api).map(({ route }) => route);
    const allow = callersOf(own);
    if (own.length === 0)
      for (const route of routes) route.close('it asks for a key, and the file has none that a usage plan lets in.');
    else if (allow !== undefined) draft.addRule(`${api.id}-keys`, { match: draft.on(routes), allow });
  }
  if (asTiers) {
    const byTier = new Map([...tiers].map(([plan, name]) => [name, plan.limits]));
    const match = draft.on(keyed.map(({ route }) => route));
    draft.addRule('usage-plans', { match, key: 'caller', defaultTier: leastOf(tiers), tiers: byTier });
  }
  for (const plan of inForce) {
    const counting = { caller: callersOf([plan]), key: 'caller' };
    addPlanRules(plan, covered.get(plan) ?? [], counting, asTiers, draft);
  }
}

/** The tier of a caller who is added later without one. */
function leastOf(tiers: ReadonlyMap<Plan, string>): string | undefined {
  const rateOf = ({ limits }: Plan): number => Number(limits.rate?.limit ?? Number.MAX_VALUE);
  return [...tiers].sort(([a], [b]) => rateOf(a) - rateOf(b))[0]?.[1];
}

export function addPlanRules(
  plan: Plan,
  covered: readonly Served[],
  { caller, ...counting }: Fields,
  isTier: boolean,
  draft: Draft,
): void {
  const matchOf = (some: readonly Served[]): Fields => ({ caller, ...draft.on(some.map(({ route }) => route)) });
  if (!isTier && Object.keys(plan.limits).length > 0)
    draft.addRule(plan.name, { match: matchOf(covered), ...counting, limits: plan.limits });
  for (const [apiId, field] of plan.stages) {
    const own = covered.filter(({ api }) => api.id === apiId);
    for (const { served, match, limit } of throttlesOn(own, field ? readPlanThrottles(field) : [])) {
      draft.addRule(`${plan.name}-${served.route.name}`, {
        match: { ...match, ...matchOf([served]) },
        ...counting,
        ...limit,
      });
    }
  }
}

/** A stage's own throttles, each for all callers of one method together. */
export function addStageThrottles(
  api: Api,
  methodSettings: readonly Field[],
  all: readonly Served[],
  draft: Draft,
): void {
  const own = all.filter((one) => one.api === api);
  for (const { served, match, limit } of throttlesOn(own, methodSettings.map(readStageThrottle))) {
    draft.addRule(`stage-${served.route.name}`, {
      match: { ...match, ...draft.on([served.route]) },
      key: 'global',
      ...limit,
    });
  }
}
