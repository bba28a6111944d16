import { adjust, charge, check } from '../../algorithms/charge.js';
import type { Counter } from '../../algorithms/counter.js';
import { type Clock, systemClock } from '../../base/clock.js';
import { Emitter, type Listenable } from '../../base/events.js';
import { pause } from '../../base/next-task.js';
import { checkFields, readCount } from '../../base/options.js';
import { shareOf } from '../share.js';
import {
  answerFor,
  type InProcessStore,
  type Item,
  type Limit,
  type ListedBan,
  type ListedCounter,
  type Operation,
  type StoreAnswer,
  type StoreEvents,
} from '../store.js';
import { warn } from '../warn.js';
import { BanTable } from './ban-table.js';
import { BoundTable } from './bound-table.js';
import { CounterTable, type OnFull } from './counter-table.js';
import type { KeyTable } from './key-table.js';
import { exportRows, type SnapshotRow } from './snapshot.js';

export interface MemoryStoreOptions {
  /**
   * The most keys per limit. Past it, idle keys go first and then the least used; a quota or `concurrent` limit
   * forgets nothing, and answers new keys with `store-unavailable`. Default 1,000,000.
   */
  maxKeys?: number | undefined;
  /** The store enforces each limit divided by this number. Default 1. */
  instances?: number | undefined;
}

/** Returns the name of a limit's ban table. Its counter table is named by its `id`. */
export function banTableOf({ scope }: Pick<Limit, 'scope'>): string {
  return `${scope}:ban`;
}

type Events = Pick<StoreEvents, 'warning'>;

const WARNING_INTERVAL_MS = 60_000;

/** Keeps usage in this process. Middleware with no store has one, and so its bundle needs no code for snapshots. */
export class TableStore implements InProcessStore, Listenable<Events> {
  readonly shared: boolean = false;
  readonly inProcess = true;
  /** How many calls found their limit's table full, and got no counter of their own. */
  overflows = 0;
  private readonly events = new Emitter<Events>('warning');
  readonly on: Listenable<Events>['on'] = (name, listener) => this.events.on(name, listener);
  private readonly warnedAt = new Map<string, number>();
  private readonly maxKeys: number;
  private readonly instances: number;
  private readonly counters = new Map<string, CounterTable>();
  private readonly bans = new Map<string, BanTable>();

  constructor(options: MemoryStoreOptions) {
    checkFields('memoryStore()', options, ['maxKeys', 'instances']);
    this.maxKeys = readCount('maxKeys', options.maxKeys ?? 1_000_000, 1);
    this.instances = readCount('instances', options.instances ?? 1, 1);
  }

  /** How many counters and bans it holds, with expired ones that have not been swept yet. */
  get size(): number {
    return [...this.counters.values(), ...this.bans.values()].reduce((sum, { table }) => sum + table.size, 0);
  }

  run({ kind, items, slot, mayBan }: Operation, clock: Clock = systemClock): StoreAnswer[] {
    if (kind === 'charge' && items.length === 1) {
      // The most common operation is handled without allocating two lists.
      const counters = this.load(items[0] as Item, clock);
      charge(counters.counterAsList, slot, mayBan);
      return [saveAndAnswer(counters)];
    }
    if (kind === 'charge' || kind === 'check') {
      const loaded = items.map((item) => this.load(item, clock));
      const loadedCounters = loaded.map(loadedCounter);
      if (kind === 'charge') charge(loadedCounters, slot, mayBan);
      else loadedCounters.forEach(check);
      return loaded.map(saveAndAnswer);
    }
    for (const item of items) {
      const counters = this.countersOf(item.limit, clock);
      if (kind === 'block') {
        counters.bans.set(item.key, item.cost);
      } else if (kind === 'reset') {
        counters.reset(item.key, slot);
      } else if (!isWiped(item, counters)) {
        adjust(this.load(item, clock).counter);
        counters.save();
      }
    }
    return [];
  }

