import type { Clock } from '../base/clock.js';
import type { Eventually } from '../base/eventually.js';
import type { NamedLimit } from '../limiter/limit.js';
import type { MetricReading } from '../metrics/readings.js';
import type { RuleSet } from '../rules/rule-set.js';
import type { Store } from '../stores/store.js';
import type { CounterView, ReloadError } from './api.js';
import type { ProcessSample } from './recorder.js';

/** This describes the processes that the admin API reports on, and the state of their policy. */
export interface ServiceStatus {
  /** This many processes should answer. */
  readonly processes: number;
  /** The current policy was loaded at this time, in epoch milliseconds. */
  readonly loadedAt: number;
  readonly reloadError: ReloadError | undefined;
  /** Tells each process which keys are banned from every request, and resolves to a sample from each that answers. */
  samples(bannedKeys: readonly string[]): Promise<ProcessSample[]>;
}

/** `name` is the middleware's name. */
export interface NamedRules {
  readonly name: string;
  readonly rules: RuleSet;
}

/** The admin API inspects either `headgate serve` with its workers, or the parts of a user's app. */
export interface AdminTarget {
  readonly status: ServiceStatus;
  readonly clock: Clock;
  /** These two return the readings that are in no process's sample. */
  zeroReadings(): readonly MetricReading[];
  storeReadings(): MetricReading[];
  ruleSets(): readonly NamedRules[];
  lookups(): readonly CounterLookup[];
  /** Describes the policy in plain words, with no credentials. */
  describe(): string;
}

/** Finds a caller's counters in one rule or limiter. */
export interface CounterLookup {
  readonly name: string;
  readonly dryRun: boolean;
  /** This text tells the operator what to enter, and completes a sentence that starts with "give". */
  readonly keyAdvice: string;
  /** Returns `undefined` if `text` cannot be a key here. `byName` says whether the operator named this rule. */
  find(text: string, byName: boolean): Eventually<CallerCounters | undefined>;
  /** Returns its limits if they are counted in this store, which can then list their bans. */
  limitsIn?(store: Store): readonly NamedLimit[];
  /** A limiter does not show its store, so it checks the keys that it has seen banned. */
  knownBans?(): Promise<{ key: string; leftMs: number }[]>;
}

/** These actions apply to one caller's counters in one rule or limiter. */
export interface CallerCounters {
  readonly rule: string;
  /** The counters have these keys. */
  readonly keys: readonly string[];
  /** It is set if a ban here misses requests that the rule matches. With `isTotal`, it misses them all. */
  readonly banGap?: { readonly reason: string; readonly isTotal: boolean } | undefined;
  inspect(): Promise<FoundCounter[]>;
  /** Forgets all usage and bans or, given the name of a limit, only the usage of that. */
  reset(limit: unknown): Promise<unknown>;
  /** A duration of 0 lifts the ban. With `skipsGuesses`, a guessed counter is left alone unless it has usage. */
  ban(ms: number, skipsGuesses: boolean): Promise<unknown>;
  /** Adds to a quota's allowance, and resolves to false if a grant with that id was made before. */
  grant(limit: unknown, amount: unknown, id: unknown): Promise<boolean>;
}

export interface FoundCounter extends CounterView {
  /** If true, any text would have produced a key here, so the counter is relevant only if it shows usage. */
  readonly guessed: boolean;
  /** If true, only the caller's name is known, and not its tier or its own limits. */
  readonly isPlanUnknown?: boolean | undefined;
}
