import { Agenda } from '../base/agenda.js';
import { type Clock, systemClock } from '../base/clock.js';
import type { Eventually } from '../base/eventually.js';
import {
  type BoundLimit,
  type Item,
  type Limit,
  type Operation,
  operation,
  type Store,
  type StoreAnswer,
} from '../stores/store.js';
import { type Books, Charge, isSlot } from './charge.js';
import { type NamedLimit, updateCalendar } from './limit.js';
import { WaitingRoom } from './waiting/room.js';

export const DEFAULT_MAX_WAITING = 100_000;

/** The one primitive, "check these limits, then charge all or none", on which limiters and rules both stand. */
export class Engine implements Books {
  readonly clock: Clock;
  readonly renewals: Agenda;
  readonly waiting: WaitingRoom;
  readonly store: Store;
  readonly inProcess: boolean;
  /** Only a clock that the user gave overrides the store's own. */
  private readonly givenClock: Clock | undefined;
  /** From a random start, so that processes do not name their slots alike. */
  private lastSlot = 0;

  constructor(store: Store, clock: Clock | undefined, maxWaiting: number) {
    this.store = store;
    this.inProcess = 'inProcess' in store;
    this.givenClock = clock;
    this.clock = clock ?? systemClock;
    this.renewals = new Agenda(this.clock, true);
    this.waiting = new WaitingRoom((items) => this.charge(items, false), this.clock, store.shared, maxWaiting);
  }

  charge(items: readonly Item[], mayBan: boolean): Eventually<Charge> {
    const holdsSlots = items.some(isSlot);
    const answers = this.run({ kind: 'charge', items, mayBan, slot: holdsSlots ? this.nextSlot() : 0 });
    if (answers instanceof Promise) return answers.then((settled) => this.open(items, settled, holdsSlots));
    return this.open(items, answers, holdsSlots);
  }

  /** A charge that holds no slot and will not be corrected, so that the answers are all there is to it. */
  take(items: readonly Item[]): Eventually<StoreAnswer[]> {
    return this.run({ kind: 'charge', items, mayBan: true, slot: 0 });
  }

  /** Throws if the store cannot honour the limit. */
  adopt(limit: Limit): void {
    this.store.adopt?.(limit, this.givenClock);
  }

  /** The store's short cut for one limit, if it has one and the limit needs no calendar and no slot. */
  bind(limit: Limit): BoundLimit | undefined {
    const plain = limit.algorithm !== 'quota' && limit.algorithm !== 'concurrent';
    return plain ? this.store.bind?.(limit, this.givenClock) : undefined;
  }

  check(items: readonly Item[]): Eventually<StoreAnswer[]> {
    return this.run(operation('check', items));
  }

  adjust(items: readonly Item[]): Eventually<unknown> {
    return this.change('adjust', items);
  }

  /** Any of these may make room, so waiters on the same counters try again. */
  change(kind: 'adjust' | 'block' | 'reset', items: readonly Item[]): Eventually<unknown> {
    const done = this.run(operation(kind, items));
    this.waiting.wake(items);
    return done;
  }

  private open(items: readonly Item[], answers: readonly StoreAnswer[], holdsSlots: boolean): Charge {
    const charge = new Charge(this, items, answers);
    if (holdsSlots) charge.keepSlots();
    return charge;
  }

  run(asked: Operation): Eventually<StoreAnswer[]> {
    for (const { limit } of asked.items) {
      if (limit.algorithm === 'quota') updateCalendar(limit as NamedLimit, this.clock);
      if (limit.fallback !== undefined) updateCalendar(limit.fallback as NamedLimit, this.clock);
    }
    return this.store.run(asked, this.givenClock);
  }

  private nextSlot(): number {
    this.lastSlot ||= Number((crypto.getRandomValues(new BigUint64Array(1))[0] as bigint) >> 12n);
    return ++this.lastSlot;
  }
}