  bind(limit: Limit, clock: Clock = systemClock): BoundTable {
    return new BoundTable(this.countersOf(limit, clock), shareOf(limit, this.instances));
  }

  async *listQuotas(prefixes: readonly string[], clock: Clock = systemClock): AsyncGenerator<ListedCounter[]> {
    for (const name of this.tableNames()) {
      const [scope = '', algorithm] = name.split(':');
      if (algorithm !== 'quota' || !prefixes.some((prefix) => scope.startsWith(prefix))) continue;
      for (const rows of this.rowsOf(name, clock)) {
        yield rows.map(([key, time, used]) => ({ scope, key, used, time }));
        await pause();
      }
    }
  }

  async *listBans(scopes: ReadonlySet<string>, clock: Clock = systemClock): AsyncGenerator<ListedBan[]> {
    for (const scope of scopes) {
      for (const rows of this.rowsOf(banTableOf({ scope }), clock)) yield rows.map(([key]) => ({ scope, key }));
    }
  }

  /** Forgets everything, and stops its timers. */
  async close(): Promise<void> {
    for (const counters of this.counters.values()) counters.clear();
  }

  protected tableNames(): string[] {
    return [...this.counters.keys()];
  }

  protected *rowsOf(name: string, clock: Clock): Generator<SnapshotRow[]> {
    const counters = this.counters.get(name);
    const table = (counters ?? this.bans.get(name.split(':')[0] as string))?.table;
    for (const shard of table?.shards() ?? []) yield exportRows(shard, (counters?.clock ?? clock).now());
  }

  /** Is told of each new table. Its rows are in the time of `own`. */
  protected tableAdded(_name: string, _table: KeyTable, _own: Pick<Clock, 'now'>, _clock: Clock): void {}

  private load(item: Item, clock: Clock): CounterTable {
    const counters = this.countersOf(item.limit, clock);
    const { counter } = counters;
    counter.params = shareOf(item.limit, this.instances);
    counter.cost = item.cost;
    counter.receipt = item.receipt;
    counters.load(item.key, item.origin);
    return counters;
  }

  protected countersOf(limit: Limit, clock: Clock): CounterTable {
    return this.counters.get(limit.id) ?? this.addCounters(limit, clock);
  }

  private addCounters(limit: Limit, clock: Clock): CounterTable {
    let bans = this.bans.get(limit.scope);
    if (bans === undefined) {
      bans = new BanTable(clock);
      this.bans.set(limit.scope, bans);
      this.tableAdded(banTableOf(limit), bans.table, clock, clock);
    }
    const counters = new CounterTable(limit, clock, bans, this.maxKeys, (...facts) => this.noteFull(clock, ...facts));
    this.counters.set(limit.id, counters);
    this.tableAdded(limit.id, counters.table, counters.clock, clock);
    return counters;
  }

  private noteFull(clock: Clock, ...[{ scope }, outcome]: Parameters<OnFull>): void {
    this.overflows++;
    if (clock.now() < (this.warnedAt.get(scope) ?? -Infinity) + WARNING_INTERVAL_MS) return;
    this.warnedAt.set(scope, clock.now());
    const message = `The limit ${scope} has reached maxKeys (${this.maxKeys}), so some new keys are ${outcome}`;
    warn(this.events, 'table-full', message);
  }
}

/**
 * Returns whether the item would refund a charge that a reset has erased. Freeing a slot is always safe, because it
 * goes by id.
 */
function isWiped({ limit, key, cost, receipt }: Item, { resets }: CounterTable): boolean {
  return cost < 0 && limit.algorithm !== 'concurrent' && receipt !== undefined && resets.hasWiped(key, receipt);
}

function loadedCounter(counters: CounterTable): Counter {
  return counters.counter;
}

function saveAndAnswer(counters: CounterTable): StoreAnswer {
  counters.save();
  return answerFor(counters.key, counters.counter);
}
