import type { Clock } from '../base/clock.js';
import { readFunction } from '../base/options.js';
import type { Engine } from '../limiter/engine.js';
import { DEFAULT_NAME } from '../limiter/limit-set.js';
import type { ThresholdReached } from '../limiter/quotas/thresholds.js';
import { readHeaderStyles } from '../signals/response-headers.js';
import { CompiledPolicy } from './compile.js';
import { Gates } from './enforce/gates.js';
import { Reporter, type RuleEvents, type ThresholdEvent } from './events.js';
import { FastPath } from './fast-path.js';
import { DEFAULT_API_KEY_SOURCES, readApiKeySource } from './identify/api-keys.js';
import type { Callers } from './identify/callers.js';
import { AddressReader } from './identify/client-address.js';
import { TokenVerifier } from './identify/jwt.js';
import { cacheFor } from './identify/lookup/cache.js';
import { CallerLookup } from './identify/lookup/lookup.js';
import { IdentityResolver } from './identify/resolver.js';
import { NO_ROUTES, type Routes } from './match/routes.js';
import { type GateChooser, type OwnEndpoint, Pipeline } from './pipeline.js';
import { Responder } from './respond/responder.js';
import { namesIn, type Rule } from './rule.js';
import type { PolicyConfig } from './schema/policy.js';

/** Delivers webhooks in the background while a rule set is in force. */
export interface WebhookSender {
  /** How many attempts have ended in each way. The counts go on through reloads. */
  readonly attempts: Readonly<Record<'delivered' | 'failed', number>>;
  start(): void;
  stop(): Promise<void>;
}

/** Builds the parts of a file's `usage` section. Only `loadPolicy` gives one, so other apps do not load their code. */
export type OpenUsage = (
  rules: RuleSet,
  warn: (message: string) => void,
) => { endpoint: OwnEndpoint | undefined; webhooks: WebhookSender | undefined };

export interface RuleSetOptions {
  /** Default: the store's own time. */
  readonly clock?: Clock | undefined;
  readonly warn: (message: string) => void;
  /** On a reload, the new rules take over this one's store, listeners, waiting requests and unchanged gates. */
  readonly previous?: RuleSet | undefined;
  /** Default: a reader for the policy's `trustedProxies`. */
  readonly addresses?: AddressReader;
}

/** A policy in force. It builds the stages of the pipeline, and holds what they share. */
export class RuleSet {
  readonly pipeline: Pipeline;
  readonly rules: readonly Rule[];
  readonly engine: Engine;
  readonly reporter: Reporter;
  readonly identities: IdentityResolver;
  readonly addresses: AddressReader;
  readonly callers: Callers;
  readonly lookup: CallerLookup | undefined;
  readonly routes: Routes;
  readonly gates: Gates;
  /** Whoever puts the rules in force starts these. */
  readonly webhooks: WebhookSender | undefined;
  readonly tokens: TokenVerifier | undefined;

  constructor(
    policy: PolicyConfig,
    options: RuleSetOptions,
    compiled: CompiledPolicy = compileAtOnce(policy, options),
  ) {
    const { clock, warn, previous, addresses } = options;
    const { apiKeyFrom = DEFAULT_API_KEY_SOURCES, routeTable = NO_ROUTES, callerLookup } = policy;
    const { engine } = compiled;
    this.engine = engine;
    this.reporter = previous?.reporter ?? new Reporter();
    this.rules = compiled.rules;
    this.addresses = addresses ?? new AddressReader(policy, warn);
    this.callers = compiled.callers;
    this.lookup =
      callerLookup &&
      new CallerLookup(
        callerLookup,
        compiled.planNames,
        previous?.lookup?.cache ?? cacheFor(callerLookup, engine),
        engine.clock,
        warn,
      );
    this.tokens = policy.jwt && new TokenVerifier(policy.jwt, engine.clock, warn, previous?.tokens);
    this.identities = new IdentityResolver({
      addresses: this.addresses,
      callers: this.callers,
      apiKeys: apiKeyFrom.map((source) => readApiKeySource('apiKeyFrom', source)),
      lookup: this.lookup,
      tokens: this.tokens,
    });
    this.routes = routeTable;
    this.gates = new Gates(clock, previous?.gates);
    const styles = readHeaderStyles('headers', policy.headers ?? 'x-ratelimit');
    const usage = (policy.usage as OpenUsage | undefined)?.(this, warn);
    this.webhooks = usage?.webhooks;
    const responder = new Responder(engine, styles, policy.cors?.origins ?? []);
    this.pipeline = new Pipeline({
      identities: this.identities,
      routes: this.routes,
      matcher: compiled.matcher,
      engine,
      gateFor: this.addPolicyGate(policy),
      responder,
      fastPath: policy.gate === undefined ? new FastPath(engine, responder, this.reporter) : undefined,
      reporter: this.reporter,
      endpoint: usage?.endpoint,
    });
  }

  on<Name extends keyof RuleEvents>(name: Name, listener: (event: RuleEvents[Name]) => void): () => void {
    if (name !== 'threshold') return this.reporter.events.on(name, listener);
    const tell = readFunction('listener', listener) as (event: ThresholdEvent) => void;
    return this.engine.quotas.thresholds.on('reached', (reached) => tell(this.describeThreshold(reached)));
  }

  describeThreshold({ key, limit, threshold, used, allowance }: ThresholdReached): ThresholdEvent {
    return { caller: this.callers.nameOf(key), ...namesIn(limit.scope), threshold, used, allowance };
  }

  /** Turns away the requests that are being held. */
  close(): void {
    this.engine.waiting.close();
    this.gates.close();
  }

  /** A gate that is written beside one rule's fields is only for the requests that the rule applies to. */
  private addPolicyGate(policy: PolicyConfig): GateChooser {
    const gate = policy.gate && this.gates.add(DEFAULT_NAME, policy.gate);
    if (policy.rules.every((rule) => rule.gate === undefined)) return () => gate;
    return (plan) => (plan.some(({ kind }) => kind !== 'skipped') ? gate : undefined);
  }
}

function compileAtOnce(policy: PolicyConfig, { clock, previous }: RuleSetOptions): CompiledPolicy {
  const compiled = new CompiledPolicy(policy, clock, previous?.engine);
  for (const _step of compiled.compile());
  return compiled;
}
