import { readDuration } from '../base/duration.js';
import type { Engine } from '../limiter/engine.js';
import { type NamedLimit, scopeOf, unescapeName } from '../limiter/limit.js';
import type { LimitSettings } from '../limiter/limit-options.js';
import { DEFAULT_NAME } from '../limiter/limit-set.js';
import { parseRanges } from './identify/address.js';
import type { Caller } from './identify/callers.js';
import { namesCaller } from './keys/parts.js';
import { type ClientMatcher, clientMatcher } from './match/client-matcher.js';
import { Matcher } from './match/matcher.js';
import { KeyReader } from './plan/key-reader.js';
import { createPreflightLimit } from './plan/preflight.js';
import { RuleTiers } from './plan/tiers.js';
import { type UniformLimit, uniformLimitOf } from './plan/uniform-limit.js';
import { RefusalTemplate } from './respond/refusal-template.js';
import { hasNoLimit, limitsIn, needsBody, type RuleConfig } from './schema/rule.js';

/** The scopes of all named rules start with this. */
export const RULE_OWNER = 'rule';

const COMPUTABLE_FIELDS = ['key', 'cost', 'tier', 'limits'] as const;
export type ComputableField = (typeof COMPUTABLE_FIELDS)[number];

/** A rule's options, compiled once into the forms that the stages of the pipeline read. */
export class Rule {
  readonly name: string;
  /** The scopes of its limits start with this. */
  readonly scope: string;
  readonly config: RuleConfig;
  readonly matcher: Matcher;
  readonly isDryRun: boolean;
  /** It is 0 if the rule holds no request. */
  readonly maxWait: number;
  /** It is missing if a function gives the key. */
  readonly key: KeyReader | undefined;
  /** It is missing if the rule has no limit. */
  readonly tiers: RuleTiers | undefined;
  /** The fields that the user has given as functions of the request. */
  readonly computedFields: readonly ComputableField[];
  /** It is missing if the rule refuses in the standard way. */
  readonly refusal: RefusalTemplate | undefined;
  readonly exempts: ClientMatcher | undefined;
  readonly allows: ClientMatcher | undefined;
  /** Whether `allow` names callers, so that an API key could let a stranger in. */
  readonly allowsCallers: boolean;
  /** Whether it can treat a known caller differently from anyone else. */
  readonly needsCaller: boolean;
  readonly needsClaims: boolean;
  readonly needsBody: boolean;
  /** Whether it gives its requests a priority or a caller at a gate. */
  readonly setsAdmissionClass: boolean;
  private readonly engine: Engine;
  /** It is `null` until it is first asked for, since binding a limit makes its table in the store. */
  private knownUniformLimit: UniformLimit | undefined | null = null;
  private readonly path: readonly string[];
  private readonly preflights: LimitSettings;
  private knownPreflightLimit: NamedLimit | undefined = undefined;

  /** `path` is the namespace of its counters. */
  constructor(config: RuleConfig, path: readonly string[], engine: Engine, preflights: LimitSettings) {
    const { key = ['ip'], exempt, allow, maxWait = 0, dryRun = false, priority, caller } = config;
    this.name = config.name ?? DEFAULT_NAME;
    this.scope = scopeOf(path);
    this.config = config;
    this.matcher = new Matcher(config.match);
    this.isDryRun = dryRun;
    this.maxWait = readDuration('maxWait', maxWait);
    this.key = typeof key === 'function' ? undefined : new KeyReader(key, this.matcher);
    this.tiers = hasNoLimit(config) ? undefined : new RuleTiers(path, this.name, config, this.matcher, engine);
    this.engine = engine;
    this.path = path;
    this.preflights = preflights;
    this.computedFields = COMPUTABLE_FIELDS.filter((field) => typeof config[field] === 'function');
    this.refusal = config.refusal && new RefusalTemplate(this.name, config.refusal);
    this.exempts = exempt && clientMatcher(exempt);
    this.allows = allow && clientMatcher(allow);
    this.allowsCallers = listsCallers(allow);
    this.needsCaller = this.matcher.namesCallers || needsCaller(config);
    this.needsClaims = needsClaims(config);
    this.needsBody = needsBody(config);
    this.setsAdmissionClass = (priority ?? caller) !== undefined && (!dryRun || config.gate !== undefined);
  }

  /** It is missing if the rule counts preflights as it does other requests. */
  get preflightLimit(): NamedLimit | undefined {
    // Its size depends on the rules that come after this one, so it is made on first use.
    this.knownPreflightLimit ??= createPreflightLimit(this.config, this.path, this.preflights);
    return this.knownPreflightLimit;
  }

  get uniformLimit(): UniformLimit | undefined {
    if (this.knownUniformLimit === null) {
      const limits = this.needsCaller ? undefined : this.tiers?.of(undefined, undefined);
      this.knownUniformLimit =
        limits && !this.needsBody ? uniformLimitOf(this.config, this.key, limits, this.engine) : undefined;
    }
    return this.knownUniformLimit;
  }

  /** Returns the quotas that are counted for this caller alone. */
  quotasOf(caller: Caller): NamedLimit[] {
    const limits = this.tiers?.of(caller.tier, caller) ?? [];
    return limits.flatMap(({ callerLimit, key = this.key }) =>
      key?.isByCaller && callerLimit.algorithm === 'quota' ? callerLimit : [],
    );
  }
}

function listsCallers(clients: readonly string[] | undefined): boolean {
  return clients?.some((entry) => parseRanges(entry) === undefined) ?? false;
}

function needsCaller(config: RuleConfig): boolean {
  const { allow, exempt, limits, tiers, tier, gate, caller } = config;
  const takesCallersTier = tiers !== undefined && tier === undefined;
  if (takesCallersTier || typeof limits === 'function' || (gate ?? caller) !== undefined) return true;
  return listsCallers(allow) || listsCallers(exempt) || limitsIn(config).some(({ key }) => namesCaller(key));
}

function needsClaims(config: RuleConfig): boolean {
  // A `limits` function may return a limit that counts by a claim.
  if (typeof config.limits === 'function') return true;
  const sources = [config.tier, config.caller, ...limitsIn(config).flatMap(({ key }) => key)];
  return sources.some((source) => typeof source === 'string' && source.startsWith('jwt:'));
}

/** Returns the names that a limit's scope holds. A rule with no name of its own has the default one. */
export function namesIn(scope: string): { rule: string; limit: string } {
  const [owner, rule = '', ...rest] = scope.split('/').map(unescapeName);
  return { rule: owner === RULE_OWNER ? rule : DEFAULT_NAME, limit: rest.at(-1) ?? '' };
}
