import type { State } from '../../algorithms/model.js';
import { type Cancel, type Clock, TIMERS_END_WITH_REQUEST } from '../../base/clock.js';
import { MAX_KEYS, Shard, tagOf } from './shard.js';

export const ABSENT = -1;

/** The directory uses up to 16 high bits of the hash, and a shard's tags use the low 16. */
const MAX_DEPTH = 16;
const ROW_MASK = 0xffff;
const SHARDS_PER_SWEEP_STEP = 4;
/** Hashing a key of up to this length takes less time than looking it up in a `Map`. */
const MAX_SHORT_KEY_LENGTH = 16;
/** A larger `Map` would cost more in cache misses, memory and sweeps than it saves. */
const MAX_INDEXED_KEYS = 2 * MAX_KEYS;

/**
 * Holds state by key, in shards that split as they fill (extendible hashing). It drops expired keys a few shards at a
 * time, on a timer that exists only while there are keys.
 */
export class KeyTable {
  size = 0;
  /** The last `seek` sets these to the key's shard and its row. The row is -1 if the key is absent. */
  shard: Shard = new Shard(0, 0, 0);
  row = -1;

  /**
   * While the table is small, this maps each long key to its place. V8 keeps a string's hash in the string, so a key
   * that is reused is not hashed again.
   */
  private longKeys: Map<string, number> | undefined = undefined;
  private isLarge = false;
  private tag = 0;
  private directory: Shard[] = [this.shard];
  private depth = 0;
  /** The seed is secret, so that nobody can choose keys that collide. It is 0 until the first key is added. */
  private seed = 0;
  private readonly clock: Pick<Clock, 'now' | 'after'>;
  private readonly sweepInterval: number;
  private sweepAt = Infinity;
  private cancelSweep: Cancel | undefined = undefined;

  constructor(clock: Pick<Clock, 'now' | 'after'>, sweepInterval: number) {
    this.clock = clock;
    this.sweepInterval = sweepInterval;
  }

