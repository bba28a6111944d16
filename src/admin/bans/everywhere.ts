// A ban on every request is an ordinary ban in the store, on a limit that no rule has. Each process is told which keys
// may have one, and adds that limit to their requests only. The store then decides, so a ban ends on time everywhere.
import { andThen, type Eventually, inBackground } from '../../base/eventually.js';
import { mapInSteps } from '../../base/in-steps.js';
import type { Engine } from '../../limiter/engine.js';
import { createLimit, type NamedLimit } from '../../limiter/limit.js';
import { readLimit } from '../../limiter/limit-options.js';
import type { Found } from '../../rules/identify/callers.js';
import type { Match } from '../../rules/match/match.js';
import type { RulePlan } from '../../rules/plan/charge-plan.js';
import { planCharges } from '../../rules/plan/plan.js';
import { Rule } from '../../rules/rule.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { Store } from '../../stores/store.js';

/** Refusals and metrics give this as the name of the rule. */
const NAME = '(ban)';
/** This path is part of the stored format. */
const PATH = ['bans'];

export const EVERYWHERE: NamedLimit = {
  ...createLimit(PATH, 'everywhere', readLimit({ algorithm: 'fixed-window', limit: 'unlimited', per: '1m' })),
  name: NAME,
};

const readKeys = new WeakMap<Store, ReadonlySet<string>>();

/** In an outage, a shared store enforces only the bans that this process has seen, so each new one is read once. */
function readNewBans(engine: Engine, keys: readonly string[]): void {
  const read = readKeys.get(engine.store);
  readKeys.set(engine.store, new Set(keys));
  const unread = keys.filter((key) => !read?.has(key));
  void inBackground(() => mapInSteps(unread, async (key) => engine.check([{ limit: EVERYWHERE, key, cost: 0 }])));
}

/** Makes the rules refuse every request of these callers and addresses for as long as the store has them banned. */
export function enforceBans({ pipeline, engine, identities }: RuleSet, keys: readonly string[]): void {
  if (engine.store.shared) readNewBans(engine, keys);
  if (keys.length === 0) {
    pipeline.plan = planCharges;
    return;
  }
  const banned = new Set<string | undefined>(keys);
  const hasCallers = keys.some((key) => key.startsWith('caller'));
  const rule = new Rule({ name: NAME, limits: {} }, PATH, engine, EVERYWHERE.settings);
  const banOf = (key: string): RulePlan => ({
    kind: 'charge',
    rule,
    charges: [{ limit: EVERYWHERE, key, cost: 1, origin: undefined, rule, chargeOn: undefined }],
  });
  // An API key has not been looked up if no rule of the request needed the caller.
  const findCaller = ({ context, identity }: Match): Eventually<Found> =>
    identity.caller ?? (hasCallers && identity.isUncertain ? identities.lookUpCaller(context, identity) : 'unknown');
  pipeline.plan = (match) =>
    andThen(findCaller(match), (caller) => {
      const ownKeys = [typeof caller === 'object' ? caller.key : undefined, match.identity.address?.key];
      const key = ownKeys.find((own) => banned.has(own));
      return key === undefined ? planCharges(match) : andThen(planCharges(match), (plan) => [banOf(key), ...plan]);
    });
}
