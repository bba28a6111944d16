// A CORS preflight carries no credentials, so nothing shows whose limits it falls under, and a browser that is refused
// one never sends the request. Preflights therefore have a limit of their own, which is as wide as any caller's.
import { createLimit, type NamedLimit } from '../../limiter/limit.js';
import { type LimitSettings, readLimit } from '../../limiter/limit-options.js';
import { limitOptionsOf } from '../schema/limit.js';
import { isNamedCost } from '../schema/named-costs.js';
import { limitsIn, type RuleConfig } from '../schema/rule.js';
import type { CallerSettings } from '../schema/settings.js';

export const PREFLIGHT_KEY_PREFIX = 'preflight:';

/** Many callers may share an address, and some have no limit at all. */
const LEAST = 1000;

/** How many requests a limit admits. */
interface Throughput {
  readonly perSecond: number;
  readonly atOnce: number;
}

/** Sizes a token bucket that admits a preflight for each request that any tier or caller in the policy may send. */
export class PreflightBucket {
  /** These are final once the whole policy has been covered. */
  readonly settings: { -readonly [Field in keyof LimitSettings]: LimitSettings[Field] } = readLimit({
    limit: LEAST,
    per: '1s',
  });

  coverRule(rule: RuleConfig): void {
    for (const throughput of tightestOfEachTier(rule)) this.cover(throughput);
  }

  coverCaller({ limits = {} }: CallerSettings): void {
    for (const own of Object.values(limits)) this.cover(throughputOf(own));
  }

  private cover(throughput: Throughput | undefined): void {
    const { settings } = this;
    settings.limit = Math.max(settings.limit, throughput?.perSecond ?? 0);
    settings.burst = Math.max(settings.burst, throughput?.atOnce ?? 0);
  }
}

/** Returns `undefined` for a rule that matches only OPTIONS, whose own limits are meant for preflights. */
export function createPreflightLimit(
  { match, onStoreFailure }: RuleConfig,
  path: readonly string[],
  settings: LimitSettings,
): NamedLimit | undefined {
  if (match?.method?.every((method) => method === 'OPTIONS')) return undefined;
  return createLimit([...path, 'preflights'], 'preflight', settings, { onFailure: onStoreFailure });
}

/** A caller is held to all the limits of its tier, so it is enough to cover one of them. */
function tightestOfEachTier(rule: RuleConfig): Throughput[] {
  const byTier = new Map<string, Throughput>();
  for (const { path, limit } of limitsIn(rule)) {
    const tier = path.slice(0, -1).join('.');
    const throughput = throughputOf({ cost: rule.cost, ...limit });
    if (throughput && throughput.atOnce < (byTier.get(tier)?.atOnce ?? Infinity)) byTier.set(tier, throughput);
  }
  return [...byTier.values()];
}

/** Returns `undefined` if the limit does not bound the number of requests. */
function throughputOf(config: Record<string, unknown>): Throughput | undefined {
  if (isNamedCost(config.cost)) return undefined;
  const cost = typeof config.cost === 'number' ? config.cost : 1;
  if (typeof config.limit !== 'number' || config.algorithm === 'concurrent' || cost === 0) return undefined;
  const { limit, per, burst, queue } = readLimit(limitOptionsOf(config));
  // A fixed window admits twice its limit across a boundary.
  return { perSecond: Math.ceil((1000 * limit) / per / cost), atOnce: Math.ceil((2 * burst + queue) / cost) };
}
