import type { Engine } from '../../limiter/engine.js';
import type { NamedLimit } from '../../limiter/limit.js';
import type { BoundLimit } from '../../stores/store.js';
import type { RuleConfig } from '../schema/rule.js';
import type { KeyReader } from './key-reader.js';
import type { TierLimits } from './tiers.js';

/** A rule with any of these may treat one request differently from the next, hold it, or wait for its response. */
const VARYING_FIELDS = ['skip', 'allow', 'exempt', 'tiers', 'dryRun', 'maxWait', 'chargeOn'] as const;

/** The only limit of a rule that charges every request alike, in this process. Such a rule needs no plan. */
export interface UniformLimit {
  readonly limit: NamedLimit;
  readonly counters: BoundLimit;
  /** Every request has this key, and no client can make one up. */
  readonly key: KeyReader;
  readonly cost: number;
}

export function uniformLimitOf(
  config: RuleConfig,
  ruleKey: KeyReader | undefined,
  [only, second]: TierLimits,
  engine: Engine,
): UniformLimit | undefined {
  // A shared store's fast path gives no receipt, which a refund needs.
  if (only === undefined || second !== undefined || ruleKey === undefined || !engine.inProcess) return undefined;
  const { limit, key = ruleKey, cost = config.cost ?? 1, chargeOn } = only;
  const isUniform =
    typeof cost === 'number' &&
    typeof config.cost !== 'function' &&
    chargeOn === undefined &&
    VARYING_FIELDS.every((field) => config[field] === undefined) &&
    key.parts.every(({ source }) => source === 'ip' || source === 'global');
  // A leaky bucket holds requests, and a quota has headers of its own.
  if (!isUniform || limit.algorithm === 'leaky-bucket' || limit.algorithm === 'quota') return undefined;
  const counters = engine.bind(limit);
  return counters && { limit, counters, key, cost };
}
