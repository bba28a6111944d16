import { glob } from './glob.js';
import type { Segments } from './path.js';
import { PathPattern } from './path-pattern.js';
import type { Conditions, Match } from './schema/match.js';
import type { Visit } from './visit.js';

/** Which requests a rule or a route is for. Every condition must hold, and within one any value may. */
export class Matcher {
  readonly paths: readonly PathPattern[] | undefined;
  private readonly methods: ReadonlySet<string> | undefined;
  private readonly hosts: readonly ((host: string) => boolean)[] | undefined;
  private readonly headers: readonly (readonly [name: string, tests: ((value: string) => boolean)[]])[];
  private readonly exceptions: readonly Matcher[];

  constructor({ path, method, host, header = {}, except = [] }: Match = {}) {
    this.paths = path?.map((text) => new PathPattern('path', text));
    // Servers answer HEAD with their GET handler.
    this.methods = method && new Set(method.includes('GET') ? [...method, 'HEAD'] : method);
    this.hosts = host?.map((pattern) => glob(plainHost(pattern)));
    this.headers = Object.entries(header).map(([name, values]) => [name.toLowerCase(), values.map(glob)]);
    this.exceptions = except.map((conditions: Conditions) => new Matcher(conditions));
  }

  /** Whether it matches under any reading of the path. */
  matches(visit: Visit): boolean {
    if (this.paths === undefined && this.exceptions.length === 0) return this.matchesApartFromPath(visit);
    return visit.paths.some((segments) => this.matchesAt(visit, segments));
  }

  matchesAt(visit: Visit, segments: Segments): boolean {
    return (
      (this.paths?.some((pattern) => pattern.matches(segments)) ?? true) &&
      this.matchesApartFromPath(visit) &&
      !this.exceptions.some((exception) => exception.matchesAt(visit, segments))
    );
  }

  parameter(visit: Visit, name: string): string | undefined {
    for (const segments of visit.paths) {
      for (const pattern of this.paths ?? []) {
        const place = pattern.parameters.get(name);
        if (place !== undefined && pattern.matches(segments)) return segments.at(place);
      }
    }
    return undefined;
  }

  private matchesApartFromPath(visit: Visit): boolean {
    if (this.methods?.has(visit.request.method) === false) return false;
    if (this.hosts?.some((test) => test(plainHost(visit.host))) === false) return false;
    for (const [name, tests] of this.headers) {
      const value = visit.request.header(name);
      if (value === undefined || !tests.some((test) => test(value))) return false;
    }
    return true;
  }
}

/** In lower case, without a port or a final dot. */
function plainHost(host: string): string {
  return host.toLowerCase().replace(/\.?(:\d*)?$/, '');
}
