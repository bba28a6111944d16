import type { AlgorithmName } from '../algorithms/model.js';
import { type Duration, readPositiveDuration } from '../base/duration.js';
import { invalid, OptionError } from '../base/errors.js';
import { isRecord, readChoice, readCount, readPositive } from '../base/options.js';
import { suggest } from '../base/suggest.js';
import { PERIOD_MS, type Period, readAnchor, readTimeZone } from './calendar.js';

interface CommonOptions {
  /**
   * The units allowed per period, which may be fractional. 0 denies everything, and `'unlimited'` counts but never
   * denies.
   */
  limit: number | 'unlimited';
  /**
   * How long a key is banned once it exhausts the limit. With a list such as `['1m', '10m', '1h']`, each further ban
   * takes the next length, until the key has gone a day, or the last length if that is more, with none. Default: no ban.
   */
  ban?: Duration | readonly Duration[];
}

export interface TokenBucketOptions extends CommonOptions {
  /** The bucket starts full and refills continuously. This is the default algorithm. */
  algorithm?: 'token-bucket';
  per: Duration;
  /** The bucket's size. Default `limit`. */
  burst?: number;
}

export interface WindowOptions extends CommonOptions {
  /** Only `sliding-log` promises at most `limit` in any `per`. */
  algorithm: 'sliding-log' | 'sliding-counter' | 'fixed-window';
  per: Duration;
}

export interface LeakyBucketOptions extends CommonOptions {
  /** Calls start `per` / `limit` apart. */
  algorithm: 'leaky-bucket';
  per: Duration;
  /** How many more calls are admitted, each with a `delayMs` to wait out first. Default 0. */
  queue?: number;
}

export interface QuotaOptions extends CommonOptions {
  /** A quota counts in calendar periods. */
  algorithm: 'quota';
  /** Weeks start on Monday. */
  per: Period;
  /** The IANA name of the calendar's time zone. Default UTC. */
  timeZone?: string;
  /** A date on which a billing cycle starts, such as `'2027-01-31'`. */
  anchor?: string | Date;
  /** How many more units may pass beyond `limit`, each marked as overage. Default 0. */
  overage?: number | 'unlimited';
  /** The shares of the allowance, such as `'80%'`, at which a `threshold` event fires. */
  warnAt?: `${number}%` | readonly `${number}%`[];
  /** How many past periods of usage are kept for listing. Default: 13 for a policy's known callers, and else no record. */
  keep?: number;
}

export interface ConcurrentOptions extends CommonOptions {
  /** The limit is a number of slots per key, which `reserve` and `wrap` hold. */
  algorithm: 'concurrent';
  /** How soon the slot of a holder that died comes back. Default 30 s. */
  ttl?: Duration;
  /** How long a slot is renewed for. Default 1 h. */
  maxHold?: Duration;
}

export type LimitOptions = TokenBucketOptions | WindowOptions | LeakyBucketOptions | QuotaOptions | ConcurrentOptions;

/** A limit's options, validated and with every default. Times are in milliseconds. */
export interface LimitSettings {
  readonly algorithm: AlgorithmName;
  /** This is `Infinity` for an unlimited limit. */
  readonly limit: number;
  /** For a quota, this is the period's usual length. For `concurrent`, it is the `ttl`. */
  readonly per: number;
  readonly burst: number;
  readonly queue: number;
  readonly ban: number;
  readonly laterBans: readonly number[];
  readonly maxHold: number;
  readonly period: Period | undefined;
  readonly timeZone: string;
  readonly anchor: number | undefined;
  readonly overage: number;
  /** These are shares of the allowance, in rising order. */
  readonly warnAt: readonly number[];
  /** It is `undefined` if usage is not recorded. */
  readonly keep: number | undefined;
}

const OWN_FIELDS: Readonly<Record<AlgorithmName, readonly string[]>> = {
  'token-bucket': ['per', 'burst'],
  'sliding-log': ['per'],
  'sliding-counter': ['per'],
  'fixed-window': ['per'],
  'leaky-bucket': ['per', 'queue'],
  quota: ['per', 'timeZone', 'anchor', 'overage', 'warnAt', 'keep'],
  concurrent: ['ttl', 'maxHold'],
};
const COMMON_FIELDS = ['algorithm', 'limit', 'ban'];
const MAX_KEEP = 1000;
const MAX_BANS = 10;
const PERIODS = Object.keys(PERIOD_MS) as Period[];

export const ALGORITHMS = Object.keys(OWN_FIELDS) as readonly AlgorithmName[];
export const LIMIT_FIELDS: readonly string[] = [...new Set([...COMMON_FIELDS, ...Object.values(OWN_FIELDS).flat()])];

/** Receives each invalid field. If it returns without throwing, reading continues and finds the others. */
export type ProblemListener = (field: string, error: OptionError) => void;

