import { type Clock, systemClock } from '../../base/clock.js';
import { RejectedError } from '../../base/errors.js';
import { andThen, type Eventually } from '../../base/eventually.js';
import { mapInSteps } from '../../base/in-steps.js';
import type { Collector } from '../../metrics/collector.js';
import type { GatewayConfig } from '../../policy/gateway-schema.js';
import type { Match } from '../../rules/match/match.js';
import type { Verdict } from '../../rules/respond/verdict.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { type HttpRefusal, refusalFor } from '../../signals/refusal.js';
import type { Listener, LoadedPolicy, OpenListener, ServerContext } from '../listener.js';
import type { Log } from '../log.js';
import { AccessEntry, AccessLog } from './access-log.js';
import type { Downstream } from './downstream/downstream.js';
import { HttpListener } from './downstream/http-listener.js';
import { Exchange } from './exchange.js';
import { headersForUpstream } from './headers.js';
import { AbandonedCalls } from './llm/abandoned-calls.js';
import type { PacingContext } from './pacing/allowance.js';
import { createPacingContext } from './pacing/stream-pacing.js';
import { PathMasker } from './path-masker.js';
import { INTERNAL_ERROR, ROUTE_CLOSED, TOO_LARGE } from './refusals.js';
import { type Destination, objectionTo, refusalBeforeRules } from './route-finder.js';
import { RouteEntry, RouteMetrics } from './route-metrics.js';
import { GatewayRoutes, type Route, routeBuilder } from './routes.js';
import { AccountQueues } from './upstream/accounts/account-queue.js';
import { UpstreamRegistry } from './upstream/registry.js';

export const openGateway: OpenListener = (loaded, context) => new Gateway(loaded, context);

interface Logging {
  readonly log: AccessLog;
  readonly pathMasker: PathMasker;
}

/** A reverse proxy that holds each request to the rules first. */
class Gateway implements Listener {
  private readonly log: Log;
  private readonly clock: Clock;
  private readonly upstreams: UpstreamRegistry;
  private readonly accountQueues = new AccountQueues();
  private readonly abandonedCalls: AbandonedCalls;
  private readonly pacing: PacingContext;
  private readonly listener: HttpListener;
  private readonly writeAccessLog: ServerContext['writeAccessLog'];
  private routes: GatewayRoutes;
  /** It is missing unless the access log is on. */
  private logging: Logging | undefined;
  private metrics: RouteMetrics | undefined = undefined;

  constructor(loaded: LoadedPolicy, { log, clock = systemClock, writeAccessLog }: ServerContext) {
    this.log = log;
    this.clock = clock;
    this.writeAccessLog = writeAccessLog;
    this.logging = this.loggingFor(loaded);
    this.pacing = createPacingContext(loaded.rules);
    this.abandonedCalls = new AbandonedCalls(clock);
    this.upstreams = new UpstreamRegistry(clock, log);
    const build = routeBuilder(loaded, this.upstreams, this.accountQueues, log);
    this.routes = new GatewayRoutes(loaded, positionsOfRoutes(loaded).map(build));
    this.upstreams.keepOnly(this.routes.upstreams);
    this.listener = new HttpListener(configOf(loaded), clock, log, (client) => this.handle(client));
  }

  async listen(): Promise<Record<string, string>> {
    return { gateway: await this.listener.listen() };
  }

  async prepare(loaded: LoadedPolicy): Promise<() => void> {
    const switchListener = this.listener.prepare(configOf(loaded));
    const logging = this.loggingFor(loaded);
    const build = routeBuilder(loaded, this.upstreams, this.accountQueues, this.log);
    const routes = new GatewayRoutes(loaded, await mapInSteps(positionsOfRoutes(loaded), build));
    return () => {
      switchListener();
      this.routes = routes;
      this.metrics?.watch(routes);
      this.logging = logging;
      this.upstreams.keepOnly(routes.upstreams);
    };
  }

  countIn(collector: Collector): void {
    this.metrics = new RouteMetrics(collector, this.clock, this.routes);
  }

  async close(): Promise<void> {
    this.accountQueues.close();
    await this.listener.close();
    this.abandonedCalls.close();
    this.upstreams.keepOnly(new Set());
    await this.logging?.log.flush();
  }

  /** A log whose destination stays the same is kept, with the lines that it has gathered. */
  private loggingFor(loaded: LoadedPolicy): Logging | undefined {
    const destination = configOf(loaded).accessLog;
    if (destination === undefined) return undefined;
    const current = this.logging?.log;
    const log =
      current?.destination === destination ? current : new AccessLog(destination, this.writeAccessLog, this.clock);
    return { log, pathMasker: new PathMasker(loaded) };
  }

