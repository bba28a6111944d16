import { OptionError } from '../../base/errors.js';
import { RecentMap } from '../../base/recent-map.js';
import { readAnchor } from '../../limiter/calendar.js';
import type { Engine } from '../../limiter/engine.js';
import { createLimit, type NamedLimit } from '../../limiter/limit.js';
import { readLimit } from '../../limiter/limit-options.js';
import { provisional } from '../../limiter/unsettled.js';
import { isLongLimit } from '../../stores/store.js';
import type { Caller, CallerPlan } from '../identify/callers.js';
import { namesCaller } from '../keys/parts.js';
import type { Matcher } from '../match/matcher.js';
import { mapping } from '../schema/fields.js';
import { type LimitConfig, type LimitsConfig, limitOptionsOf, limits as limitsSchema } from '../schema/limit.js';
import { isUsageCost } from '../schema/named-costs.js';
import { limitsIn, type RuleConfig, textsIn } from '../schema/rule.js';
import { KeyReader } from './key-reader.js';

/** One limit of a rule, with whatever it sets in place of the rule's. */
export interface RuleLimit {
  readonly limit: NamedLimit;
  /** The same limit for known callers, whose counters lie outside the key cap. */
  readonly callerLimit: NamedLimit;
  readonly key: KeyReader | undefined;
  readonly cost: LimitConfig['cost'];
  readonly chargeOn: readonly string[] | undefined;
}

/** The limits that one request is held to by one rule. */
export type TierLimits = readonly RuleLimit[];

/** A year and the month before it. */
const KEPT_PERIODS = 13;
const MAX_COMPUTED = 10_000;
const computedLimits = mapping({ limits: limitsSchema });

interface CompiledTier {
  readonly limits: LimitsConfig;
  readonly compiled: TierLimits;
  /** An entry is made when a caller with limits or an anchor of its own first calls. */
  readonly byCaller: WeakMap<CallerPlan, TierLimits>;
}

/** The limits of each of a rule's tiers. Limits of the same name share their counters across tiers. */
export class RuleTiers {
  private readonly engine: Engine;
  private readonly onFailure: RuleConfig['onStoreFailure'];
  private readonly chargeOn: RuleConfig['chargeOn'];
  private readonly cost: RuleConfig['cost'];
  private readonly path: readonly string[];
  private readonly matcher: Matcher;
  private readonly ruleKey: readonly string[];
  private readonly countsCallers: boolean;
  private readonly tiers = new Map<string | undefined, CompiledTier>();
  private readonly defaultTier: CompiledTier;
  /** Functions mostly return the same few sets of limits, often as new objects, so these are cached by their JSON. */
  private readonly byJson = new Map<string, TierLimits>();
  /** Many callers have the same limits and the same anchor, and these are compiled once for them all. */
  private readonly callersByJson = new RecentMap<string, TierLimits>(MAX_COMPUTED);

  constructor(path: readonly string[], ruleName: string, config: RuleConfig, matcher: Matcher, engine: Engine) {
    this.engine = engine;
    this.onFailure = config.onStoreFailure;
    this.chargeOn = config.chargeOn;
    this.cost = config.cost;
    this.path = path;
    this.matcher = matcher;
    this.ruleKey = textsIn(config.key);
    this.countsCallers = limitsIn(config).some(({ key }) => namesCaller(key));
    const { tiers = {}, limits = { [ruleName]: limitOptionsOf(config) }, defaultTier } = config;
    for (const [name, group] of Object.entries(tiers)) this.tiers.set(name, this.createTier(group));
    this.defaultTier = this.tiers.get(defaultTier) ?? this.createTier(typeof limits === 'function' ? {} : limits);
  }

