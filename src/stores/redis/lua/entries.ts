// Each kind of entries has one table of methods, so that opening a key creates no closures.
import type { SpannedEntries } from '../../../algorithms/model.js';
import { exact, integer } from './numbers.js';

export interface StoredEntries extends SpannedEntries {
  /** Whether this script call may have created the key, which then has no expiry yet. */
  mayBeNew: boolean;
  /** The time to live that goes with the state, once that has been saved. */
  lifeMs: number;
  /** Writes what has changed, and says whether `total` must be saved. */
  flush(): boolean;
}

type EntryMethods<Fields> = Omit<StoredEntries, keyof Fields> & ThisType<StoredEntries & Fields>;

/** A sliding log is a list of packed pairs. Positions count from the list's start at opening. */
interface StoredLog {
  total: number;
  mayBeNew: boolean;
  lifeMs: number;
  readonly key: string;
  /** The length of the list at opening. */
  readonly stored: number;
  start: number;
  end: number;
  /** The entries that have been read or set, by position. */
  readonly packed: LuaTable<number, string>;
  /** The positions of the stored entries that have been changed. */
  edited?: LuaSet<number>;
}

/** A key's slots are a sorted set of ids by time, so freeing one does not read the others. */
interface StoredSlots {
  total: number;
  mayBeNew: boolean;
  lifeMs: number;
  readonly key: string;
  size: number;
  /** The time of the oldest slot, if it is known. */
  oldest: number | undefined;
}

const PAIR = '<dd';
const PAIR_BYTES = 16;
/** An entry that has a span goes on with its length and its sum. */
const SPAN = '<I4d';
const READ_AHEAD = 32;

const { pack, unpack: read } = struct;
const command = redis.call;

/** Reads an entry from Redis, and returns it packed. */
function fetch({ key, stored, packed }: StoredLog, position: number): string {
  // If the next two entries on one side have been read from Redis, this is probably a scan, so more are read ahead.
  const isBackwards = position + 2 < stored && packed.has(position + 1) && packed.has(position + 2);
  const from = isBackwards ? Math.max(0, position - READ_AHEAD) : position;
  const to = packed.has(position - 1) && packed.has(position - 2) ? position + READ_AHEAD : position;
  if (from === to) {
    packed.set(position, command<string>('LINDEX', key, integer(position)));
  } else {
    let at = from;
    for (const entry of command<string[]>('LRANGE', key, integer(from), integer(to))) {
      if (!packed.has(at)) packed.set(at, entry);
      at++;
    }
  }
  return packed.get(position);
}

function entryAt(log: StoredLog, rank: number): string {
  return log.packed.get(log.start + rank) ?? fetch(log, log.start + rank);
}

function edit(log: StoredLog, rank: number, entry: string): void {
  const position = log.start + rank;
  log.packed.set(position, entry);
  if (position >= log.stored) return;
  log.edited ??= new LuaSet();
  log.edited.add(position);
}

const logMethods: EntryMethods<StoredLog> = {
  count() {
    return this.end - this.start;
  },
  timeAt(rank) {
    const [time] = read('<d', this.packed.get(this.start + rank) ?? entryAt(this, rank));
    return time;
  },
  valueAt(rank) {
    const [, value] = read(PAIR, this.packed.get(this.start + rank) ?? entryAt(this, rank));
    return value;
  },
  push(time, value) {
    this.packed.set(this.end, pack(PAIR, time, value));
    this.end++;
  },
  set(rank, time, value) {
    edit(this, rank, pack(PAIR, time, value) + string.sub(entryAt(this, rank), PAIR_BYTES + 1));
  },
  spanAt(rank) {
    const entry = entryAt(this, rank);
    return entry.length > PAIR_BYTES ? read(SPAN, entry, PAIR_BYTES + 1)[0] : 0;
  },
  spanSumAt(rank) {
    const entry = entryAt(this, rank);
    if (entry.length === PAIR_BYTES) return 0;
    const [, sum] = read(SPAN, entry, PAIR_BYTES + 1);
    return sum;
  },
  setSpan(rank, span, sum) {
    edit(this, rank, string.sub(entryAt(this, rank), 1, PAIR_BYTES) + pack(SPAN, span, sum));
  },
  dropOldest(count) {
    this.start += count;
  },
  remove: unsupported,
  flush() {
    const { key, packed, edited, start } = this;
    if (edited !== undefined) {
      for (const position of edited) command('LSET', key, integer(position), packed.get(position));
    }
    for (const position of $range(this.stored, this.end - 1)) command('RPUSH', key, packed.get(position));
    if (start > 0) command('LTRIM', key, integer(start), '-1');
    return start > 0;
  },
};

const slotMethods: EntryMethods<StoredSlots> = {
  count() {
    return this.size;
  },
  timeAt(rank) {
    if (rank === 0 && this.oldest !== undefined) return this.oldest;
    const index = integer(rank);
    return tonumber(command<string[]>('ZRANGE', this.key, index, index, 'WITHSCORES')[1]);
  },
  valueAt: unsupported,
  push(time, value) {
    this.mayBeNew ||= this.size === 0;
    this.oldest = this.size === 0 ? time : undefined;
    this.size += command<number>('ZADD', this.key, exact(time), integer(value));
  },
  set: unsupported,
  spanAt: unsupported,
  spanSumAt: unsupported,
  setSpan: unsupported,
  dropOldest(count) {
    this.oldest = undefined;
    this.size -= command<number>('ZREMRANGEBYRANK', this.key, '0', integer(count - 1));
  },
  remove(value) {
    this.oldest = undefined;
    this.size -= freeSlot(this.key, value);
  },
  flush: () => false,
};

const LOG = { __index: logMethods };
const SLOTS = { __index: slotMethods };

/** A log's entries are read on demand, and written when the script ends. */
export function openLog(key: string, total: number): StoredEntries {
  const stored = command<number>('LLEN', key);
  // Nearly every call reads both ends and pushes one entry, so the table is made with room for these three.
  const oldest = stored > 1 ? command<string>('LINDEX', key, '0') : undefined;
  const newest = stored > 0 ? command<string>('LINDEX', key, '-1') : undefined;
  const packed = { 0: oldest, [stored]: undefined, [stored - 1]: newest } as unknown as StoredLog['packed'];
  const log: StoredLog = {
    total,
    mayBeNew: stored === 0,
    lifeMs: 0,
    key,
    stored,
    start: 0,
    end: stored,
    packed,
  };
  return setmetatable(log, LOG);
}

export function openSlots(key: string): StoredEntries {
  // Every call needs the oldest slot. With fewer than two, the same reply also gives their count.
  const first = command<string[]>('ZRANGE', key, '0', '1', 'WITHSCORES');
  const slots: StoredSlots = {
    total: 0,
    mayBeNew: false,
    lifeMs: 0,
    key,
    size: first.length < 4 ? first.length / 2 : command<number>('ZCARD', key),
    oldest: first.length > 0 ? tonumber(first[1]) : undefined,
  };
  return setmetatable(slots, SLOTS);
}

/** Returns 1 if the slot was held, and otherwise 0. */
export function freeSlot(key: string, id: number): number {
  return command<number>('ZREM', key, integer(id));
}

function unsupported(): never {
  throw 'headgate: this algorithm does not use that operation';
}