  private handle(client: Downstream): void {
    const { routes, logging } = this;
    const exchange = new Exchange(client, routes.origins, this.clock, this.pacing, this.abandonedCalls);
    if (logging !== undefined) exchange.accessEntry = new AccessEntry(logging.log, logging.pathMasker, client);
    if (this.metrics !== undefined) exchange.routeEntry = new RouteEntry(this.metrics);
    try {
      const pending = andThen(routes.rules.pipeline.inspect(client), (match) => judge(routes, match, exchange));
      if (pending instanceof Promise) pending.catch((error) => this.fail(exchange, error));
    } catch (error) {
      this.fail(exchange, error);
    }
  }

  private fail(exchange: Exchange, error: unknown): void {
    const isRejection = error instanceof RejectedError;
    exchange.takeVerdict();
    if (exchange.client.gone) return;
    if (!isRejection) this.log.warn('internal', 'A request failed', { err: error });
    exchange.refuse(isRejection ? refusalFor(error.reason, error.retryAfterMs) : INTERNAL_ERROR);
  }
}

function configOf({ policy }: LoadedPolicy): GatewayConfig {
  return policy.gateway as GatewayConfig;
}

function positionsOfRoutes(loaded: LoadedPolicy): number[] {
  return [...configOf(loaded).routes.keys()];
}

/** Refuses the request or forwards it. */
function judge(routes: GatewayRoutes, match: Match<Downstream>, exchange: Exchange): Eventually<void> {
  const { client } = exchange;
  const destination = routes.finder.find(match);
  exchange.accessEntry?.matched(match, destination.route?.settings.name, routes.rules.addresses.trusts(client));
  exchange.routeEntry?.matched(match, destination.route);
  const { route } = destination;
  const refusal = refusalBeforeRules(match, destination, client.hasOneHost);
  // A closed route is the policy's decision, which a replay makes afresh.
  if (refusal !== undefined && refusal !== ROUTE_CLOSED) exchange.accessEntry?.uncounted();
  if (refusal !== undefined && refusal !== TOO_LARGE) return exchange.takeVerdict().refuse(refusal);
  exchange.llm = route?.llm;
  if (refusal !== undefined) return exchange.takeVerdict().rejectBody(refusal);
  const objection = objectionTo(match, destination);
  if (route?.llm === undefined || objection !== undefined)
    return enforce(routes, match, destination, objection, exchange);
  return andThen(route.llm.openCall(match, destination.path as string), (unreadable) =>
    enforce(routes, match, destination, unreadable, exchange),
  );
}

/** Holds the request to the rules, and forwards it unless they refuse it or there is an `objection`. */
function enforce(
  routes: GatewayRoutes,
  match: Match<Downstream>,
  destination: Destination<Route>,
  objection: HttpRefusal | undefined,
  exchange: Exchange,
): Eventually<void> {
  const { client } = exchange;
  const { pipeline } = routes.rules;
  const judged =
    pipeline.answerItself(match) ??
    (objection ? pipeline.count(match) : decide(routes.rules, match, destination.route as Route));
  return andThen(judged, (verdict) => {
    exchange.takeVerdict(verdict);
    if (verdict.refusal !== undefined) exchange.refuse(verdict.refusal);
    else if (objection === undefined) forward(routes, match, destination as Required<Destination<Route>>, exchange);
    else if (client.target === '*' && client.method === 'OPTIONS') exchange.answerOptions();
    else exchange.refuse(objection);
  });
}

function decide(rules: RuleSet, match: Match<Downstream>, { llm, gate }: Route): Eventually<Verdict> {
  return llm === undefined ? rules.pipeline.decide(match, () => gate) : llm.decide(match, rules, gate);
}

function forward(
  { rules, scheme }: GatewayRoutes,
  match: Match<Downstream>,
  { route, path, stripped }: Required<Destination<Route>>,
  exchange: Exchange,
): void {
  exchange.accessEntry?.forwarding();
  exchange.routeEntry?.forwarding();
  const headers = headersForUpstream(match, rules.addresses.trusts(match.context.request), scheme, stripped);
  if (route.settings.config.preserveHost) headers.push('host', match.context.host);
  const { apiKeyFilter, llm } = route;
  const shown = apiKeyFilter?.removeFromHeaders(headers) ?? headers;
  const target = apiKeyFilter?.removeFromQuery(path) ?? path;
  exchange.forward(route, target, llm?.headersForUpstream(shown) ?? shown, match.identity);
}