  /** A tier that this rule lacks means the rule's default tier. */
  of(tierName: string | undefined, caller: CallerPlan | undefined): TierLimits {
    const tier = (tierName !== undefined && this.tiers.get(tierName)) || this.defaultTier;
    if (!this.countsCallers || (caller?.limits === undefined && caller?.anchor === undefined)) return tier.compiled;
    let limits = tier.byCaller.get(caller);
    if (limits === undefined) {
      const config = this.limitsOf(caller, tier);
      const json = JSON.stringify(config);
      limits = this.callersByJson.get(json) ?? this.create(config);
      this.callersByJson.set(json, limits);
      tier.byCaller.set(caller, limits);
    }
    return limits;
  }

  /** The limits of every tier that a caller may have been counted on, and all that a function has returned so far. */
  all(caller: Caller | undefined): [tier: string | undefined, limits: TierLimits][] {
    const tiers = this.tiers.size > 0 ? [...this.tiers.keys()] : [undefined];
    return [
      ...tiers.map((tier): [string | undefined, TierLimits] => [tier, this.of(tier, caller)]),
      ...[...this.byJson.values()].map((limits): [undefined, TierLimits] => [undefined, limits]),
    ];
  }

  /** Compiles what a `limits` function has returned. */
  computed(limits: unknown): TierLimits {
    const json = JSON.stringify(limits);
    if (!this.byJson.has(json)) {
      if (this.byJson.size === MAX_COMPUTED) this.byJson.clear();
      const compiled = this.create(computedLimits.parse({ limits }).limits);
      // Whether to read the body is decided before the function is called.
      if (compiled.some(({ key }) => key?.needsBody))
        throw new OptionError("limits returned a body: key: make that the rule's own key");
      this.byJson.set(json, compiled);
    }
    return this.byJson.get(json) as TierLimits;
  }

  /** A caller's own limits and anchor change only what is counted by caller: the rest is shared with others. */
  private limitsOf({ limits: own = {}, anchor }: CallerPlan, tier: CompiledTier): LimitsConfig {
    const limits = { ...tier.limits };
    for (const [name, limit] of Object.entries(own)) {
      const replaced = [tier, ...this.tiers.values()].find((any) => Object.hasOwn(any.limits, name))?.limits[name];
      if (replaced === undefined || !this.isByCaller(replaced)) continue;
      limits[name] = { cost: replaced.cost, chargeOn: replaced.chargeOn, ...limit, key: replaced.key };
    }
    for (const [name, limit] of Object.entries(limits)) {
      if (anchor === undefined || limit.algorithm !== 'quota' || !this.isByCaller(limit)) continue;
      const day = new Date(readAnchor('anchor', anchor, String(limit.timeZone ?? 'UTC')));
      limits[name] = { ...limit, anchor: day.toISOString().slice(0, 10) };
    }
    return limits;
  }

  private isByCaller({ key }: LimitConfig): boolean {
    return namesCaller(key ?? this.ruleKey);
  }

  private createTier(limits: LimitsConfig): CompiledTier {
    return { limits, compiled: this.create(limits), byCaller: new WeakMap() };
  }

  private create(limits: LimitsConfig): TierLimits {
    return Object.entries(limits).map(([name, config]) => {
      const settings = readLimit(limitOptionsOf(config));
      const recorded = settings.algorithm === 'quota' ? { ...settings, keep: settings.keep ?? KEPT_PERIODS } : settings;
      const { onFailure } = this;
      const adopt = (limit: NamedLimit): NamedLimit => {
        this.engine.register(limit);
        // Open reservations must not start a ban, or make a caller think that its budget is spent.
        const reserves = isUsageCost(config.cost ?? this.cost) && (isLongLimit(limit) || limit.ban > 0);
        return reserves || (config.chargeOn ?? this.chargeOn) !== undefined ? provisional(limit) : limit;
      };
      return {
        limit: adopt(createLimit(this.path, name, settings, { onFailure })),
        callerLimit: adopt(createLimit([...this.path, 'callers'], name, recorded, { onFailure, capped: false })),
        key: config.key && new KeyReader(config.key, this.matcher),
        cost: config.cost,
        chargeOn: config.chargeOn,
      };
    });
  }
}
