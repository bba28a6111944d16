// What envoyproxy/ratelimit's files say, as plain data.
import { PERIOD_MS } from '../../limiter/calendar.js';
import type { LimitSettings } from '../../limiter/limit-options.js';

/** In the order of their numbers in the protocol, which start at 1. */
export const UNITS = ['second', 'minute', 'hour', 'day', 'month', 'year', 'week'] as const;
export type Unit = (typeof UNITS)[number];

/** A month is 30 days and a year 365, as in the original. */
export const UNIT_MS: Readonly<Record<Unit, number>> = { second: 1000, minute: 60_000, hour: 3_600_000, ...PERIOD_MS };

export interface Domain {
  readonly name: string;
  readonly descriptors: Descriptor[];
}

/** One node of a domain's tree, which one entry of a request's descriptor is held against. */
export interface Descriptor {
  readonly key: string;
  /** Missing for any value. `*` stands for any text. */
  readonly value: string | undefined;
  /** All values that match the wildcard share one counter. */
  readonly pooled: boolean;
  /** The way to it, for metrics and messages. It shows no value that could be a credential. */
  readonly label: string;
  readonly limit: DescriptorLimit | undefined;
  readonly descriptors: Descriptor[];
}

export interface DescriptorLimit {
  /** Missing if unlimited. */
  readonly settings: LimitSettings | undefined;
  readonly name: string | undefined;
  /** The names of the limits that it cancels within a request. */
  readonly replaces: readonly string[];
  /** A `shadow` limit refuses nothing, and `quota` limits refuse only when all of a request's have run out. */
  readonly mode: 'enforced' | 'shadow' | 'quota';
  readonly metadata: Readonly<Record<string, unknown>> | undefined;
}

export interface Domains {
  readonly domains: readonly Domain[];
  /** What loads, but is probably not what was meant. Each starts with its file and line. */
  readonly warnings: readonly string[];
}
