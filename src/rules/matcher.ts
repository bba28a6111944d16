import { glob } from './glob.js';
import { PathPattern } from './path-pattern.js';
import { hostNameOf, type Place } from './place.js';
import type { Conditions, Match } from './schema/match.js';
import type { Visit } from './visit.js';

/** In a list of names, it stands for every name. */
export const ANY = '*';

export function nameTest(names: readonly string[]): (name: string | undefined) => boolean {
  const all = new Set(names);
  return (name) => name !== undefined && (all.has(name) || all.has(ANY));
}

/** Which requests a rule or a route is for. Every condition must hold, and within one any value may. */
export class Matcher {
  readonly paths: readonly PathPattern[] | undefined;
  /** Names, and patterns with `*`. */
  readonly hosts: readonly string[] | undefined;
  /** Set if it matches only on these routes. */
  readonly routes: readonly string[] | undefined;
  /** It has simple paths and no other condition, so an index that finds it has shown that it matches. */
  readonly isSimple: boolean;
  private readonly hasRoute: ((name: string | undefined) => boolean) | undefined;
  private readonly hasCaller: ((name: string | undefined) => boolean) | undefined;
  private readonly methods: ReadonlySet<string> | undefined;
  private readonly hostTests: readonly ((host: string) => boolean)[] | undefined;
  private readonly headers: readonly (readonly [name: string, tests: ((value: string) => boolean)[]])[];
  private readonly exceptions: readonly Matcher[];
  private readonly needsPlace: boolean;

  constructor({ path, method, host, header = {}, route, caller, except = [] }: Match = {}) {
    this.paths = path?.map((text) => new PathPattern('path', text));
    this.routes = route?.includes(ANY) ? undefined : route;
    this.hasRoute = route && nameTest(route);
    this.hasCaller = caller && nameTest(caller);
    // Servers answer HEAD with their GET handler.
    this.methods = method && new Set(method.includes('GET') ? [...method, 'HEAD'] : method);
    this.hosts = host?.map(hostNameOf);
    this.hostTests = this.hosts?.map(glob);
    this.headers = Object.entries(header).map(([name, values]) => [name.toLowerCase(), values.map(glob)]);
    this.exceptions = except.map((conditions: Conditions) => new Matcher(conditions));
    this.needsPlace = path !== undefined || host !== undefined || route !== undefined || except.length > 0;
    const others = [method, host, route, caller, this.headers[0], except[0]];
    this.isSimple =
      others.every((other) => other === undefined) && (this.paths ?? []).every(({ isSimple }) => isSimple);
  }

  /** Whether it matches under any reading of the host and path. */
  matches(visit: Visit): boolean {
    if (!this.needsPlace) return this.matchesAnywhere(visit);
    return visit.places.some((place) => this.matchesAt(visit, place));
  }

  matchesAt(visit: Visit, place: Place): boolean {
    return (
      (this.paths?.some((pattern) => pattern.matches(place.segments)) ?? true) &&
      (this.hostTests?.some((test) => test(place.hostName)) ?? true) &&
      (this.hasRoute?.(visit.routeAt(place)) ?? true) &&
      this.matchesAnywhere(visit) &&
      !this.exceptions.some((exception) => exception.matchesAt(visit, place))
    );
  }

  parameter(visit: Visit, name: string): string | undefined {
    for (const { segments } of visit.places) {
      for (const pattern of this.paths ?? []) {
        const index = pattern.parameters.get(name);
        if (index !== undefined && pattern.matches(segments)) return segments.at(index);
      }
    }
    return undefined;
  }

  private matchesAnywhere(visit: Visit): boolean {
    if (this.methods?.has(visit.request.method) === false) return false;
    if (this.hasCaller?.(visit.caller?.name) === false) return false;
    for (const [name, tests] of this.headers) {
      const value = visit.request.header(name);
      if (value === undefined || !tests.some((test) => test(value))) return false;
    }
    return true;
  }
}
