import type { Gate, GateOptions, Priority } from '../backpressure/gate/index.js';
import type { ClockOption } from '../base/clock.js';
import type { Duration } from '../base/duration.js';
import type { Eventually } from '../base/eventually.js';
import type { LimitOptions } from '../limiter/limit-options.js';
import type { HeaderStyle } from '../signals/response-headers.js';
import type { FailureMode, Store } from '../stores/store.js';

type OneOrMany<Value> = Value | readonly Value[];
type FromRequest<Request, Value> = (request: Request) => Eventually<Value>;

export type KeySource =
  'ip' | 'global' | 'caller' | 'certificate' | `${'header' | 'query' | 'param' | 'cookie' | 'body' | 'jwt'}:${string}`;

export interface ConditionOptions {
  /** A path looks like `/users/:id/**`. */
  path?: OneOrMany<string>;
  /** GET covers HEAD. */
  method?: OneOrMany<string>;
  /** A host looks like `*.example.com`. */
  host?: OneOrMany<string>;
  /** These are values by header name, in which `*` stands for any text. */
  header?: Record<string, OneOrMany<string>>;
  /** These are values by query parameter. */
  query?: Record<string, OneOrMany<string | number | boolean>>;
  /** These are values by field of a JSON body or a form. Dots reach into objects, as in `user.role`. */
  body?: Record<string, OneOrMany<string | number | boolean>>;
  /** These are names from `callers`, or `*` for any. */
  caller?: OneOrMany<string>;
}

/** A rule sets these for all its limits, and a single limit sets them for itself. */
interface CountingOptions {
  /** Requests are counted by this, or by the combination of a list. Default `ip`. */
  key?: OneOrMany<KeySource>;
  /** Each request costs this much. Default 1. */
  cost?: number;
  /**
   * Only these statuses, such as `401` or `'4xx'`, are charged. The cost is reserved up front, and refunded otherwise.
   */
  chargeOn?: OneOrMany<number | string>;
}

export type RuleLimits = Record<string, LimitOptions & CountingOptions>;

/** These say how a gate treats a request. The first matching rule that sets one decides it. */
export interface AdmissionOptions<Request> {
  /** A higher priority is served first under overload. Default: the caller's entry in `callers`, or else `normal`. */
  priority?: Priority | FromRequest<Request, Priority | null | undefined>;
  /**
   * Callers take turns at the gate. Default: each of `callers`, and everyone else as one. `ip` tells those apart too.
   */
  caller?: 'ip' | `jwt:${string}` | FromRequest<Request, string | number | null | undefined>;
}

interface Scope<Request> extends AdmissionOptions<Request> {
  /** A name is required in a policy, and with a shared store. */
  name?: string;
  /** The rule applies to these requests. Default: all. In the paths of `except`, case and a final slash count. */
  match?: ConditionOptions & { except?: OneOrMany<string | ConditionOptions> };
  /**
   * Only these addresses, ranges and callers may pass; `*` is any known caller. Others get 401 or 403. Default: anyone.
   */
  allow?: OneOrMany<string>;
  /** The rule ignores a request for which this returns true. */
  skip?: FromRequest<Request, boolean>;
}

interface RuleFields<Request> extends Scope<Request>, Omit<CountingOptions, 'key' | 'cost'> {
  /** Requests are counted by this. Default `ip`. A function returns nothing for a missing key. */
  key?: CountingOptions['key'] | FromRequest<Request, string | number | null | undefined>;
  /** Each request costs this much. Default 1. A function may return a cost per limit name. */
  cost?: number | FromRequest<Request, number | Record<string, number>>;
  /** A request with no key is counted by address at the default tier (the default), gets 401, or is skipped. */
  onMissingKey?: 'address' | 'deny' | 'skip';
  /** The rule ignores these addresses, ranges and callers. */
  exempt?: OneOrMany<string> | { addresses?: OneOrMany<string>; callers?: OneOrMany<string> };
  /** The rule counts and reports, but never refuses. */
  dryRun?: boolean;
  /**
   * The response with which the rule refuses. A body that is not text is sent as JSON. Placeholders such as
   * `{retryAfter}` and `{caller}` are filled in.
   */
  refusal?: { status?: number; body?: string | object; headers?: Record<string, string | number> };
  /** While the store is unreachable, `local` (the default) enforces this instance's share, and `deny` answers 503. */
  onStoreFailure?: FailureMode;
  /** A request over its limit waits for up to this long before it is refused. */
  maxWait?: Duration;
}

interface Tiers<Request> {
  tiers: Record<string, RuleLimits>;
  defaultTier: string;
  /** The tier comes from this claim or function. Default: the caller's entry in `callers`. */
  tier?: `jwt:${string}` | FromRequest<Request, string | null | undefined>;
}

