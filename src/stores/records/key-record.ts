import type { Counter } from '../../algorithms/counter.js';
import { emptyHistory, type History } from '../../algorithms/history.js';
import { countsInWindows, keepsEntries } from '../../algorithms/state.js';
import { isRecord } from '../../base/options.js';
import { counterKind, type Limit, type ListedBan, type ListedCounter } from '../store.js';
import { isShortened, pageKey, parseRecordKey } from './keys.js';
import { type LogNode, PagedEntries, type PageStorage } from './paged-entries.js';
import type { RecordView } from './view.js';

/** The readings of a limiter's own clock, which replace the store's time. */
export interface Times {
  readonly now: number;
  readonly wallNow: number;
}

/** Each part of a record starts with its expiry. JSON writes an expiry of `Infinity` as `null`. */
type Part = [expiresAt: number | null, ...rest: unknown[]];
type Parts = Record<string, Part | undefined>;
type CounterPart = [expiresAt: number | null, time: number, used: number, extra: number, nodes?: LogNode[]];
/** A ban that can grow is kept past its end, with the count of the key's offences. */
type BanPart = [expiresAt: number, endsAt?: number, offences?: number];
type HistoryPart = [until: number, history: History];

interface PartNames {
  readonly counter: string;
  readonly history: string;
}

/** A string that has just been joined is slow to use as a property's name. */
const partNames = new WeakMap<Limit, PartNames>();

const BAN = 'ban';
/** If the record's own key has been shortened, this part has the scope and the key in full. It keeps nothing alive. */
const NAME = 'name';
/** Records live this much longer under a limiter's own clock, which may run slower than the store's, as a test's does. */
const OWN_CLOCK_GRACE_MS = 60_000;
const MIN_EXPIRY_STEP_MS = 2000;
const MAX_EXPIRY_STEP_MS = 86_400_000;

/**
 * Everything that is stored for one key in one scope: its ban, and a counter and perhaps a history for each algorithm
 * and period that it has been used with. The value is a JSON object with a part for each.
 */
export class KeyRecord {
  /** Whether the record must be written. */
  changed = false;
  private readonly key: string;
  private readonly view: RecordView;
  private readonly parts: Parts;
  /** These are of the call that is using the record. */
  private limit: Limit;
  private names: PartNames;
  private times: Times | undefined = undefined;

  constructor(view: RecordView, key: string, limit: Limit) {
    this.view = view;
    this.key = key;
    this.limit = limit;
    this.names = partNamesOf(limit);
    this.parts = readParts(view, key);
  }

  /** Chooses the limit and the clock that the other members work with. */
  select(limit: Limit, times: Times | undefined): this {
    if (limit !== this.limit) this.names = partNamesOf(limit);
    this.limit = limit;
    this.times = times;
    return this;
  }

  /** The time by which the limit's counter is kept. */
  get now(): number {
    return this.timeOf(this.limit.algorithm === 'quota');
  }

  /** Notes the key that the record is for, where that cannot be read from the record's own key. */
  nameAs(key: string): void {
    if (isShortened(this.key)) this.parts[NAME] = [0, this.limit.scope, key];
  }

  get hasCounter(): boolean {
    return this.counterPart !== undefined;
  }

  /** Returns whether the counter may lack usage that was seen at `time`: it is older, or is a window that began later. */
  mayLackUsageOf(time: number): boolean {
    const part = this.counterPart;
    return part === undefined || part[1] < time || (countsInWindows(this.limit.algorithm) && part[3] > time);
  }

  get banLeft(): number {
    const part = this.banPart;
    return part === undefined ? 0 : Math.max(0, (part[1] ?? part[0]) - this.timeOf(false));
  }

  get offences(): number {
    const part = this.banPart;
    return part !== undefined && part[0] > this.timeOf(false) ? (part[2] ?? 0) : 0;
  }

  /** Bans the key for `ms` from now, and remembers its offences for `quietMs` more. 0 lifts the ban. */
  ban(ms: number, offences = 0, quietMs = 0): void {
    const endsAt = this.timeOf(false) + ms;
    if (offences > 0) this.write(BAN, [endsAt + quietMs, endsAt, offences]);
    else if (ms > 0 || this.banPart !== undefined) this.write(BAN, [endsAt]);
  }

  load(counter: Counter): void {
    const [expiresAt, time, used, extra, nodes = []] = this.counterPart ?? [0, 0, 0, 0];
    const { algorithm } = this.limit;
    counter.expiresAt = expiresAt ?? Infinity;
    counter.time = time;
    counter.used = used;
    counter.extra = extra;
    if (!keepsEntries(algorithm)) return;
    counter.entries = new PagedEntries(nodes, used, algorithm === 'sliding-log' ? this.pageStorage() : undefined);
  }

  /** Must follow each operation on a loaded counter, because even a check drops a log's expired entries. */
  save(counter: Counter): void {
    const { algorithm, durable } = this.limit;
    const stored = this.counterPart;
    const entries = keepsEntries(algorithm) ? (counter.entries as PagedEntries) : undefined;
    if (entries !== undefined) counter.used = entries.total;
    if (stored !== undefined && entries !== undefined) stored[2] = entries.total;
    if (!counter.changed) return;
    // This is how a window that the store has lost and begun again is recognised.
    if (durable && stored === undefined && countsInWindows(algorithm)) counter.extra = counter.now;
    const part: CounterPart = [counter.expiresAt, counter.time, counter.used, counter.extra];
    if (entries !== undefined) part.push(entries.nodes);
    this.write(this.names.counter, part);
  }

  removeCounter(): void {
    if (this.hasCounter) this.write(this.names.counter, undefined);
  }

