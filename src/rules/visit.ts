import { OptionError } from '../base/errors.js';
import type { Address } from './address.js';
import type { KeyPlace } from './api-keys.js';
import type { Caller, Callers } from './callers.js';
import type { AddressReader } from './client-address.js';
import type { Claims } from './jwt.js';
import type { MatchIndex } from './match-index.js';
import type { Matcher } from './matcher.js';
import { readPath, readQuery, splitTarget } from './path.js';
import { Place } from './place.js';
import type { RequestView } from './request.js';
import type { Rule } from './rule.js';

/** What it takes to tell who is calling. */
export interface Directory {
  readonly addresses: AddressReader;
  readonly callers: Callers;
  readonly keyPlaces: readonly KeyPlace[];
  readonly routes: MatchIndex<{ readonly name: string; readonly matcher: Matcher }>;
}

const NO_RULES: readonly Rule[] = [];

/** A request, with the facts about it that rules ask for, each worked out once and only if asked. */
export class Visit<Native = unknown> {
  readonly request: RequestView<Native>;
  /** Set beforehand, where a rule needs them, since verifying takes time. */
  claims: Claims | undefined = undefined;
  /** The rules that apply to it and have a say at the gate, in their order. */
  gateRules = NO_RULES;
  private readonly directory: Directory;
  private knownPlaces: Place[] | undefined = undefined;
  private knownRoutes: (string | undefined)[] | undefined = undefined;
  private knownQuery: URLSearchParams | undefined = undefined;
  private knownAddress: Address | undefined = undefined;
  private knownCaller: Caller | null | undefined = undefined;

  constructor(request: RequestView<Native>, directory: Directory) {
    this.request = request;
    this.directory = directory;
  }

  /** Every reading, with the one that a proxy should take first. */
  get places(): readonly Place[] {
    if (this.knownPlaces === undefined) {
      const { host, request } = this;
      const paths = readPath(request.target);
      this.knownPlaces = paths.map((segments) => new Place(host, segments));
      // A host in the target overrides the Host header, but most frameworks read the header all the same.
      const named = request.header('host') ?? host;
      if (named !== host) this.knownPlaces.push(...paths.map((segments) => new Place(named, segments)));
    }
    return this.knownPlaces;
  }

  /** The name of the first route that matches under one reading, which is empty if that route has none. */
  routeAt(place: Place): string | undefined {
    if (this.knownRoutes === undefined) {
      // A route's own `except` may ask too, and must not start this again.
      this.knownRoutes = [];
      const routes = this.directory.routes.candidates(this);
      this.knownRoutes = this.places.map((one) => routes.find(({ matcher }) => matcher.matchesAt(this, one))?.name);
    }
    return this.knownRoutes[this.places.indexOf(place)];
  }

  get query(): URLSearchParams {
    this.knownQuery ??= readQuery(this.request.target);
    return this.knownQuery;
  }

  get host(): string {
    return splitTarget(this.request.target).host ?? this.request.header('host') ?? '';
  }

  get address(): Address | undefined {
    this.knownAddress ??= this.directory.addresses.read(this.request);
    return this.knownAddress;
  }

  /** The key for counting by address. */
  get addressKey(): string {
    const { address } = this;
    if (address !== undefined) return address.key;
    throw new OptionError(
      'This request has no client address to count by: set trustedProxies to say which header holds it, ' +
        "as in { hops: 1 } or { header: 'CF-Connecting-IP' }, or set key",
    );
  }

  get bearerToken(): string | undefined {
    const header = this.request.header('authorization');
    return header === undefined ? undefined : /^bearer +(\S+)$/i.exec(header)?.[1];
  }

  get caller(): Caller | undefined {
    const { callers, keyPlaces } = this.directory;
    if (this.knownCaller === undefined && callers.byName.size > 0) {
      for (const read of keyPlaces) this.knownCaller ??= callers.withKey(read(this));
      this.knownCaller ??= callers.withCertificate(this.request) ?? null;
    }
    return this.knownCaller ?? undefined;
  }

  get isPreflight(): boolean {
    const { request } = this;
    return (
      request.method === 'OPTIONS' &&
      request.header('origin') !== undefined &&
      request.header('access-control-request-method') !== undefined
    );
  }

  /** A verified claim that is text or a number. Dots reach into objects, unless a claim has that very name. */
  claim(name: string): string | undefined {
    const value =
      this.claims?.[name] ??
      name.split('.').reduce<unknown>((outer, part) => (outer as Claims | undefined)?.[part], this.claims);
    return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
  }
}
