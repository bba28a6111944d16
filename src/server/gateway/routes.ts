import type { PromiseGate } from '../../backpressure/gate/index.js';
import { DEFAULT_NAME } from '../../limiter/limit-set.js';
import type { GatewayConfig } from '../../policy/gateway-schema.js';
import { defaultGate, settingsOfRoute } from '../../policy/gateway-settings.js';
import { DEFAULT_API_KEY_SOURCES } from '../../rules/identify/api-keys.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { LoadedPolicy } from '../listener.js';
import type { Log } from '../log.js';
import { ApiKeyFilter } from './api-key-filter.js';
import { CostHeaders } from './cost.js';
import { LlmRoute } from './llm/route.js';
import { RouteFinder, type Routing, routingOf } from './route-finder.js';
import type { AccountQueues } from './upstream/accounts/account-queue.js';
import { RouteAccounts } from './upstream/accounts/route-accounts.js';
import { Balancer } from './upstream/balancer.js';
import type { UpstreamRegistry } from './upstream/registry.js';
import type { Upstream } from './upstream/upstream.js';

export interface Route extends Routing {
  readonly balancer: Balancer;
  /** It is missing unless the upstreams are accounts. */
  readonly accounts: RouteAccounts | undefined;
  /** This is the route's own gate, or else the policy's. A closed route may have none. */
  readonly gate: PromiseGate | undefined;
  readonly costHeaders: CostHeaders | undefined;
  /** It is missing if the upstream may see the caller's key. */
  readonly apiKeyFilter: ApiKeyFilter | undefined;
  /** It is missing unless the route has an `api`. */
  readonly llm: LlmRoute | undefined;
}

/** Returns a function that builds the route at a position in the policy's list. */
export function routeBuilder(
  { policy, rules }: LoadedPolicy,
  upstreams: UpstreamRegistry,
  queues: AccountQueues,
  log: Log,
): (index: number) => Route {
  const gateway = policy.gateway as GatewayConfig;
  const apiKeyFilter = new ApiKeyFilter(policy.apiKeyFrom ?? DEFAULT_API_KEY_SOURCES);
  const policyGate = rules.gates.byName.get(DEFAULT_NAME);
  return (index) => {
    const settings = settingsOfRoute(gateway, index);
    const { config, name, targets, costHeader } = settings;
    const gateConfig = config.gate ?? (policy.gate === undefined ? defaultGate(gateway) : undefined);
    const gate = gateConfig && config.access !== 'closed' ? rules.gates.add(name, gateConfig) : policyGate;
    const members = targets.map((target) => ({ target, upstream: upstreams.at(target.origin, settings) }));
    const balancer = new Balancer(members, settings.leaveOutMs);
    const { service, rewrite } = routingOf(settings);
    return {
      settings,
      service,
      rewrite,
      balancer,
      accounts: settings.hasAccounts ? new RouteAccounts(settings, balancer, rules.engine, queues, log) : undefined,
      gate,
      costHeaders: costHeader === undefined ? undefined : new CostHeaders(costHeader, log),
      apiKeyFilter: settings.hidesApiKey ? apiKeyFilter : undefined,
      llm: config.api && new LlmRoute(config.api, settings.maxBody, policy),
    };
  };
}

/** The routes of one loaded policy, and what else a request needs of that policy. */
export class GatewayRoutes {
  readonly rules: RuleSet;
  readonly scheme: string;
  /** Pages from these origins may read a refusal. */
  readonly origins: readonly string[];
  readonly upstreams: ReadonlySet<Upstream>;
  readonly all: readonly Route[];
  readonly finder: RouteFinder<Route>;

  constructor({ policy, rules }: LoadedPolicy, all: readonly Route[]) {
    this.rules = rules;
    this.scheme = policy.gateway?.tls === undefined ? 'http' : 'https';
    this.origins = policy.cors?.origins ?? [];
    this.upstreams = new Set(all.flatMap(({ balancer }) => balancer.members.map(({ upstream }) => upstream)));
    this.all = all;
    this.finder = new RouteFinder(all, rules.routes);
  }
}
