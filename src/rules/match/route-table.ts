import type { Identity } from '../identify/identity.js';
import type { RequestContext } from '../request/context.js';
import { decode, type Segments } from '../request/path.js';
import type { NamedRoute } from '../schema/match.js';
import type { RequestFacts, RouteNames } from './facts.js';
import { MatchIndex } from './match-index.js';
import { Matcher } from './matcher.js';
import { PathPattern } from './path-pattern.js';
import { NO_ROUTES, type Routes } from './routes.js';

interface CompiledRoute {
  readonly name: string;
  readonly matcher: Matcher;
  /** It lists HEAD without GET, so a route that takes HEAD only because it lists GET does not shadow it. */
  readonly isForHead: boolean;
  /** This is the answer for a request that only this route can take. */
  readonly onlyRoute: RouteNames;
}

/** This is a `stripPrefix` such as `/v1/api*`, which may end in the middle of a segment. */
interface PartialPrefix {
  readonly pattern: PathPattern;
  /** These are the position of that segment, and how many of its characters are stripped. */
  readonly index: number;
  readonly length: number;
}

/** Holds the gateway's routes. The first that matches takes a request. */
export class RouteTable implements Routes {
  private readonly index = new MatchIndex<CompiledRoute>();
  private readonly partialPrefixes = new Map<string | undefined, readonly PartialPrefix[]>();
  private readonly forCallers = new Set<string | undefined>();
  private hasMethods = false;
  private hasHosts = false;

  constructor(routes: readonly NamedRoute[]) {
    for (const route of routes) this.add(route);
  }

  add({ name = '', access, stripPrefix = [], ...conditions }: NamedRoute): void {
    const { method, host } = conditions;
    const isForHead = method?.includes('HEAD') === true && !method.includes('GET');
    this.index.add({ name, matcher: new Matcher(conditions), isForHead, onlyRoute: [name] });
    if (access === 'callers') this.forCallers.add(name);
    this.hasMethods ||= method !== undefined;
    this.hasHosts ||= host !== undefined;
    const partial = typeof stripPrefix === 'number' ? [] : stripPrefix.filter((prefix) => prefix.endsWith('*'));
    if (partial.length > 0) this.partialPrefixes.set(name, partial.map(readPartialPrefix));
  }

  route<Native>(context: RequestContext<Native>, identity: Identity): RequestFacts<Native> {
    const unrouted = NO_ROUTES.route(context, identity);
    const routes = this.find(unrouted);
    const aliases =
      this.partialPrefixes.size === 0 ? unrouted.aliases : this.aliasesOf(context.path?.loose ?? [], routes);
    // An alias may lead to a route that the path itself does not.
    return { context, identity, routes: aliases.length === 0 ? routes : this.find({ ...unrouted, aliases }), aliases };
  }

  isForCallers(routes: RouteNames): boolean {
    return routes.some((name) => this.forCallers.has(name));
  }

  /** Returns each route that is the first to match under some reading of the request. */
  private find(facts: RequestFacts): RouteNames {
    const matching = this.index.matching(facts);
    const { method } = facts.context.request;
    const methods = this.hasMethods ? facts.context.methods : undefined;
    const hasOneMethod = methods === undefined || (methods.length === 1 && method !== 'HEAD');
    const hasOneHost = !this.hasHosts || facts.context.hosts.length === 1;
    const [first] = matching;
    if (hasOneMethod && hasOneHost && first?.matcher.surelyRoutes(facts, method)) return first.onlyRoute;

    let unrouted = methods ?? [method];
    const names: (string | undefined)[] = [];
    for (const { name, matcher, isForHead } of matching) {
      const isReached = unrouted.some((one) => matcher.methods?.has(one) !== false);
      // A service that reads another of the request's hosts would serve that one, whichever route the request came by.
      const isForOtherHost = !hasOneHost && !matcher.mayHaveHost(facts.context.hosts[0]);
      if (isReached || isForOtherHost || (isForHead && method === 'HEAD')) names.push(name);
      unrouted = unrouted.filter((one) => !matcher.surelyRoutes(facts, one));
    }
    return unrouted.length === 0 ? names : [...names, undefined];
  }

  findSure(facts: RequestFacts, method: string): string[] {
    const isSure = ({ name, matcher }: CompiledRoute): boolean =>
      facts.routes.includes(name) && matcher.surelyRoutes(facts, method);
    return this.index
      .matching(facts)
      .filter(isSure)
      .map(({ name }) => name);
  }

  /** Under `stripPrefix: /api*`, the upstream gets the same path for `/apilogin` as for `/api/login`, its alias. */
  private aliasesOf(readings: readonly Segments[], routes: RouteNames): Segments[] {
    const aliases: Segments[] = [];
    for (const name of routes) {
      for (const { pattern, index, length } of this.partialPrefixes.get(name) ?? []) {
        for (const segments of readings) {
          const segment = segments[index] ?? '';
          if (segment.length > length && pattern.matches(segments))
            aliases.push(segments.toSpliced(index, 1, segment.slice(0, length), segment.slice(length)));
        }
      }
    }
    return aliases;
  }
}

function readPartialPrefix(prefix: string): PartialPrefix {
  const segments = prefix.split('/').slice(1);
  return {
    pattern: new PathPattern('stripPrefix', `${prefix}/**`),
    index: segments.length - 1,
    length: decode(segments.at(-1) as string).length - '*'.length,
  };
}
