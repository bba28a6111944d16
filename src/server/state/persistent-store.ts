import { BANNED } from '../../algorithms/counter.js';
import { type Clock, systemClock } from '../../base/clock.js';
import { IS_SIDE_SCOPE } from '../../limiter/quotas/scopes.js';
import type { MemoryStore } from '../../stores/memory/memory-store.js';
import type { Snapshot } from '../../stores/memory/snapshot.js';
import { banTableOf } from '../../stores/memory/table-store.js';
import {
  allFit,
  type InProcessStore,
  type Item,
  isLongLimit,
  isQuotaLike,
  type Limit,
  type ListedBan,
  type ListedCounter,
  type Operation,
  type StoreAnswer,
} from '../../stores/store.js';
import type { Log } from '../log.js';
import type { Persistable } from './state-file.js';
import { type StateFileNeed, StateSaver } from './state-saver.js';

/**
 * Keeps the memory store in a file. Durable limits and bans are saved as they change, and all other limits at a clean
 * stop. The file is not created until there is something to keep.
 */
export class PersistentStore implements InProcessStore, Persistable {
  readonly shared = false;
  readonly inProcess = true;
  private readonly memory: MemoryStore;
  private readonly saver: StateSaver;
  private readonly clock: Clock;
  /** For each table that is saved as it changes, this holds the keys that have changed since the last save. */
  private readonly unsaved = new Map<string, Set<string>>();
  private need: StateFileNeed = 'none';
  /** Once the store has made a decision, its own rows are newer than those of any file that it opens. */
  private isInUse = false;
  private isClosing = false;

  constructor(memory: MemoryStore, path: string, log: Log, clock: Clock = systemClock) {
    this.clock = clock;
    this.memory = memory;
    this.saver = new StateSaver(path, this, log);
  }

  /** Returns the number of counters and bans. */
  get size(): number {
    return this.memory.size;
  }

  get overflows(): number {
    return this.memory.overflows;
  }

  register(limit: Limit): void {
    if (!limit.durable && limit.ban === 0) return;
    if (isQuotaLike(limit) || limit.ban > 0) this.need = 'required';
    else if (this.need === 'none') this.need = 'wanted';
    // This creates the limit's tables now. Otherwise the file's rows would be loaded into them during the first
    // request.
    this.memory.bind(limit, this.clock);
    if (limit.durable) this.keysOf(limit.id);
  }

  run(operation: Operation, clock?: Clock): StoreAnswer[] {
    const answers = this.memory.run(operation, clock);
    const { kind, items } = operation;
    this.isInUse = true;
    for (let index = 0; kind !== 'check' && index < items.length; index++) {
      const { limit, key, cost } = items[index] as Item;
      const answer = answers[index];
      if (limit.durable && allFit(answers) && (kind !== 'charge' || cost > 0))
        this.markChanged(limit.id, answer?.key ?? key);
      // A reset alone does not create the file, unless there may be a saved ban for it to lift.
      const liftsBan = kind === 'reset' && this.unsaved.has(banTableOf(limit));
      if (liftsBan || kind === 'block' || answer?.status === BANNED)
        this.markChanged(banTableOf(limit), answer?.key ?? key);
    }
    return answers;
  }

  listQuotas(prefixes: readonly string[]): AsyncIterable<readonly ListedCounter[]> {
    return this.memory.listQuotas(prefixes, this.clock);
  }

  listBans(scopes: ReadonlySet<string>): AsyncIterable<readonly ListedBan[]> {
    return this.memory.listBans(scopes, this.clock);
  }

  async copyUsage(from: Limit, to: Limit): Promise<void> {
    await this.memory.copyUsage(from, to, this.clock);
    for (const table of to.durable ? [to.id, banTableOf(to)] : [banTableOf(to)]) {
      for (const { tables } of this.memory.tables.exportParts(table, this.clock)) {
        for (const [key] of tables[table]?.rows ?? []) this.markChanged(table, key);
      }
    }
  }

  /** Opens the file if it exists or the adopted limits need it. It rejects if they require a file that is unusable. */
  open(): Promise<void> {
    const { need } = this;
    this.need = 'none';
    return this.saver.open(need);
  }

  /** Returns the durable tables in the file that no limit of the policy uses. */
  unclaimed(): string[] {
    const { tables } = this.memory;
    return tables.names.filter(
      (name) => isDurableTable(name) && !IS_SIDE_SCOPE.test(name) && tables.isUnclaimed(name, this.clock),
    );
  }

  async close(): Promise<void> {
    this.isClosing = true;
    if (!this.copy().next().done) this.saver.noteChange();
    await this.saver.close();
    await this.memory.close();
  }

  load(snapshot: Snapshot): void {
    const shouldLoad = ([name]: [string, unknown]): boolean => !this.isInUse || !this.memory.tables.hasRows(name);
    this.memory.import({ ...snapshot, tables: Object.fromEntries(Object.entries(snapshot.tables).filter(shouldLoad)) });
    for (const table in snapshot.tables) if (isDurableTable(table) || isBanTable(table)) this.keysOf(table);
  }

  *copy(): Generator<Snapshot> {
    const { tables } = this.memory;
    // Concurrency slots and unsettled reservations end with their process, so they are not saved.
    const kept = this.isClosing ? tables.names.filter((name) => !ENDS_WITH_PROCESS.test(name)) : this.unsaved.keys();
    for (const table of kept) yield* tables.exportParts(table, this.clock);
  }

  *changes(): Generator<Snapshot> {
    for (const [table, keys] of this.unsaved) {
      if (keys.size === 0) continue;
      yield this.memory.tables.exportKeys(table, keys);
      keys.clear();
    }
  }

  private markChanged(table: string, key: string): void {
    this.keysOf(table).add(key);
    this.saver.noteChange();
  }

  private keysOf(table: string): Set<string> {
    if (!this.unsaved.has(table)) this.unsaved.set(table, new Set());
    return this.unsaved.get(table) as Set<string>;
  }
}

const ENDS_WITH_PROCESS = /:concurrent:|^unsettled\//;

function isBanTable(name: string): boolean {
  return name.endsWith(':ban');
}

/** A table of counters is named `SCOPE:ALGORITHM:PERIOD`. */
function isDurableTable(name: string): boolean {
  const [scope = '', algorithm, per] = name.split(':');
  return (
    algorithm === 'quota' ||
    (!scope.startsWith('reservation/') && isLongLimit({ algorithm, per: Number(per) } as Limit))
  );
}
