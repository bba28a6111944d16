// These types describe the admin API's JSON. The dashboard is compiled against this file, so it imports nothing.

export const RANGES = ['2m', '1h', '24h'] as const;
export type TimeRange = (typeof RANGES)[number];

export const OUTCOMES = ['allowed', 'refused', 'shed', 'would-refuse'] as const;
export type TrafficOutcome = (typeof OUTCOMES)[number];

/** A series has one value for each of the overview's `times`. */
export type TimeSeries = (number | null)[];

/** What is called recent has happened in this many seconds, whatever the range. */
export const RECENT_SECONDS = 10;

/** This is a count over the whole range, with its rate per second in each step. */
export interface Rate {
  total: number;
  perSecond: number[];
}

export type OutcomeRates = Record<TrafficOutcome, Rate>;

/**
 * A `limited` request was over a limit or banned. A `denied` one lacked a key or was not allowed in. An `unchecked` one
 * could not be judged, because its body could not be read, or the store or the lookup was unreachable.
 */
export type RefusalKind = 'limited' | 'denied' | 'unchecked';

export function refusalKindOf(reason: string): RefusalKind | 'shed' {
  if (reason === 'overloaded') return 'shed';
  if (reason === 'missing-key' || reason === 'forbidden') return 'denied';
  return ['unidentified', 'unreadable', 'store-unavailable'].includes(reason) ? 'unchecked' : 'limited';
}

/**
 * The upstream has `served` a request with a status below 500, or has `failed` it with one from 500. For an
 * `unanswered` one the gateway has sent 502 or 504, and the client of an `abandoned` one has left before any answer.
 */
export const ROUTE_OUTCOMES = ['served', 'refused', 'shed', 'failed', 'unanswered', 'abandoned'] as const;
export type RouteOutcome = (typeof ROUTE_OUTCOMES)[number];
export type RouteCounts = Record<RouteOutcome, number>;

export interface RuleView {
  name: string;
  dryRun: boolean;
  flow: OutcomeRates;
}

export interface RankedCaller {
  rule: string;
  key: string;
  count: number;
  /** Only the rankings of refusals have these two. The limit is null if the rule refused before asking any. */
  limit?: string | null;
  reason?: string;
}

export interface Ranking {
  /** Each caller made at least `count` requests. */
  callers: RankedCaller[];
  /** No count is too low by more than this. */
  error: number;
}

/** This is one refusal, with its repeats. */
export interface RefusalView {
  /** It came `count` times, first at `since` and last at `at`. */
  at: number;
  since: number;
  count: number;
  key: string;
  /** This known caller was refused under another key, such as its address. */
  caller?: string;
  route: string | null;
  /** This is null for a limiter. */
  status: number | null;
  rule: string | null;
  limit: string | null;
  reason: string;
}

export interface UpstreamView {
  url: string;
  /** A server is `failing` if it answers only 502, 503 or 504. Of a name's several servers, this is the worst. */
  state: 'up' | 'failing' | 'down';
}

export interface RouteView {
  name: string;
  requests: RouteCounts;
  recent: RouteCounts;
  perSecond: number;
  /** This is the mean time until the upstream began its response. */
  latencyMs: number | null;
  upstreams: UpstreamView[];
}

export interface ModelView {
  name: string;
  calls: number;
  inputTokens: number;
  outputTokens: number;
  /** This is in the currency of the policy's prices. It is 0 for a model that has no price. */
  spend: number;
}

export interface InstanceView {
  id: string;
  host: string;
  pid: number;
  processes: number;
  reporting: number;
  startedAt: number;
  loadedAt: number;
  reloadFailed: boolean;
  /** This is its recent rate of requests. */
  perSecond: number;
  /** Whether its traffic is in the overview's figures. */
  isIncluded: boolean;
}

export interface GateView {
  name: string;
  concurrency: TimeSeries;
  inFlight: TimeSeries;
  queued: TimeSeries;
  /** These two series are means, and are null for a step in which no call was admitted. */
  serviceMs: TimeSeries;
  waitMs: TimeSeries;
  /** The gate shed this many calls during the range. */
  shed: number;
}

export interface StoreView {
  name: string;
  shared: boolean;
  degraded: boolean;
  outages: number;
  /** Only a memory store reports its number of keys. */
  keys: number | null;
}

export interface ReloadError {
  /** Every time in this API is in milliseconds since the epoch. */
  at: number;
  message: string;
}

