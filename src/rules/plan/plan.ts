// The plan stage, which works out what each matching rule wants charged. It charges nothing.
import { andThen, type Eventually, mapSequentially } from '../../base/eventually.js';
import { readChoice } from '../../base/options.js';
import type { NamedLimit } from '../../limiter/limit.js';
import type { Identity } from '../identify/identity.js';
import type { Match } from '../match/match.js';
import { BODY_AMBIGUOUS } from '../request/body.js';
import type { Rule } from '../rule.js';
import { isUsageCost, type NamedCost, needsGateway } from '../schema/named-costs.js';
import type { ChargePlan, PlannedCharge, RulePlan, StreamLimit } from './charge-plan.js';
import { type Computed, callUser, computedCost, computedKey, computeFields } from './computed.js';
import { UNREADABLE } from './key-reader.js';
import { PREFLIGHT_KEY_PREFIX } from './preflight.js';
import type { RuleTiers, TierLimits } from './tiers.js';

const NOTHING_COMPUTED: Computed = {};
const NO_CHARGES: readonly PlannedCharge[] = [];

/** Returns a promise only if a user's function does. */
export function planCharges(match: Match): Eventually<ChargePlan> {
  const { rules } = match;
  // One rule is the commonest case, and it needs no loop and no list that grows.
  const only = rules.length === 1 ? rules[0] : undefined;
  if (only === undefined) return planEach(match);
  const plan = planRule(only, match);
  return plan instanceof Promise ? plan.then(listOf) : [plan];
}

// The rarer cases have functions of their own, because V8 allocates for a closure even on calls that never reach it.
function planEach(match: Match): Eventually<ChargePlan> {
  return mapSequentially(match.rules, (rule) => planRule(rule, match));
}

function listOf(plan: RulePlan): ChargePlan {
  return [plan];
}

function planRule(rule: Rule, match: Match): Eventually<RulePlan> {
  const { skip } = rule.config;
  return skip === undefined ? applyRule(rule, match) : skipOrApply(rule, skip, match);
}

function skipOrApply(rule: Rule, skip: (request: unknown) => unknown, match: Match): Eventually<RulePlan> {
  return andThen(callUser(skip, match.context), (skips) =>
    skips ? { kind: 'skipped', rule } : applyRule(rule, match),
  );
}

function applyRule(rule: Rule, match: Match): Eventually<RulePlan> {
  const { identity } = match;
  const { tiers } = rule;
  if (identity.isUncertain && rule.needsCaller) return { kind: 'unidentified', rule };
  if (rule.allows?.(identity) === false) {
    return { kind: rule.allowsCallers && identity.caller === undefined ? 'unauthorized' : 'forbidden', rule };
  }
  if (tiers === undefined || rule.exempts?.(identity)) return { kind: 'charge', rule, charges: NO_CHARGES };
  if (match.context.isPreflight && rule.preflightLimit) return planPreflight(rule, rule.preflightLimit, identity);
  if (rule.computedFields.length === 0) return planLimits(rule, tiers, match, NOTHING_COMPUTED);
  return computeAndPlan(rule, tiers, match);
}

function computeAndPlan(rule: Rule, tiers: RuleTiers, match: Match): Eventually<RulePlan> {
  return andThen(computeFields(rule, match.context), (computed) => planLimits(rule, tiers, match, computed));
}

function planPreflight(rule: Rule, limit: NamedLimit, { address }: Identity): RulePlan {
  const key = PREFLIGHT_KEY_PREFIX + (address?.key ?? 'global');
  return { kind: 'charge', rule, charges: [{ limit, key, cost: 1, origin: undefined, rule, chargeOn: undefined }] };
}

function planLimits(rule: Rule, tiers: RuleTiers, match: Match, computed: Computed): RulePlan {
  const { identity } = match;
  const { onMissingKey, cost = 1, chargeOn } = rule.config;
  const ruleKey = rule.key ? rule.key.read(match) : computedKey(computed);
  let charges = NO_CHARGES;
  let streams: StreamLimit[] | undefined;
  // A request with no key gets the default tier.
  for (const entry of chooseLimits(rule, tiers, ruleKey === undefined ? undefined : identity, computed)) {
    const reader = entry.key ?? rule.key;
    const key = entry.key ? entry.key.read(match) : ruleKey;
    // Any key that such a request were counted under would give its sender a further allowance.
    if (key === UNREADABLE) return { kind: 'unreadable', rule, refusal: match.context.body?.refusal ?? BODY_AMBIGUOUS };
    if (key === undefined && onMissingKey === 'deny') return { kind: 'unauthorized', rule };
    if (key === undefined && onMissingKey === 'skip') continue;
    const hasOwnKey = key !== undefined;
    const limit = hasOwnKey && reader?.isByCaller ? entry.callerLimit : entry.limit;
    const given = limit.algorithm === 'concurrent' ? 1 : (entry.cost ?? cost);
    const charge = {
      limit,
      key: key ?? identity.addressKey,
      cost: typeof given === 'number' ? given : typeof given === 'string' ? 1 : computedCost(computed, limit.name),
      origin: hasOwnKey && (reader?.isClientChosen ?? true) ? identity.address?.key : undefined,
      rule,
      chargeOn: entry.chargeOn ?? chargeOn,
    };
    // Pushing onto an empty list would reserve room for 17, and most rules have one limit.
    if (typeof given !== 'string') charges = charges.length === 0 ? [charge] : [...charges, charge];
    else if (!measures(match, given)) continue;
    else if (isUsageCost(given)) {
      const reserved = match.context.request.llmCall?.reserve(given, limit);
      if (typeof reserved === 'object') return { kind: 'unreadable', rule, refusal: reserved };
      if (reserved === undefined) continue;
      charges = [...charges, { ...charge, cost: reserved, usageCost: given }];
    } else streams = [...(streams ?? []), { ...charge, unit: given }];
  }
  return streams === undefined ? { kind: 'charge', rule, charges } : { kind: 'charge', rule, charges, streams };
}

/** A schema cannot see the limits that a function or a lookup returns, so this is the last check on a named cost. */
function measures({ context: { request } }: Match, cost: NamedCost): boolean {
  if (request.measures === undefined) throw needsGateway('cost', cost, 'use a number');
  return request.measures(cost);
}

function chooseLimits(rule: Rule, tiers: RuleTiers, identity: Identity | undefined, computed: Computed): TierLimits {
  if (typeof rule.config.limits === 'function') return tiers.computed(computed.limits);
  return tiers.of(identity && tierOf(rule, identity, computed), identity?.caller);
}

function tierOf({ config: { tier, tiers } }: Rule, identity: Identity, computed: Computed): string | undefined {
  if (tiers === undefined) return undefined;
  if (tier === undefined) return identity.caller?.tier;
  if (typeof tier === 'string') return identity.claim(tier.slice('jwt:'.length));
  const name = computed.tier ?? undefined;
  return name === undefined ? undefined : readChoice('tier', name, Object.keys(tiers));
}
