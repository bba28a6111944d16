import type { GatewayConfig, RouteConfig } from '../../policy/gateway-schema.js';
import { DEFAULT_GATE, type RouteSettings, routeSettings } from '../../policy/gateway-settings.js';
import type { Gatekeeper } from '../../rules/gatekeeper.js';
import { MatchIndex } from '../../rules/match-index.js';
import { Matcher } from '../../rules/matcher.js';
import { splitTarget } from '../../rules/path.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { Place, Visit } from '../../rules/visit.js';
import type { Edition } from '../front.js';
import type { Log } from '../log.js';
import { Balancer } from './balancer.js';
import { CostHeaders } from './cost.js';
import { Rewrite } from './rewrite.js';
import type { Upstream } from './upstream.js';
import type { Upstreams } from './upstreams.js';

export interface Route {
  readonly settings: RouteSettings;
  readonly matcher: Matcher;
  readonly rewrite: Rewrite | undefined;
  readonly balancer: Balancer;
  /** Missing where the policy's gate serves. */
  readonly gatekeeper: Gatekeeper | undefined;
  readonly hasDefaultGate: boolean;
  readonly costHeaders: CostHeaders | undefined;
}

/** Where a request is to go. */
export interface Destination {
  readonly route?: Route;
  readonly access: RouteConfig['access'];
  /** With its query. Missing if it cannot be rewritten safely. */
  readonly path?: string;
  /** What was taken off the path. */
  readonly stripped?: string;
}

const NOWHERE: Destination = { access: 'open' };

/** One edition's routes, and what else a request needs of that edition. */
export class Routes {
  readonly rules: RuleSet;
  readonly scheme: string;
  /** Whose pages may read a refusal. */
  readonly origins: readonly string[];
  readonly upstreams = new Set<Upstream>();
  private readonly index: MatchIndex<Route>;

  constructor({ policy, rules }: Edition, upstreams: Upstreams, log: Log) {
    const gateway = policy.gateway as GatewayConfig;
    this.rules = rules;
    this.scheme = gateway.tls === undefined ? 'http' : 'https';
    this.origins = policy.cors?.origins ?? [];
    const routes = routeSettings(gateway).map((settings): Route => {
      const { config, name, targets, costHeader } = settings;
      const gate = config.gate ?? (policy.gate === undefined ? DEFAULT_GATE : undefined);
      const members = targets.map(({ origin, weight }) => ({ upstream: upstreams.at(origin, settings), weight }));
      for (const { upstream } of members) this.upstreams.add(upstream);
      return {
        settings,
        matcher: new Matcher(config),
        rewrite: config.stripPrefix || config.addPrefix ? new Rewrite(config) : undefined,
        balancer: new Balancer(members, settings.leaveOutMs),
        gatekeeper: gate === undefined || config.access === 'closed' ? undefined : rules.keep(name, gate),
        hasDefaultGate: gate === DEFAULT_GATE,
        costHeaders: costHeader === undefined ? undefined : new CostHeaders(costHeader, log),
      };
    });
    this.index = new MatchIndex(routes);
  }

  find(visit: Visit): Destination {
    const { rest } = splitTarget(visit.request.target);
    if (!rest.startsWith('/')) return NOWHERE;
    const { places } = visit;
    const resolved = places[0] as Place;
    const candidates = this.index.candidates(visit);
    const route = firstAt(candidates, visit, resolved);
    if (route === undefined) return NOWHERE;
    let { access } = route.settings.config;
    // The upstream may take another reading of the path, so `/closed/../open` must be no way in.
    for (let index = 1; index < places.length && access !== 'closed'; index++) {
      const other = firstAt(candidates, visit, places[index] as Place)?.settings.config.access;
      if (other === 'closed' || other === 'callers') access = other;
    }
    if (route.rewrite === undefined) return { route, access, path: rest, stripped: '' };
    return { route, access, ...route.rewrite.apply(rest, resolved.segments) };
  }
}

function firstAt(routes: readonly Route[], visit: Visit, place: Place): Route | undefined {
  for (const route of routes) if (route.matcher.matchesAt(visit, place)) return route;
  return undefined;
}
