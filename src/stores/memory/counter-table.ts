import { quietMs } from '../../algorithms/bans.js';
import { measure, RETRY_HINT_MS } from '../../algorithms/charge.js';
import { type Counter, createCounter } from '../../algorithms/counter.js';
import { algorithms } from '../../algorithms/index.js';
import { keepsEntries } from '../../algorithms/state.js';
import type { Clock } from '../../base/clock.js';
import type { Limit } from '../store.js';
import type { BanTable } from './ban-table.js';
import { EntryRing } from './entry-ring.js';
import { chooseSurvivors } from './eviction.js';
import { KeyTable } from './key-table.js';
import { OriginTable } from './origin-table.js';
import { ResetTable } from './reset-table.js';
import { type Shard, tagOf } from './shard.js';

const NEWEST_KEYS = 64;
/** While one address floods a table with keys, the table may grow to this multiple of `maxKeys` for other clients. */
const FLOOD_HEADROOM = 1.5;

/** Is called when a new key gets no counter of its own, and is `refused` or `counted by address` instead. */
export type OnFull = (limit: Limit, outcome: 'refused' | 'counted by address') => void;

/** Holds all keys of one limit. One key at a time is loaded into `counter`, worked on, and saved. */
export class CounterTable {
  readonly counter: Counter;
  /** A list that holds only `counter`, so that a charge allocates none. */
  readonly counterAsList: readonly Counter[];
  readonly table: KeyTable;
  readonly bans: BanTable;
  readonly resets: ResetTable;
  /** The clock by which this limit's state is kept. */
  readonly clock: Pick<Clock, 'now' | 'after'>;
  /** The key that is loaded in `counter`. */
  key = '';

  private readonly limit: Limit;
  private readonly onFull: OnFull;
  private readonly origins: OriginTable;
  /** If the loaded key is new, saving it counts against this origin. */
  private newKeyOrigin: string | undefined = undefined;
  /**
   * The newest keys are never evicted, because they have had no time to be used. Otherwise two new keys could evict
   * each other for ever.
   */
  private readonly newestKeys: string[] = [];
  private readonly maxKeys: number;
  private readonly hasEntries: boolean;
  /** Quotas and slots are never evicted, because that would let a caller exceed its limit for a long time. */
  private readonly mayEvict: boolean;

  constructor(limit: Limit, clock: Clock, bans: BanTable, maxKeys: number, onFull: OnFull) {
    const { algorithm, per } = limit;
    const sweepInterval = Math.max(1000, per / 16);
    this.limit = limit;
    this.onFull = onFull;
    this.clock = algorithm === 'quota' ? { now: () => clock.wallNow(), after: clock.after.bind(clock) } : clock;
    this.counter = createCounter(limit, algorithms[algorithm], new EntryRing());
    this.counterAsList = [this.counter];
    this.table = new KeyTable(this.clock, sweepInterval);
    this.bans = bans;
    this.resets = new ResetTable(this.clock, sweepInterval, maxKeys);
    this.origins = new OriginTable(this.clock, maxKeys, per);
    this.maxKeys = limit.capped ? maxKeys : Infinity;
    this.hasEntries = keepsEntries(algorithm);
    this.mayEvict = algorithm !== 'quota' && algorithm !== 'concurrent';
  }

  load(key: string, origin: string | undefined): void {
    const { counter, table } = this;
    counter.now = this.clock.now();
    counter.changed = false;
    counter.fullMs = 0;
    this.key = key;
    if (table.seek(key)) table.shard.read(table.row, counter);
    else this.loadAbsent(origin);
    if (this.hasEntries) counter.entries = table.shard.rings?.[table.row] ?? new EntryRing();
    counter.banMs = this.bans.timeLeft(this.key);
    if (counter.params.ban > 0) counter.offences = this.bans.offences(this.key);
  }

