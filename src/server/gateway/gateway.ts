import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { Pool } from 'undici';
import { follow, NodeRequest, sendRefusal } from '../../adapters/node-http.js';
import { RejectedError } from '../../base/errors.js';
import { andThen, type Eventually } from '../../base/eventually.js';
import { readListen } from '../../base/listen.js';
import { type GatewayConfig, readUpstream } from '../../policy/gateway-schema.js';
import type { Gatekeeper } from '../../rules/gatekeeper.js';
import { MatchIndex } from '../../rules/match-index.js';
import { Matcher } from '../../rules/matcher.js';
import { splitTarget } from '../../rules/path.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { Verdict } from '../../rules/verdict.js';
import type { Place, Visit } from '../../rules/visit.js';
import { errorResponse, refusalFor } from '../../signals/refusal.js';
import type { Edition, Front, OpenFront } from '../front.js';
import { Listener } from '../listener.js';
import type { Log } from '../log.js';
import { Exchange, type Upstream } from './exchange.js';
import { headersForUpstream } from './headers.js';

const NO_ROUTE = errorResponse(404, 'not_found', 'No route matches this request.');
const INTERNAL_ERROR = errorResponse(500, 'internal_error', 'The gateway could not handle this request.');
/** Longer than the 60 s for which load balancers commonly keep a connection, so that they are the ones to close it. */
const KEEP_ALIVE_MS = 75_000;

interface Route {
  readonly matcher: Matcher;
  readonly upstream: Upstream;
  readonly gatekeeper: Gatekeeper | undefined;
}

export const openGateway: OpenFront = (edition, { log }) => new Gateway(edition, log);

/** A reverse proxy that holds each request to the rules first. */
class Gateway implements Front {
  private readonly config: GatewayConfig;
  private rules: RuleSet;
  private readonly log: Log;
  private readonly listener: Listener;
  private readonly upstreams = new Map<string, Upstream>();
  private routes: MatchIndex<Route>;

  constructor(edition: Edition, log: Log) {
    this.config = edition.policy.gateway as GatewayConfig;
    this.rules = edition.rules;
    this.log = log;
    this.routes = this.routesOf(edition);
    const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) =>
      this.handle(request, response, false),
    );
    // A client that asks first is refused before it has sent its body.
    server.on('checkContinue', (request, response) => this.handle(request, response, true));
    this.listener = new Listener(server);
  }

  async listen(): Promise<Record<string, string>> {
    return { gateway: await this.listener.listen(readListen('gateway.listen', this.config.listen)) };
  }

  prepare(edition: Edition): () => void {
    const routes = this.routesOf(edition);
    return () => {
      this.rules = edition.rules;
      this.routes = routes;
    };
  }

  async close(): Promise<void> {
    await this.listener.drain();
    await Promise.all([...this.upstreams.values()].map(({ pool }) => pool.destroy()));
  }

  private routesOf({ policy, rules }: Edition): MatchIndex<Route> {
    return new MatchIndex(
      (policy.gateway as GatewayConfig).routes.map((route, index) => ({
        matcher: new Matcher(route),
        upstream: this.upstreamAt(route.upstream?.[0]?.url as string),
        gatekeeper: route.gate && rules.keep(`route ${index + 1}`, route.gate),
      })),
    );
  }

  private handle(incoming: IncomingMessage, response: ServerResponse, expectsContinue: boolean): void {
    const request = new NodeRequest(incoming, response);
    if (request.peer === undefined) return void response.destroy();
    const visit = this.rules.visit(request);
    try {
      const route = this.routeFor(visit);
      const done: Eventually<void> = andThen(this.rules.judge(visit, route?.gatekeeper), (verdict) =>
        this.answer(visit, route, verdict, response, expectsContinue),
      );
      if (done instanceof Promise) done.catch((error) => this.fail(request, response, error));
    } catch (error) {
      this.fail(request, response, error);
    }
  }

  private answer(
    visit: Visit<IncomingMessage>,
    route: Route | undefined,
    verdict: Verdict,
    response: ServerResponse,
    expectsContinue: boolean,
  ): void {
    const { refusal, headers } = verdict;
    const { request } = visit;
    follow(response, verdict);
    if (refusal !== undefined || route === undefined) {
      sendRefusal(response, refusal ?? NO_ROUTE, headers);
      return;
    }
    if (expectsContinue) response.writeContinue();
    const forwarded = headersForUpstream(request.native.headers, visit, this.rules.addresses.trusts(request));
    new Exchange(route.upstream, response, splitTarget(request.target).rest, forwarded, headers).start();
  }

  private routeFor(visit: Visit): Route | undefined {
    if (!splitTarget(visit.request.target).rest.startsWith('/')) return undefined;
    return this.routes.candidates(visit).find(({ matcher }) => matcher.matchesAt(visit, visit.places[0] as Place));
  }

  private fail(request: NodeRequest, response: ServerResponse, error: unknown): void {
    if (request.gone) return;
    const rejected = error instanceof RejectedError;
    if (!rejected) this.log.warn('internal', 'A request failed', { err: error });
    if (response.headersSent) response.destroy();
    else sendRefusal(response, rejected ? refusalFor(error.reason, error.retryAfterMs) : INTERNAL_ERROR, []);
  }

  private upstreamAt(url: string): Upstream {
    const origin = readUpstream('upstream', url);
    const upstream = this.upstreams.get(origin) ?? {
      pool: new Pool(origin),
      failed: (error) => this.log.warn(origin, 'The upstream failed', { upstream: origin, error: error.message }),
    };
    this.upstreams.set(origin, upstream);
    return upstream;
  }
}
