import { charge, chargePlain } from '../../algorithms/charge.js';
import { type Answer, type Counter, createCounter, FITS } from '../../algorithms/counter.js';
import { keepsEntries } from '../../algorithms/state.js';
import type { Clock } from '../../base/clock.js';
import type { BoundLimit, BoundLimits, Item, Limit } from '../store.js';
import type { CounterTable } from './counter-table.js';
import { ABSENT, type KeyTable, rowOf } from './key-table.js';

/** The fast path for one limit. If the key is known and is not banned, its row is charged in place. */
export class BoundTable implements BoundLimit {
  readonly counter: Counter;
  readonly clock: Pick<Clock, 'now'>;
  private readonly counters: CounterTable;
  private readonly table: KeyTable;
  private readonly bans: KeyTable;
  /** The largest cost that `chargePlain` can handle. */
  private readonly maxPlainCost: number;
  private readonly isQuota: boolean;
  private readonly answersDenials: boolean;
  private place = ABSENT;

  constructor(counters: CounterTable, limit: Limit) {
    const { algorithm } = limit;
    this.counters = counters;
    this.table = counters.table;
    this.bans = counters.bans.table;
    this.clock = counters.clock;
    this.counter = createCounter(limit, counters.counter.algorithm, counters.counter.entries);
    this.maxPlainCost = algorithm === 'leaky-bucket' || keepsEntries(algorithm) ? 0 : limit.maxCost;
    this.isQuota = algorithm === 'quota';
    // A denial may start a ban, and on a quota the key may have been granted more.
    this.answersDenials = limit.ban === 0 && !this.isQuota;
  }

  take(key: string, cost: number, origin?: string): Answer | undefined {
    const { counter } = this;
    // The full path reads the clock itself.
    if (cost <= this.maxPlainCost) counter.now = this.clock.now();
    if (this.load(key, cost)) {
      if (chargePlain(counter)) this.save();
      if (counter.status === FITS || this.answersDenials) return counter;
    }
    // A new key may have to be counted under its origin, which only the store's full answer can say.
    return this.isQuota || origin !== undefined ? undefined : this.takeInFull(key, cost);
  }

  /** Copies the key's row to `counter`, whose `now` must be set. Returns false if `chargePlain` cannot decide the call. */
  load(key: string, cost: number): boolean {
    if (cost === 0 || cost > this.maxPlainCost) return false;
    if ((this.bans.size > 0 || this.isQuota) && this.isExceptional(key)) return false;
    const { table, counter } = this;
    const place = table.placeOf(key);
    if (place === ABSENT) return false;
    table.shardOf(place).read(rowOf(place), counter);
    counter.cost = cost;
    this.place = place;
    return true;
  }

  save(): void {
    const { table, place } = this;
    table.write(table.shardOf(place), rowOf(place), this.counter);
  }

  /** Returns whether the key may be banned, or a quota's period has ended and its calendar is out of date. */
  private isExceptional(key: string): boolean {
    const { now, params } = this.counter;
    if (this.isQuota && !(now >= (params.calendar[1] as number) && now < (params.calendar[2] as number))) return true;
    return this.bans.size > 0 && this.bans.placeOf(key) !== ABSENT;
  }

  private takeInFull(key: string, cost: number): Answer {
    const { counters } = this;
    const { counter } = counters;
    counter.params = this.counter.params;
    counter.cost = cost;
    counters.load(key, undefined);
    charge(counters.counterAsList, 0, true);
    counters.save();
    return counter;
  }
}

/** The fast path for several limits. It charges copies of the rows, and saves them only if every limit allows the call. */
export class BoundTables implements BoundLimits {
  private readonly tables: readonly BoundTable[];
  private readonly answers: readonly Answer[];

  constructor(tables: readonly BoundTable[]) {
    this.tables = tables;
    this.answers = tables.map(({ counter }) => counter);
  }

  take(items: readonly Pick<Item, 'key' | 'cost'>[]): readonly Answer[] | undefined {
    const { tables } = this;
    let previous: BoundTable | undefined;
    for (let index = 0; index < tables.length; index++) {
      const table = tables[index] as BoundTable;
      const { key, cost } = items[index] as Item;
      const { counter, clock } = table;
      // Reading the clock takes as long as charging a limit.
      counter.now = clock === previous?.clock ? previous.counter.now : clock.now();
      if (!table.load(key, cost) || !chargePlain(counter) || counter.status !== FITS) return undefined;
      previous = table;
    }
    for (let index = 0; index < tables.length; index++) (tables[index] as BoundTable).save();
    return this.answers;
  }
}
