import { BANNED } from '../algorithms/counter.js';
import type { Engine } from '../limiter/engine.js';
import type { Caller } from '../rules/identify/callers.js';
import { callerNameIn } from '../rules/keys/encoding.js';
import type { Rule } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';

/** The operator's text may be a valid API key, and must not be taken for a name while that cannot be checked. */
export class LookupUnavailable extends Error {
  constructor() {
    super('callerLookup cannot be reached, so the key cannot be checked. Try again, or give a name as caller:NAME.');
  }
}

export interface LookedUpCaller {
  readonly caller: Caller;
  /** It is true if only the name is known. A lookup goes by key, and this process has not seen that caller's. */
  readonly isPlanUnknown: boolean;
}

/** Reads `caller:NAME`, and a caller's key as it is shown. A name may hold a `|`, but not before another key's source. */
export function statedNameIn(text: string): string | undefined {
  if (/^caller:./s.test(text)) return /\|(?:\w+[:#]|global$)/.test(text) ? undefined : text.slice('caller:'.length);
  try {
    return callerNameIn(text) || undefined;
  } catch {
    // The text is not validly percent-encoded, so it is no key.
    return undefined;
  }
}

/**
 * Finds the caller that an operator's text names, or whose API key it is, where the policy does not list that caller.
 * Text that the lookup does not know may be a revoked key, and a name is stored and logged unhashed. So the text is
 * taken for a name only if it is written as `caller:NAME`, or if that caller has been seen.
 */
export async function findLookedUp(text: string, rule: Rule, rules: RuleSet): Promise<LookedUpCaller | undefined> {
  const { lookup, callers, addresses, engine } = rules;
  const stated = statedNameIn(text);
  const name = stated ?? text;
  if (lookup === undefined || !rule.needsCaller || callers.byName.has(name) || callers.withKey(text)) return undefined;
  const found = lookup.cache.named(name) ?? (stated === undefined ? await lookup.find(text) : 'unknown');
  if (typeof found === 'object') return { caller: found, isPlanUnknown: false };
  const caller = callers.withName(name, undefined);
  if (stated !== undefined || (await isInStore(caller, rule, engine))) return { caller, isPlanUnknown: true };
  if (found === 'unavailable' && addresses.parse(text) === undefined) throw new LookupUnavailable();
  return undefined;
}

/** Says whether the caller has usage, a grant or a ban under this rule. */
async function isInStore({ key }: Caller, { tiers }: Rule, engine: Engine): Promise<boolean> {
  const limits = (tiers?.all(undefined) ?? []).flatMap(([, tier]) => tier.map(({ callerLimit }) => callerLimit));
  const answers = await Promise.all(limits.map((limit) => engine.check([{ limit, key: key as string, cost: 0 }])));
  return answers.flat().some(({ inUse, granted = 0, status }) => inUse + granted > 0 || status === BANNED);
}
