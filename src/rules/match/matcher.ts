import { readHostPattern } from '../request/host.js';
import type { Conditions, MatchConfig } from '../schema/match.js';
import { type IndexKey, possiblePaths, type RequestFacts } from './facts.js';
import { FieldCondition } from './field-condition.js';
import { anyGlob, type TextTest } from './glob.js';
import { PathPattern } from './path-pattern.js';

/** In a list of names, it stands for every name. */
export const ANY = '*';

type NameTest = (name: string | undefined) => boolean;

export function nameTest(names: readonly string[]): NameTest {
  const all = new Set(names);
  return (name) => name !== undefined && (all.has(name) || all.has(ANY));
}

/**
 * Tests requests for a rule or a route. Every condition must hold, and within one any value may. A request can
 * often be read in several ways, so a restriction asks `mayMatch`, and a grant asks `surelyMatches`.
 */
export class Matcher {
  readonly paths: readonly PathPattern[] | undefined;
  readonly methods: ReadonlySet<string> | undefined;
  /** It has simple paths and no other condition, so an index that finds it has shown that it may match. */
  readonly isSimple: boolean;
  /** This is true if it has a condition on the caller, even among its exceptions. */
  readonly namesCallers: boolean;
  private readonly config: MatchConfig;
  /** These are names, and patterns with `*`. */
  private readonly hosts: readonly string[] | undefined;
  private readonly hasRoute: NameTest | undefined;
  private readonly hasCaller: NameTest | undefined;
  private readonly hasHost: TextTest | undefined;
  private readonly headers: readonly (readonly [name: string, test: TextTest])[];
  private readonly fields: readonly FieldCondition[];
  private readonly exceptions: readonly Matcher[];
  /** It has `/**`, which also covers a path that cannot be read. */
  private readonly hasEveryPath: boolean;

