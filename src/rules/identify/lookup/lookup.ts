import { sha256 } from '#crypto';
import { type Clock, TIMERS_END_WITH_REQUEST } from '../../../base/clock.js';
import { readDuration } from '../../../base/duration.js';
import { messageOf, OptionError, RejectedError } from '../../../base/errors.js';
import type { Eventually } from '../../../base/eventually.js';
import { RecentMap } from '../../../base/recent-map.js';
import { queuedTimer } from '../../../base/timer-queue.js';
import { showName } from '../../schema/problems.js';
import type { PlanNames } from '../../schema/references.js';
import type { LookupSettings } from '../../schema/settings.js';
import type { Found } from '../callers.js';
import type { Identity } from '../identity.js';
import { type CachedCaller, type CallerCache, fingerprintOfName } from './cache.js';
import { fingerprintOf } from './invalidations.js';
import { RowReader } from './row.js';
import { CallerSource } from './source.js';

/** After a lookup has failed, its key is not tried again for this long. */
export const LOOKUP_RETRY_MS = 1000;
/** A known caller waits this long for the source at most, and then goes on as last seen. */
const KNOWN_WAIT_MS = 1000;
/** Any other key waits this long at most, for its turn and its answer together. */
const UNKNOWN_WAIT_MS = 5000;
const MISS_CACHE_MS = 2000;
/** Refreshes are collected for this long, so that a source can answer many in one query. */
const REFRESH_BATCH_MS = 100;
const REPEAT_WARNING_MS = 600_000;
const DEFAULT_CONCURRENCY = 20;
export const DEFAULT_CACHE = '30s';
export const DEFAULT_STALE_IF_ERROR = '24h';
/** Where work is cancelled with the request that began it, callers are looked up only when they expire. */
const WORKS_IN_BACKGROUND = !TIMERS_END_WITH_REQUEST;

export type ForgetTarget = { readonly name: string } | { readonly sha256: string };

/** Finds callers in the user's own database, through a cache. */
export class CallerLookup {
  readonly cache: CallerCache;
  private readonly source: CallerSource;
  private readonly rows: RowReader;
  private readonly clock: Clock;
  private readonly cacheMs: number;
  private readonly staleMs: number;
  private readonly warn: (message: string) => void;
  private readonly warnedAt = new RecentMap<string, number>(1000);
  private readonly dueForRefresh = new Set<string>();
  private readonly refreshTimer = queuedTimer(() => this.refreshAllDue());
  /** While the source is known to hang, callers that were seen before do not wait for it. */
  private isHanging = false;

  constructor(
    settings: LookupSettings,
    names: PlanNames,
    cache: CallerCache,
    clock: Clock,
    warn: (message: string) => void,
  ) {
    this.cache = cache;
    this.source = new CallerSource(settings.find, settings.concurrency ?? DEFAULT_CONCURRENCY, clock);
    this.rows = new RowReader(names, (message, example) => this.warnSeldom(message, example));
    this.clock = clock;
    this.cacheMs = readDuration('callerLookup.cache', settings.cache ?? DEFAULT_CACHE);
    this.staleMs = readDuration('callerLookup.staleIfError', settings.staleIfError ?? DEFAULT_STALE_IF_ERROR);
    this.warn = warn;
  }

  /** Returns a promise only if the cache cannot answer. It never rejects. */
  find(apiKey: string, client?: Pick<Identity, 'address'>): Eventually<Found> {
    const hash = sha256(apiKey, 'hex');
    const now = this.clock.now();
    const catchingUp = this.cache.invalidations.catchUp(now);
    if (!(catchingUp instanceof Promise)) return this.findByHash(hash, now, client);
    return this.source
      .within(KNOWN_WAIT_MS, catchingUp, () => undefined)
      .then(() => this.findByHash(hash, this.clock.now(), client));
  }

  /** Makes every instance on the store look a caller, or a key, up anew. Resolves to whether the store was reached. */
  forget(target: ForgetTarget): Promise<boolean> {
    const fingerprint = 'name' in target ? fingerprintOfName(target.name) : fingerprintOf(target.sha256);
    this.cache.forget(new Set([fingerprint]));
    return this.cache.invalidations.append(fingerprint);
  }

  private findByHash(hash: string, now: number, client: Pick<Identity, 'address'> | undefined): Eventually<Found> {
    const entry = this.cache.callers.get(hash);
    if (entry === undefined) return this.discover(hash, now, client);
    if (now >= entry.expiresAt && !(this.isHanging && this.mayBeStale(entry, now))) return this.renew(hash, entry, now);
    if (now >= entry.refreshAt && WORKS_IN_BACKGROUND) this.refreshSoon(hash, entry, now);
    return entry.caller;
  }

  private mayBeStale({ checkedAt }: CachedCaller, now: number): boolean {
    return now < checkedAt + this.cacheMs + this.staleMs;
  }

  private discover(hash: string, now: number, client: Pick<Identity, 'address'> | undefined): Eventually<Found> {
    const miss = this.cache.misses.get(hash);
    if (miss !== undefined && now < miss.until) return miss.found;
    const lookup = this.start(hash, () => this.source.discover(hash, client?.address?.key));
    return this.source.within(UNKNOWN_WAIT_MS, lookup, () => 'unavailable');
  }

