// This is the part of building a rule set whose time grows with the size of the policy.
import type { Clock } from '../base/clock.js';
import { DEFAULT_MAX_WAITING, Engine } from '../limiter/engine.js';
import { unnamedPath } from '../limiter/namespace.js';
import { TableStore } from '../stores/memory/table-store.js';
import { Callers } from './identify/callers.js';
import { RuleMatcher } from './match/match.js';
import { PreflightBucket } from './plan/preflight.js';
import { RULE_OWNER, Rule } from './rule.js';
import type { PolicyConfig } from './schema/policy.js';
import { PlanNames } from './schema/references.js';
import type { CallerSettings } from './schema/settings.js';

/** A policy's rules and callers, in the forms that the pipeline reads. It is empty until `compile` has run. */
export class CompiledPolicy {
  readonly engine: Engine;
  readonly rules: Rule[] = [];
  readonly matcher: RuleMatcher;
  readonly callers: Callers = new Callers();
  /** It is filled only for a policy that looks callers up. */
  readonly planNames: PlanNames = new PlanNames();
  private readonly policy: PolicyConfig;

  constructor(policy: PolicyConfig, clock: Clock | undefined, engine: Engine | undefined) {
    this.policy = policy;
    this.engine = engine ?? new Engine(policy.store ?? new TableStore({}), clock, DEFAULT_MAX_WAITING);
    this.matcher = new RuleMatcher(policy.callerLookup !== undefined);
  }

  /** Yields after each rule and each caller, so that a server can answer requests in between. */
  *compile(): Generator<void> {
    const { engine } = this;
    const { rules, callers = {}, callerLookup } = this.policy;
    const preflights = new PreflightBucket();
    for (const config of rules) {
      const path = config.name === undefined ? unnamedPath(engine.store) : [RULE_OWNER, config.name];
      const rule = new Rule(config, path, engine, preflights.settings);
      this.rules.push(rule);
      this.matcher.add(rule);
      preflights.coverRule(config);
      if (callerLookup !== undefined) this.planNames.addFrom(config);
      yield;
    }
    for (const name of Object.keys(callers)) {
      const settings = callers[name] as CallerSettings;
      this.callers.add(name, settings);
      preflights.coverCaller(settings);
      yield;
    }
  }
}