  constructor(config: MatchConfig = {}) {
    const { path, method, host, header = {}, query = {}, body = {}, route, caller, except = [] } = config;
    this.config = config;
    this.paths = path?.map((text) => new PathPattern('path', text));
    this.hasEveryPath = path?.some((text) => /^\/+\*\*\/*$/.test(text)) ?? true;
    this.hasRoute = route && nameTest(route);
    this.hasCaller = caller && nameTest(caller);
    // Servers answer HEAD with their GET handler.
    this.methods = method && new Set(method.includes('GET') ? [...method, 'HEAD'] : method);
    this.hosts = host?.map((text) => readHostPattern('host', text));
    this.hasHost = this.hosts && anyGlob(this.hosts);
    this.headers = Object.entries(header).map(([name, values]) => [name.toLowerCase(), anyGlob(values)]);
    this.fields = [
      ...Object.entries(query).map(([name, values]) => new FieldCondition('query', name, values)),
      ...Object.entries(body).map(([name, values]) => new FieldCondition('body', name, values)),
    ];
    this.exceptions = except.map((conditions: Conditions) => new Matcher(conditions));
    this.namesCallers = caller !== undefined || this.exceptions.some(({ namesCallers }) => namesCallers);
    const others = [method, host, route, caller, this.headers[0], this.fields[0], except[0]];
    this.isSimple =
      others.every((other) => other === undefined) && (this.paths ?? []).every(({ isSimple }) => isSimple);
  }

  /** A condition on the body is left out, since rules are first matched before the body is read. */
  indexKeys(): IndexKey[] {
    const { route, caller, header = {} } = this.config;
    const keys: IndexKey[] = [];
    if (route) keys.push({ attribute: 'route', patterns: route, read: ({ routes }) => routes });
    if (caller) keys.push({ attribute: 'caller', patterns: caller, read: possibleCallers });
    if (this.hosts) keys.push({ attribute: 'host', patterns: this.hosts, read: possibleHosts });
    for (const [written, patterns] of Object.entries(header)) {
      const name = written.toLowerCase();
      keys.push({
        attribute: `header:${name}`,
        patterns,
        read: ({ context }) => valuesIn(context.request.header(name)),
      });
    }
    return [...keys, ...this.fields.flatMap((field) => field.indexKey() ?? [])];
  }

  /** Says whether some server might take the request for one that matches. */
  mayMatch(facts: RequestFacts): boolean {
    const { methods, hasRoute } = this;
    const { context } = facts;
    return (
      this.mayMatchPath(facts) &&
      (methods === undefined ||
        methods.has(context.request.method) ||
        context.methods.some((one) => methods.has(one))) &&
      (this.hasHost === undefined || context.hosts.some((name) => this.mayHaveHost(name))) &&
      (hasRoute === undefined || facts.routes.some(hasRoute)) &&
      (this.hasCaller?.(facts.identity.caller?.name) !== false || facts.identity.isUncertain) &&
      this.headers.every(([name, test]) => valuesIn(context.request.header(name)).some(test)) &&
      this.fields.every((field) => field.mayHold(context)) &&
      !this.exceptions.some((exception) => exception.surelyMatches(facts))
    );
  }

  /** Says whether every server would take the request for one that matches. */
  surelyMatches(facts: RequestFacts): boolean {
    const { methods, hasHost } = this;
    return (
      (methods === undefined || facts.context.methods.every((one) => methods.has(one))) &&
      (hasHost === undefined || facts.context.hosts.every((name) => wholeValuePasses(name, hasHost))) &&
      this.surelyMatchesRest(facts)
    );
  }

  /** Is `surelyMatches` for a route, which is chosen for one method at a time, and by the host that was addressed. */
  surelyRoutes(facts: RequestFacts, method: string): boolean {
    const { hasHost } = this;
    return (
      this.methods?.has(method) !== false &&
      (hasHost === undefined || wholeValuePasses(facts.context.hosts[0], hasHost)) &&
      this.surelyMatchesRest(facts)
    );
  }

  /** A malformed host, which is `undefined`, may be taken for any. */
  mayHaveHost(name: string | undefined): boolean {
    return name === undefined || (this.hasHost?.(name) ?? true);
  }

  /** Returns the values of a path parameter under the readings that match, or `undefined` if it may have any value. */
  parameterValues(facts: RequestFacts, name: string): string[] | undefined {
    const readings = possiblePaths(facts);
    if (readings === undefined) return undefined;
    const values: string[] = [];
    for (const segments of readings) {
      const pattern = this.paths?.find((one) => one.parameters.has(name) && one.matches(segments));
      const value = pattern && segments.at(pattern.parameters.get(name) as number);
      if (value && !values.includes(value)) values.push(value);
    }
    return values;
  }

  private mayMatchPath(facts: RequestFacts): boolean {
    if (this.hasEveryPath) return true;
    const paths = this.paths as readonly PathPattern[];
    return possiblePaths(facts)?.some((segments) => paths.some((pattern) => pattern.matches(segments))) ?? true;
  }

  private surelyMatchesPath(facts: RequestFacts): boolean {
    if (this.hasEveryPath) return true;
    const paths = this.paths as readonly PathPattern[];
    return (
      facts.context.path?.exact.every((segments) => paths.some((pattern) => pattern.matchesExactly(segments))) ?? false
    );
  }

  private surelyMatchesRest(facts: RequestFacts): boolean {
    return (
      this.surelyMatchesPath(facts) &&
      (this.hasRoute === undefined || facts.routes.every(this.hasRoute)) &&
      this.hasCaller?.(facts.identity.caller?.name) !== false &&
      this.headers.every(([name, test]) => wholeValuePasses(facts.context.request.header(name), test)) &&
      this.fields.every((field) => field.surelyHolds(facts.context)) &&
      !this.exceptions.some((exception) => exception.mayMatch(facts))
    );
  }
}

function wholeValuePasses(value: string | undefined, test: TextTest): boolean {
  return value !== undefined && test(value);
}

/** A repeated header comes joined by commas, and a server may read any one of its values. */
function valuesIn(header: string | undefined): string[] {
  if (header === undefined) return [];
  return header.includes(',') ? [header, ...header.split(',').map((one) => one.trim())] : [header];
}

function possibleCallers({ identity }: RequestFacts): (string | undefined)[] | undefined {
  return identity.isUncertain ? undefined : [identity.caller?.name];
}

function possibleHosts({ context: { hosts } }: RequestFacts): readonly (string | undefined)[] | undefined {
  return hosts.includes(undefined) ? undefined : hosts;
}
