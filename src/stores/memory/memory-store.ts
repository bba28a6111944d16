import { type Clock, systemClock } from '../../base/clock.js';
import type { BoundLimits, Limit } from '../store.js';
import { BoundTables } from './bound-table.js';
import type { KeyTable } from './key-table.js';
import type { Snapshot, SnapshotRow } from './snapshot.js';
import { TableRegistry } from './table-registry.js';
import { banTableOf, type MemoryStoreOptions, TableStore } from './table-store.js';

export type { MemoryStoreOptions };

/** Keeps usage in this process. */
export function memoryStore(options: MemoryStoreOptions = {}): MemoryStore {
  return new MemoryStore(options);
}

/** A store in this process whose usage can be saved, loaded and copied. */
export class MemoryStore extends TableStore {
  /** The state file saves and loads these tables in parts. */
  readonly tables = new TableRegistry();

  bindAll(limits: readonly Limit[], clock?: Clock): BoundLimits {
    return new BoundTables(limits.map((limit) => this.bind(limit, clock)));
  }

  async copyUsage(from: Limit, to: Limit, clock: Clock = systemClock): Promise<void> {
    this.countersOf(to, clock);
    await this.tables.copy(from.id, to.id, clock);
    await this.tables.copy(banTableOf(from), banTableOf(to), clock);
  }

  /** Returns all usage and bans, as data for `JSON.stringify` and `import`. */
  export(): Snapshot {
    return this.tables.export();
  }

  /**
   * Loads what `export` returned, replacing the state of the same keys. A damaged snapshot throws and changes nothing.
   */
  import(snapshot: Snapshot): void {
    this.tables.import(snapshot);
  }

  override async close(): Promise<void> {
    this.tables.forgetImported();
    await super.close();
  }

  protected override tableNames(): string[] {
    return this.tables.names;
  }

  protected override rowsOf(name: string, clock: Clock): Generator<SnapshotRow[]> {
    return this.tables.rowsOf(name, clock);
  }

  protected override tableAdded(name: string, table: KeyTable, own: Pick<Clock, 'now'>, clock: Clock): void {
    this.tables.add(name, table, own, clock);
  }
}