  get history(): History | undefined {
    return this.historyPart?.[1];
  }

  /** Keeps the counter's history at least until `until`. */
  setHistory(changes: Partial<History>, until: number): void {
    const latest = Math.min(Number.MAX_VALUE, Math.max(until, this.historyPart?.[0] ?? 0));
    this.write(this.names.history, [latest, { ...emptyHistory(), ...changes }]);
  }

  /** Takes the ban of `other` if it ends later, and its counter if it has more usage. */
  merge(other: KeyRecord): void {
    const usageIn = (part: CounterPart | undefined): number =>
      part !== undefined && (part[0] ?? Infinity) > this.now ? part[2] : -1;
    if (usageIn(other.counterPart) > usageIn(this.counterPart)) this.write(this.names.counter, other.counterPart);
    this.nameAs(nameOf(other.key, other.parts)[1]);
    if ((other.banLeft - this.banLeft || other.offences - this.offences) > 0) this.write(BAN, other.parts[BAN]);
  }

  /** Writes the record to the view if it has changed, without the parts that have expired. */
  flush(): void {
    if (!this.changed) return;
    const { parts } = this;
    let life = 0;
    for (const name in parts) {
      const part = parts[name];
      const left = part === undefined ? 0 : (part[0] ?? Infinity) - this.timeOf(name.startsWith('q'));
      if (left <= 0 && name !== NAME) parts[name] = undefined;
      life = Math.max(life, left);
    }
    // With a step of one period, a key in steady use changes its expiry about once in each.
    const stepMs = Math.ceil(Math.min(MAX_EXPIRY_STEP_MS, Math.max(MIN_EXPIRY_STEP_MS, this.limit.per)));
    this.store(this.key, life > 0 ? JSON.stringify(parts) : '', life, stepMs);
  }

  private get counterPart(): CounterPart | undefined {
    return this.parts[this.names.counter] as CounterPart | undefined;
  }

  private get banPart(): BanPart | undefined {
    return this.parts[BAN] as BanPart | undefined;
  }

  private get historyPart(): HistoryPart | undefined {
    return this.parts[this.names.history] as HistoryPart | undefined;
  }

  private timeOf(isQuota: boolean): number {
    if (this.times === undefined) return this.view.now;
    return isQuota ? this.times.wallNow : this.times.now;
  }

  private write(name: string, part: Part | undefined): void {
    this.parts[name] = part;
    this.changed = true;
  }

  private store(key: string, value: string, lifeMs: number, stepMs: number): void {
    this.view.set(key, value, lifeMs + (this.times === undefined ? 0 : OWN_CLOCK_GRACE_MS), stepMs);
  }

  private pageStorage(): PageStorage {
    return {
      load: (id) => {
        const nodes = this.view.getJson<LogNode[]>(pageKey(id));
        // Without a lock, the page may only have been replaced. Writing the record shows whether that has happened.
        this.changed ||= nodes === undefined;
        return nodes;
      },
      add: (nodes, latestTime) => {
        const id = crypto.randomUUID().slice(-17);
        this.store(pageKey(id), JSON.stringify(nodes), latestTime + this.limit.per - this.now, MIN_EXPIRY_STEP_MS);
        return id;
      },
      remove: (id) => this.view.set(pageKey(id), '', 0, MIN_EXPIRY_STEP_MS),
    };
  }
}

function partNamesOf(limit: Limit): PartNames {
  let names = partNames.get(limit);
  if (names === undefined) {
    names = { counter: counterKind(limit), history: `${counterKind(limit)}!` };
    partNames.set(limit, names);
  }
  return names;
}

/** Returns the quota counters in a record that outlast `now`. */
export function quotasIn(view: RecordView, recordKey: string, now: number): ListedCounter[] {
  const parts = readParts(view, recordKey);
  const [scope, key] = nameOf(recordKey, parts);
  return Object.entries(parts).flatMap(([name, part]) => {
    const [expiresAt, time, used] = part as CounterPart;
    return /^q\d+$/.test(name) && (expiresAt ?? Infinity) > now ? { scope, key, used, time } : [];
  });
}

/** Returns the record's scope and key if it has a ban, which may have ended. */
export function banIn(view: RecordView, recordKey: string): ListedBan[] {
  const parts = readParts(view, recordKey);
  const [scope, key] = nameOf(recordKey, parts);
  return parts[BAN] === undefined ? [] : [{ scope, key }];
}

/** A damaged record counts as none. An error here would pass for an outage, and so affect every other key. */
function readParts(view: RecordView, key: string): Parts {
  const parts = view.getJson(key);
  if (!isRecord(parts)) return {};
  for (const name in parts) if (!isSound(name, parts[name])) return {};
  return parts as Parts;
}

function isSound(name: string, part: unknown): boolean {
  if (!Array.isArray(part)) return false;
  if (name === NAME) return true;
  if (name.endsWith('!')) return isRecord(part[1]);
  if (name === BAN) return startsWithNumbers(part, part.length);
  const nodes: unknown = part.length > 4 ? part[4] : [];
  return startsWithNumbers(part, 4) && Array.isArray(nodes) && nodes.every((node) => startsWithNumbers(node, 2));
}

/** JSON writes `Infinity` as `null`. */
function startsWithNumbers(list: unknown, count: number): boolean {
  if (!Array.isArray(list)) return false;
  for (let at = 0; at < count; at++) if (typeof list[at] !== 'number' && list[at] !== null) return false;
  return true;
}

function nameOf(recordKey: string, parts: Parts): [scope: string, key: string] {
  return parseRecordKey(recordKey) ?? [String(parts[NAME]?.[1]), String(parts[NAME]?.[2])];
}