export interface Overview {
  range: TimeRange;
  /** These are the processes of the instance that has answered. The figures begin at `since`. */
  coverage: { host: string; processes: number; reporting: number; since: number };
  /** The first is the instance that has answered, and the others share its store. */
  instances: InstanceView[];
  /** Each time is the end of one step. */
  times: number[];
  /** A request is counted once here, however many rules counted it. */
  requests: OutcomeRates;
  /** These are the refused requests by kind, each with the statuses that they were answered with. */
  refusals: Record<RefusalKind, Rate & { statuses: number[] }>;
  /** These requests were allowed, and then failed or went unanswered. */
  upstreamErrors: Rate;
  /** If there are many rules, only the busiest are included. `ruleNames` lists them all. */
  rules: RuleView[];
  ruleNames: string[];
  callers: { heaviest: Ranking; refused: Ranking; wouldRefuse: Ranking };
  /** The latest comes first. They are not bound to the range. */
  recentRefusals: RefusalView[];
  routes: RouteView[];
  gates: GateView[];
  /** These gates have shed calls recently. */
  overloadedGates: { name: string; shed: number }[];
  models: ModelView[];
  /** If true, so many rules, routes and gates were in use that the figures of the quieter ones are too low. */
  isPartial: boolean;
  stores: StoreView[];
  loadedAt: number;
  reloadError: ReloadError | null;
}

export interface PolicyView {
  /** The policy is described in plain words, with no credentials. */
  text: string;
  loadedAt: number;
  reloadError: ReloadError | null;
}

export const ACTIONS = ['inspect', 'reset', 'ban', 'unban', 'grant'] as const;
export type AdminAction = (typeof ACTIONS)[number];

export interface CallerRequest {
  /** By default, the action applies to every rule. */
  rule?: string | undefined;
  key: string;
  /** A ban needs a duration, such as `15m`. */
  duration?: string | undefined;
  /** A `reset` of one limit leaves the others, and any ban. For `grant`, this names the quota if there are several. */
  limit?: string | undefined;
  amount?: number | undefined;
  /** A second grant to the same key with this id adds nothing. */
  id?: string | undefined;
}

/** A counter is the usage of one key under one limit. */
export interface CounterView {
  rule: string;
  limit: string;
  /** The key is given as it is counted, so a credential appears only as its hash. */
  key: string;
  tier: string | null;
  /** The limit is given in words, such as `60 per minute`. This is null for a limiter. */
  terms: string | null;
  used: number;
  /** This is null if the limit is unlimited. */
  remaining: number | null;
  /** Only a quota has this. It is what has been granted in the current period. */
  granted?: number;
  /** The allowance is fully restored after this time, or never if this is null. */
  resetMs: number | null;
  /** The ban lasts this much longer. It is 0 if there is no ban. */
  bannedMs: number;
  dryRun: boolean;
  /** If true, the shared store was unreachable and the figures are this instance's share of the limit. */
  degraded: boolean;
}

/** Every action is answered with the caller's counters as they are afterwards. */
export interface CallerView {
  /** This is the key that the request was taken to mean, as it is counted. */
  key: string;
  counters: CounterView[];
  /** Whether it is a known caller or an address, so that a ban with no rule holds on every request. */
  canBanEverywhere: boolean;
  /** Such a ban lasts this much longer. It is 0 if there is none. */
  bannedEverywhereMs: number;
  /** These are the caller's latest refusals. */
  refusals: RefusalView[];
  /** After a `ban`, this sentence says where it holds. */
  message?: string;
  /** These sentences say what the answer lacks, where a new ban does not hold, or that the key may be mistyped. */
  warnings: string[];
  /** After a `grant`, this is false if its id had been granted before. */
  granted?: boolean;
}

export interface BanView {
  key: string;
  /** This is null for a ban on every request. */
  rule: string | null;
  /** The ban is on these limits of the rule. */
  limits: string[];
  endsAt: number;
  leftMs: number;
}

export interface BansView {
  /** The ban that ends last comes first. */
  bans: BanView[];
  /** It is false if there are more than are listed, or if the store cannot list them. */
  isComplete: boolean;
}

/** This is what one caller was served on one quota in one period. */
export interface CallerUsageRow {
  /** This is the known caller's name, or else the key as it is counted. */
  caller: string;
  rule: string;
  limit: string;
  /** The period's start and end are in ISO 8601, in UTC. */
  from: string;
  to: string;
  /** This is the latest limit in the period, with all that was granted in it. JSON has `null` for unlimited. */
  allowance: number;
  /** This is everything that was served, overage included. A reset does not lower it. */
  used: number;
  overage: number;
}

export interface UsagePage {
  rows: CallerUsageRow[];
  /** This is the `cursor` of the next page, or `null` after the last. */
  next: string | null;
}

export interface QuotaRanking {
  /** The row with the highest share of its allowance comes first. */
  rows: CallerUsageRow[];
  /** The period has this many rows in all. */
  count: number;
  /** If no rule has a quota, the store is not read. */
  hasQuotas: boolean;
  readAt: number;
}