  hashOf(key: string): number {
    let hash = this.seed;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ (hash >>> 15) ^ key.charCodeAt(i), 0x9e3779b1);
    return hash ^ (hash >>> 16);
  }

  /** Returns the shard for a hash or a place. */
  shardOf(hash: number): Shard {
    return this.directory[(hash >>> 16) >>> (MAX_DEPTH - this.depth)] as Shard;
  }

  /**
   * Returns the key's place, or `ABSENT`. The high 16 bits of a place select the shard, and `rowOf` gives
   * the row. It is one number so that the fast path neither allocates nor stores a pointer.
   */
  placeOf(key: string): number {
    if (key.length > MAX_SHORT_KEY_LENGTH && !this.isLarge) return this.longKeys?.get(key) ?? ABSENT;
    const hash = this.hashOf(key);
    // A row of -1 sets every bit, which gives `ABSENT`.
    return (hash & ~ROW_MASK) | this.shardOf(hash).find(key, tagOf(hash));
  }

  /** Sets `shard` and `row` for `key`, and returns whether the key is present. */
  seek(key: string): boolean {
    const place = this.placeOf(key);
    const hash = place === ABSENT ? this.hashOf(key) : place;
    this.tag = tagOf(hash);
    this.shard = this.shardOf(hash);
    this.row = place === ABSENT ? -1 : rowOf(place);
    return this.row >= 0;
  }

  /** Saves the state of the key that was last passed to `seek`. */
  save(key: string, state: Omit<State, 'entries'>): void {
    if (this.row < 0) this.insert(key);
    this.write(this.shard, this.row, state);
  }

  write(shard: Shard, row: number, state: Omit<State, 'entries'>): void {
    shard.write(row, state);
    if (state.expiresAt < shard.earliestExpiry) this.noteExpiry(shard, state.expiresAt);
  }

  /** Keeps only these rows of `shard`. This invalidates the last `seek`. */
  retain(shard: Shard, rows: ArrayLike<number>): void {
    this.size -= shard.size - rows.length;
    if (this.longKeys !== undefined && rows.length < shard.size) {
      const dropped = [...shard.keys];
      for (let at = 0; at < rows.length; at++) dropped[rows[at] as number] = undefined;
      for (const key of dropped) if (key !== undefined) this.longKeys.delete(key);
    }
    this.install(shard.select(rows));
  }

  /** Drops the expired rows of `shard`, if there are at least `least`. */
  dropExpired(shard: Shard, now: number, least: number): void {
    if (!shard.mayHaveExpired(now)) return;
    const live: number[] = [];
    shard.earliestExpiry = Infinity;
    for (const row of shard.rows()) {
      if (shard.expiresAt(row) <= now) continue;
      live.push(row);
      shard.earliestExpiry = Math.min(shard.earliestExpiry, shard.expiresAt(row));
    }
    shard.hasExpired = live.length < shard.size;
    if (shard.hasExpired && shard.size - live.length >= least) this.retain(shard, live);
  }

  /** No key expires before this time. Reading it visits every shard. */
  get earliestExpiry(): number {
    return this.directory.reduce((earliest, shard) => Math.min(earliest, shard.earliestExpiry), Infinity);
  }

  /** Yields every shard. The table may change between steps, and each shard is current when it is yielded. */
  *shards(): Generator<Shard> {
    for (let prefix = 0; prefix < 1 << MAX_DEPTH; ) {
      const shard = this.shardOf(prefix << 16);
      yield shard;
      prefix = (shard.prefix + 1) << (MAX_DEPTH - shard.depth);
    }
  }

  clear(): void {
    this.cancelSweep?.();
    this.sweepAt = Infinity;
    this.shard = new Shard(0, 0, 0);
    this.row = -1;
    this.directory = [this.shard];
    this.depth = 0;
    this.size = 0;
    this.longKeys = undefined;
    this.isLarge = false;
  }

  private insert(key: string): void {
    if (this.seed === 0) {
      // Workers may not draw random numbers at module scope, where tables are usually created.
      this.seed = (crypto.getRandomValues(new Int32Array(1))[0] as number) | 1;
      this.seek(key);
    }
    // The sweep's timer may have ended with its request, so expired keys are also dropped before a shard grows.
    if (TIMERS_END_WITH_REQUEST && this.shard.size === this.shard.capacity) {
      this.dropExpired(this.shard, this.clock.now(), this.shard.size >> 3);
      this.seek(key);
    }
    while (this.shard.size === this.shard.capacity) {
      if (this.shard.size === MAX_KEYS) this.split(this.shard);
      else this.retain(this.shard, this.shard.rows());
      this.seek(key);
    }
    this.row = this.shard.add(key, this.tag);
    this.index(this.shard, this.row);
    if (++this.size > MAX_INDEXED_KEYS) {
      this.isLarge = true;
      this.longKeys = undefined;
    }
  }

  private index(shard: Shard, row: number): void {
    const key = shard.keys[row] as string;
    if (key.length <= MAX_SHORT_KEY_LENGTH || this.isLarge) return;
    this.longKeys ??= new Map();
    this.longKeys.set(key, (shard.prefix << (32 - shard.depth)) | row);
  }

  private split(shard: Shard): void {
    if (shard.depth === MAX_DEPTH) throw new RangeError('The memory store cannot hold any more keys');
    if (shard.depth === this.depth) {
      this.directory = this.directory.flatMap((entry) => [entry, entry]);
      this.depth++;
    }
    const lower: number[] = [];
    const upper: number[] = [];
    for (const row of shard.rows()) {
      (this.hashOf(shard.keys[row] as string) << shard.depth < 0 ? upper : lower).push(row);
    }
    this.install(shard.select(lower, shard.depth + 1, 2 * shard.prefix));
    this.install(shard.select(upper, shard.depth + 1, 2 * shard.prefix + 1));
  }

  private install(shard: Shard): void {
    const span = 1 << (this.depth - shard.depth);
    this.directory.fill(shard, shard.prefix * span, (shard.prefix + 1) * span);
    if (this.longKeys !== undefined) for (const row of shard.rows()) this.index(shard, row);
  }

  private noteExpiry(shard: Shard, expiresAt: number): void {
    shard.earliestExpiry = expiresAt;
    if (expiresAt < this.sweepAt) this.scheduleSweep(expiresAt);
  }

  private scheduleSweep(expiresAt: number): void {
    const now = this.clock.now();
    const time = Math.max(expiresAt, now + this.sweepInterval);
    if (time >= this.sweepAt) return;
    this.cancelSweep?.();
    this.sweepAt = time;
    this.cancelSweep = this.clock.after(time - now, () => this.sweep(0), true);
  }

  /** Sweeps the directory from `start` on. `sweepAt` stays in the past meanwhile, so no other sweep is scheduled. */
  private sweep(start: number): void {
    const now = this.clock.now();
    let at = start;
    for (let step = 0; step < SHARDS_PER_SWEEP_STEP && at < this.directory.length; step++) {
      const shard = this.directory[at] as Shard;
      // Dropping rows copies the shard, which is worthwhile only if an eighth of them have expired.
      this.dropExpired(shard, now, shard.size >> 3);
      at = (shard.prefix + 1) << (this.depth - shard.depth);
    }
    if (this.size === 0) {
      this.clear();
    } else if (at < this.directory.length) {
      this.cancelSweep = this.clock.after(0, () => this.sweep(at), true);
    } else {
      this.sweepAt = Infinity;
      this.scheduleSweep(this.earliestExpiry);
    }
  }
}

export function rowOf(place: number): number {
  return place & ROW_MASK;
}