  save(): void {
    const { counter, table } = this;
    if (counter.changed) {
      if (table.row < 0) this.prepareToAdd();
      table.save(this.key, counter);
      if (this.hasEntries) table.shard.setRing(table.row, counter.entries as EntryRing);
    }
    if (counter.banStarted) this.saveBan();
  }

  /** Forgets a key's usage and ban. `resets` is the reset's number within its process. */
  reset(key: string, resets: number): void {
    const { table } = this;
    this.bans.set(key, 0);
    if (!table.seek(key)) return;
    const [now, expiresAt] = [this.clock.now(), table.shard.expiresAt(table.row)];
    if (expiresAt > now) this.resets.record(key, now, resets, expiresAt);
    table.save(key, { time: 0, used: 0, extra: 0, expiresAt: 0 });
    if (this.hasEntries) table.shard.setRing(table.row, undefined);
  }

  clear(): void {
    for (const table of [this.table, this.bans.table, this.origins.table, this.resets.table]) table.clear();
  }

  /** The most keys that the table may hold at present. */
  private get cap(): number {
    return this.origins.isFlooded ? Math.floor(this.maxKeys * FLOOD_HEADROOM) : this.maxKeys;
  }

  private loadAbsent(origin: string | undefined): void {
    const { counter, table } = this;
    counter.expiresAt = 0;
    this.newKeyOrigin = table.size >= this.maxKeys / 2 ? origin : undefined;
    if (table.size < this.maxKeys || this.makeRoom()) return;
    if (origin !== undefined && this.origins.hasTooManyNewKeys(origin) && this.bans.timeLeft(this.key) === 0) {
      this.onFull(this.limit, 'counted by address');
      this.load(origin, undefined);
    } else if (!this.mayEvict && table.size >= this.cap) {
      const wait = Math.ceil(table.earliestExpiry - counter.now);
      counter.fullMs = counter.params.algorithm === 'concurrent' ? Math.min(wait, RETRY_HINT_MS) : wait;
      this.onFull(this.limit, 'refused');
    }
  }

  /** Drops expired keys if need be, and returns whether there is room for a new one. */
  private makeRoom(): boolean {
    const { counter, table } = this;
    // The keys of a rate limit expire all the time, so `prepareToAdd` drops them in bulk.
    if (this.mayEvict) return table.shard.mayHaveExpired(counter.now);
    for (const shard of table.shards()) {
      table.dropExpired(shard, counter.now, 1);
      if (table.size < this.maxKeys) break;
    }
    table.seek(this.key);
    return table.size < this.maxKeys;
  }

  private prepareToAdd(): void {
    const { table, newestKeys } = this;
    if (this.newKeyOrigin !== undefined) this.origins.countNewKey(this.newKeyOrigin);
    if (!this.mayEvict || table.size < this.maxKeys - NEWEST_KEYS) return;
    if (table.size >= (table.shard.mayHaveExpired(this.counter.now) ? this.maxKeys : this.cap)) {
      const { shard } = table;
      const spared = newestKeys.map((key) => shard.find(key, tagOf(table.hashOf(key)))).filter((row) => row >= 0);
      table.retain(shard, chooseSurvivors(shard, this.usageIn(shard), spared));
      table.seek(this.key);
    }
    if (newestKeys.push(this.key) > Math.min(NEWEST_KEYS, Math.ceil(this.maxKeys / 16))) newestKeys.shift();
  }

  private usageIn(shard: Shard): (row: number) => number {
    const { params, algorithm, now } = this.counter;
    const empty = new EntryRing();
    const other = createCounter(params, algorithm, empty);
    other.now = now;
    return (row) => {
      shard.read(row, other);
      other.entries = shard.rings?.[row] ?? empty;
      measure(other);
      return other.usage;
    };
  }

  private saveBan(): void {
    const { counter, bans, key } = this;
    counter.banStarted = false;
    // With no room for the ban, the key is still over its limit.
    if (bans.table.size < this.maxKeys || bans.table.seek(key))
      bans.set(key, counter.banMs, counter.offences, quietMs(counter.params));
  }
}
