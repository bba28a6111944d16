// Adapters add these options to the rules' own. Users' compilers load this file, so it names no framework's types.
import type { ClockOption } from '../base/clock.js';
import type { AdmissionOptions, RateLimitOptions, RuleOptions, Settings } from '../rules/options.js';

/** This tells a `refuse` function why a request was refused. */
export interface Refusal {
  /** The status is 429, 503, 401 or 403. For a body that a rule cannot read, it is 400, 408, 413 or 415. */
  status: number;
  error:
    | 'rate_limit_exceeded'
    | 'quota_exceeded'
    | 'overloaded'
    | 'store_unavailable'
    | 'lookup_unavailable'
    | 'unauthorized'
    | 'forbidden'
    | 'bad_request'
    | 'request_timeout'
    | 'content_too_large'
    | 'unsupported_media_type';
  /** This is the sentence that the standard body would have held. */
  message: string;
  /** The wait is `Infinity` if no wait helps. */
  retryAfterMs: number;
}

export type WaitUntil = (work: Promise<unknown>) => void;

export interface AdapterOptions<Refuse> {
  /** Answers a refused request in your own way. Default: the standard JSON body. */
  refuse?: Refuse;
  /** Keeps a serverless instance alive while slots and refunds go back to the store. Default: the runtime's, if any. */
  waitUntil?: WaitUntil;
}

/** Routes inherit these fields of a rule, which say whom it counts and how. */
export const INHERITED_RULE_FIELDS = ['key', 'onMissingKey', 'exempt', 'onStoreFailure', 'dryRun'] as const;

/** Without this, an incomplete limit would compile as options that need no limit. */
type NoLimit = { [Field in 'limit' | 'per' | 'limits' | 'tiers' | 'policy']?: never };

type Defaults<Request> = NoLimit &
  Omit<Settings, 'gate'> &
  Pick<RuleOptions<Request>, (typeof INHERITED_RULE_FIELDS)[number] | 'skip'> & { clock?: ClockOption };

/** An application gives one rule or a policy for all routes, or only the settings for routes with their own limits. */
export type AppOptions<Request> = RateLimitOptions<Request> | Defaults<Request>;

/** A route gives one rule, or only its priority and caller at the gate. */
export type RouteOptions<Request> =
  Exclude<RateLimitOptions<Request>, { policy: unknown }> | (NoLimit & AdmissionOptions<Request>);