  /** Makes a request wait for a lookup of a caller whose entry has expired. */
  private renew(hash: string, entry: CachedCaller, now: number): Promise<Found> {
    const lookup = this.start(hash, () => this.source.refresh(hash));
    if (!this.mayBeStale(entry, now)) return this.source.within(UNKNOWN_WAIT_MS, lookup, () => 'unavailable');
    return this.source.within(KNOWN_WAIT_MS, lookup, () => {
      this.isHanging = WORKS_IN_BACKGROUND;
      return entry.caller;
    });
  }

  private refreshSoon(hash: string, entry: CachedCaller, now: number): void {
    entry.refreshAt = now + LOOKUP_RETRY_MS;
    if (this.dueForRefresh.size === 0) this.source.timers.set(this.refreshTimer, now + REFRESH_BATCH_MS);
    this.dueForRefresh.add(hash);
  }

  private refreshAllDue(): void {
    for (const hash of this.dueForRefresh) void this.start(hash, () => this.source.refresh(hash));
    this.dueForRefresh.clear();
  }

  /** Starts a lookup, or joins the one for this key that is under way. */
  private start(hash: string, ask: () => Promise<unknown>): Promise<Found> {
    const { inFlight } = this.cache;
    const running = inFlight.get(hash);
    if (running !== undefined) return running;
    const startedAt = this.clock.now();
    const end = (record: (isCurrent: boolean) => Found): Found => {
      const isCurrent = inFlight.get(hash) === lookup;
      if (isCurrent) inFlight.delete(hash);
      return record(isCurrent);
    };
    const lookup: Promise<Found> = ask().then(
      (row) => end((isCurrent) => this.recordRow(hash, row, startedAt, isCurrent)),
      (error) => end(() => this.recordFailure(hash, error)),
    );
    inFlight.set(hash, lookup);
    this.cache.dropIdle(startedAt, this.cacheMs + this.staleMs + MISS_CACHE_MS);
    return lookup;
  }

  /** A row that was read before an invalidation answers the requests that were waiting for it, and is not cached. */
  private recordRow(hash: string, row: unknown, checkedAt: number, isCurrent: boolean): Found {
    this.isHanging = false;
    const entry = row === undefined ? 'unknown' : this.entryFor(hash, row, checkedAt, isCurrent);
    this.cache.lookups[entry === 'unknown' ? entry : entry === 'unavailable' ? 'bad-row' : 'found']++;
    if (isCurrent && typeof entry === 'object') this.cache.callers.set(hash, entry);
    else if (isCurrent && typeof entry === 'string') {
      this.cache.callers.delete(hash);
      this.cache.misses.set(hash, { found: entry, until: checkedAt + Math.min(MISS_CACHE_MS, this.cacheMs) });
    }
    return typeof entry === 'string' ? entry : entry.caller;
  }

  private entryFor(hash: string, row: unknown, checkedAt: number, isCurrent: boolean): CachedCaller | 'unavailable' {
    try {
      const json = JSON.stringify(row, (_, value) => (typeof value === 'bigint' ? `${value}` : value));
      const known = this.cache.callers.get(hash);
      // Callers that were first seen together are refreshed at different times, between 60% and 80% of `cache`.
      const refreshAt = checkedAt + this.cacheMs * (0.6 + (0.2 * Number.parseInt(hash.slice(-2), 16)) / 256);
      const expiresAt = checkedAt + this.cacheMs;
      if (isCurrent && known?.row === json) {
        // A new entry for each refresh would be long-lived garbage, which is the costly kind.
        known.checkedAt = checkedAt;
        known.expiresAt = expiresAt;
        known.refreshAt = refreshAt;
        return known;
      }
      const caller = this.rows.read(row);
      return { caller, row: json, nameFingerprint: fingerprintOfName(caller.name), checkedAt, expiresAt, refreshAt };
    } catch (error) {
      const { name } = Object(row) as { name?: unknown };
      const whose = typeof name === 'string' ? showName(name) : `the key whose SHA-256 starts with ${hash.slice(0, 8)}`;
      const cause = error instanceof OptionError ? error.message.replaceAll('\n', '; ') : 'it is not plain data';
      this.warnSeldom(`callerLookup gave a bad row for ${whose}, who gets 503 until it is mended: ${cause}`);
      return 'unavailable';
    }
  }

  private recordFailure(hash: string, error: unknown): Found {
    const now = this.clock.now();
    this.cache.lookups.failed++;
    const cause = error instanceof RejectedError ? 'more keys are waiting than it can answer' : messageOf(error);
    this.warnSeldom(`callerLookup has failed, so known callers go on as last seen and other keys get 503: ${cause}`);
    const entry = this.cache.callers.get(hash);
    const staleUntil = entry === undefined ? -Infinity : entry.checkedAt + this.cacheMs + this.staleMs;
    if (entry === undefined || now >= staleUntil) {
      this.cache.callers.delete(hash);
      this.cache.misses.set(hash, { found: 'unavailable', until: now + LOOKUP_RETRY_MS });
      return 'unavailable';
    }
    entry.refreshAt = now + LOOKUP_RETRY_MS;
    entry.expiresAt = Math.max(entry.expiresAt, Math.min(entry.refreshAt, staleUntil));
    return entry.caller;
  }

  private warnSeldom(message: string, example = ''): void {
    const now = this.clock.now();
    if (now < (this.warnedAt.get(message) ?? -Infinity) + REPEAT_WARNING_MS) return;
    this.warnedAt.set(message, now);
    this.warn(message + example);
  }
}