/** A rule says which requests it counts and by what, and has one inline limit, or `limits`, or `tiers`. */
export type RuleOptions<Request> = RuleFields<Request> &
  (LimitOptions | { limits: RuleLimits | FromRequest<Request, RuleLimits> } | Tiers<Request>);

export interface AddressOptions {
  /**
   * Forwarding headers are trusted from these: ranges, `'private'`, a count of hops, or one header. Default: nobody.
   */
  trustedProxies?: OneOrMany<string> | { hops?: number; header?: string; from?: OneOrMany<string> };
  /** IPv6 addresses that share this many bits are one client. Default 56. */
  ipv6Prefix?: number;
  /**
   * These are the ranges in which your network's own translators embed IPv4 clients. The standard ranges need no entry.
   */
  nat64Prefixes?: OneOrMany<string>;
}

export interface CallerOptions {
  /** The caller sends one of these as `X-API-Key`, or as a bearer key. */
  apiKeys?: OneOrMany<string>;
  /** These are the SHA-256 hashes of keys, in hexadecimal, so that the policy need not hold the keys. */
  apiKeyHashes?: OneOrMany<string>;
  /** These are names in verified client certificates: a URI, a DNS name, an e-mail address or the common name. */
  certificates?: OneOrMany<string>;
  tier?: string;
  /** The caller has this priority at a gate, unless a rule says otherwise. Default `normal`. */
  priority?: Priority;
  /** These replace the limits of the same names, where those are keyed by `caller`. */
  limits?: Record<string, LimitOptions & Omit<CountingOptions, 'key'>>;
  /** This caller's quotas start a cycle on this date. */
  anchor?: string;
}

/** What a lookup returns for a key. A field that is `null` counts as not set. */
export interface CallerRecord {
  name: string | number | bigint;
  tier?: string | null | undefined;
  priority?: Priority | null | undefined;
  limits?: CallerOptions['limits'] | null;
  anchor?: string | Date | null | undefined;
}

/** It is given the SHA-256 of an API key, in hexadecimal. It returns nothing for a key that is unknown or revoked. */
export type FindCaller = (sha256: string) => PromiseLike<FoundRecord> | FoundRecord;
type FoundRecord = CallerRecord | readonly CallerRecord[] | null | undefined;

export interface CallerLookupOptions {
  find: FindCaller;
  /** A change or a revocation holds within this time. Default `30s`. */
  cache?: Duration;
  /** How long known callers go on as last seen while `find` fails. Default `24h`. */
  staleIfError?: Duration;
  /** The most calls of `find` at once for keys that have not been seen, and as many for known ones. Default 20. */
  concurrency?: number;
}

type GateOption = Omit<GateOptions, 'clock' | 'random'> | Gate;

export interface Settings extends AddressOptions {
  /** Usage is kept here. Default: a `memoryStore()` of its own. */
  store?: Store;
  /**
   * A gate caps the requests in flight, and sheds the excess with 503. Give options, or a gate to share. Default: none.
   */
  gate?: GateOption;
  /** Responses get the rate-limit headers of these styles. Default `x-ratelimit`. */
  headers?: OneOrMany<HeaderStyle> | 'none';
  /** Pages from these origins, or from any with `*`, may read a refusal. */
  cors?: { origins: OneOrMany<string> };
  /** The bearer tokens that `jwt:` keys come from are verified by one of `secret`, `publicKey` and `jwksUrl`. */
  jwt?: {
    secret?: string;
    publicKey?: string;
    jwksUrl?: string;
    issuer?: OneOrMany<string>;
    audience?: OneOrMany<string>;
    algorithms?: OneOrMany<string>;
    /** The issuer's clock may be this far from ours, for `nbf` and `exp`. Default `30s`. */
    clockTolerance?: Duration;
  };
  /** API keys are read from these places. Default `['header:X-API-Key', 'bearer']`. */
  apiKeyFrom?: OneOrMany<'bearer' | `${'header' | 'query'}:${string}`>;
  callers?: Record<string, CallerOptions>;
  /** Finds the callers whose keys are not in `callers`, as in your own database. */
  callerLookup?: FindCaller | CallerLookupOptions;
}

/** A policy holds all rules and their settings. */
export interface Policy<Request = unknown> extends Settings {
  /** A rule with `priority`, `caller` or `allow` needs no limit. */
  rules: readonly ((RuleOptions<Request> | Scope<Request>) & { name: string })[];
}

/** The options are one rule's fields with the settings beside them, a gate with no limit, or a whole policy. */
export type RateLimitOptions<Request> = { clock?: ClockOption } & (
  | (RuleOptions<Request> & Settings)
  | (Scope<Request> & Settings & { gate: GateOption })
  | (AdmissionOptions<Request> & { policy: Policy<Request>; gate?: GateOption; store?: never })
);