function throwFirst(_field: string, error: OptionError): never {
  throw error;
}

/** Validates a limit's options. In messages, `prefix` goes before each field's name. */
export function readLimit(options: unknown, prefix = '', report: ProblemListener = throwFirst): LimitSettings {
  if (!isRecord(options)) throw invalid(prefix.slice(0, -1), options, "use a limit such as { limit: 60, per: '1m' }");

  /** A field without a `fallback` is required. */
  const read = <Value>(field: string, reader: (name: string, value: unknown) => Value, fallback?: Value): Value => {
    try {
      if (options[field] !== undefined || fallback === undefined) return reader(prefix + field, options[field]);
    } catch (error) {
      if (!(error instanceof OptionError)) throw error;
      report(field, error);
    }
    return fallback as Value;
  };

  const algorithm = ALGORITHMS.find((name) => name === (options.algorithm ?? 'token-bucket'));
  if (algorithm === undefined) read('algorithm', (name, value) => readChoice(name, value, ALGORITHMS));
  for (const field in options) {
    if (options[field] === undefined || COMMON_FIELDS.includes(field) || algorithm === undefined) continue;
    if (!OWN_FIELDS[algorithm].includes(field))
      report(field, invalid(prefix + field, options[field], explainUnknownField(field, algorithm)));
  }

  const limit = read('limit', readAmount);
  const timeZone = read('timeZone', readTimeZone, 'UTC');
  const [ban = 0, ...laterBans] = read('ban', readBans, []);
  const period = algorithm === 'quota' ? read('per', readPeriod) : undefined;
  let per = period === undefined ? 0 : PERIOD_MS[period];
  if (algorithm === 'concurrent') per = read('ttl', readPositiveDuration, 30_000);
  else if (algorithm !== undefined && algorithm !== 'quota') per = read('per', readPer);
  return {
    algorithm: algorithm ?? 'token-bucket',
    limit,
    per,
    burst: read('burst', readPositive, limit ?? 0),
    queue: read('queue', (name, value) => readCount(name, value, 0), 0),
    ban,
    laterBans,
    maxHold: read('maxHold', readPositiveDuration, 3_600_000),
    period,
    timeZone,
    anchor:
      options.anchor === undefined ? undefined : read('anchor', (name, value) => readAnchor(name, value, timeZone)),
    overage: read('overage', readAmount, 0),
    warnAt: read('warnAt', readThresholds, []),
    keep: options.keep === undefined ? undefined : read('keep', readKeep),
  };
}

function explainUnknownField(field: string, algorithm: AlgorithmName): string {
  if (!LIMIT_FIELDS.includes(field)) return `a limit has no such field; ${suggest(field, LIMIT_FIELDS)}`;
  const owners = ALGORITHMS.filter((name) => OWN_FIELDS[name].includes(field));
  return `${algorithm} has no ${field}; remove it${owners.length === 1 ? `, or set algorithm to ${owners[0]}` : ''}`;
}

function readAmount(field: string, value: unknown): number {
  if (value === 'unlimited') return Infinity;
  if (typeof value === 'number' && value >= 0 && value <= Number.MAX_SAFE_INTEGER) return value;
  throw invalid(field, value, "use a number, 0 or more, or 'unlimited'");
}

function readBans(field: string, value: unknown): number[] {
  const bans = [value].flat().map((given) => readPositiveDuration(field, given));
  if (bans.length > 0 && bans.length <= MAX_BANS && bans.every((ms, at) => ms >= (bans[at - 1] ?? 0))) return bans;
  throw invalid(field, value, `use 1 to ${MAX_BANS} durations, shortest first`);
}

function readThresholds(field: string, value: unknown): number[] {
  const shares = [value].flat().map((given) => {
    const percent = typeof given === 'string' && /^\s*\d+(\.\d+)?\s*%\s*$/.test(given) ? Number.parseFloat(given) : 0;
    if (percent > 0) return Number(`${percent}e-2`);
    throw invalid(field, given, 'use a percentage with its sign, such as 80%');
  });
  return [...new Set(shares)].sort((a, b) => a - b);
}

function readKeep(field: string, value: unknown): number {
  if (Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_KEEP) return value as number;
  throw invalid(field, value, `use a number of past periods, from 0 to ${MAX_KEEP}`);
}

function readPeriod(field: string, value: unknown): Period {
  const period = PERIODS.find((name) => name === value);
  if (period === undefined)
    throw invalid(field, value, `a quota counts by the calendar; use one of ${PERIODS.join(', ')}`);
  return period;
}

function readPer(field: string, value: unknown): number {
  const calendar = typeof value === 'string' && /month|year|\dM$/.test(value);
  return readPositiveDuration(
    field,
    value,
    calendar ? 'months and years vary in length; use algorithm quota, or days such as 30d' : undefined,
  );
}
