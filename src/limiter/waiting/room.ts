import { AbortWatch } from '../../base/abort-watch.js';
import { Agenda, appointment } from '../../base/agenda.js';
import type { Clock } from '../../base/clock.js';
import { RejectedError } from '../../base/errors.js';
import { andThen, type Eventually } from '../../base/eventually.js';
import type { Item } from '../../stores/store.js';
import type { Charge } from '../charge.js';
import { backlogBehind, earliestStart } from './estimate.js';
import { counterOf, type Denial, Lane, type Queue, type Refusal, type Waiter } from './queues.js';
import { Turns, type TurnsHost } from './turns.js';

export interface WaitTerms {
  /** `Infinity` for no bound. */
  readonly maxWait: number;
  /** By default, each set of keys is a caller. */
  readonly caller: string | undefined;
  readonly weight: number;
  readonly signal: AbortSignal | undefined;
}

/** Holds calls until they may go, and ends their waits: by deadline, by signal, by count and on closing. */
export class WaitingRoom implements TurnsHost {
  readonly attempt: (items: readonly Item[]) => Eventually<Charge>;
  readonly clock: Clock;
  readonly shared: boolean;
  readonly agenda: Agenda;
  private readonly maxWaiting: number;
  private readonly turns = new Turns(this);
  private readonly lanes = new Map<string, Lane>();
  private readonly waiters = new Set<Waiter>();
  private readonly aborts = new AbortWatch<Waiter>((waiter, reason) => this.fail(waiter, reason));

  constructor(attempt: WaitingRoom['attempt'], clock: Clock, shared: boolean, maxWaiting: number) {
    this.attempt = attempt;
    this.clock = clock;
    this.shared = shared;
    this.agenda = new Agenda(clock);
    this.maxWaiting = maxWaiting;
  }

  /** Ends in an allowed charge whose delay has been served, or in a refusal. Rejects on abort and on closing. */
  wait(items: readonly Item[], terms: WaitTerms): Eventually<Charge | Refusal> {
    terms.signal?.throwIfAborted();
    // With nobody to overtake and the answer at hand, most calls need no place in a lane.
    if (this.lanes.size > 0 || this.shared) return this.join(items, terms);
    return andThen(this.attempt(items), (charge) =>
      charge.decision.allowed ? this.serveDelay(charge, terms) : this.join(items, terms),
    );
  }

  /** Waits out a leaky bucket's delay, if the charge has one. */
  serveDelay(charge: Charge, terms: WaitTerms): Eventually<Charge | Refusal> {
    if (charge.decision.delayMs === 0) return charge;
    return this.enter(charge.items, terms, (waiter) => this.admit(waiter, charge));
  }

  /** Lets those who wait on these counters try again. */
  wake(items: readonly Item[]): void {
    if (this.lanes.size === 0) return;
    for (const item of items) this.turns.wake(counterOf(item));
  }

  close(): void {
    this.turns.batch(() => {
      for (const waiter of this.waiters) this.fail(waiter, new RejectedError('closed'));
    });
  }

  admit(waiter: Waiter, charge: Charge): void {
    const { decision } = charge;
    const startAt = decision.delayMs === 0 ? -Infinity : this.clock.now() + decision.delayMs;
    if (!this.waiters.has(waiter)) {
      void charge.cancel();
    } else if (decision.delayMs === 0) {
      this.end(waiter, charge);
    } else if (startAt > waiter.deadline) {
      const item = charge.items[charge.answers.findIndex(({ delayMs }) => delayMs === decision.delayMs)] as Item;
      const retryAfterMs = Math.ceil(startAt - waiter.deadline);
      const { name: limitName, size: limit } = item.limit;
      const denied = { ...decision, allowed: false, limitName, limit, remaining: 0, retryAfterMs, delayMs: 0 };
      this.end(waiter, { decision: { ...denied, reason: 'rate-limited' }, item, crowdedOut: false });
      void charge.cancel();
    } else {
      this.leaveLane(waiter);
      waiter.charge = charge;
      decision.delayMs = 0;
      this.setAlarm(waiter, startAt);
    }
  }

  mayWait(denial: Denial): boolean {
    const { waiter, charge, readyAt } = denial;
    const { reason } = charge.decision;
    const lane = waiter.lane as Lane;
    const late = reason === 'too-many-concurrent' ? this.clock.now() >= waiter.deadline : readyAt > waiter.deadline;
    const hopeless = late || readyAt === Infinity || reason === 'store-unavailable';
    if (hopeless || this.waiters.size > this.maxWaiting) {
      this.end(waiter, { ...this.refusal(denial, readyAt), crowdedOut: !hopeless });
      return false;
    }
    if (!lane.reviewed) this.review(lane, denial);
    return true;
  }

  fail(waiter: Waiter, error: unknown): void {
    if (!this.leave(waiter)) return;
    void waiter.charge?.cancel();
    waiter.reject(error);
  }

  private join(items: readonly Item[], terms: WaitTerms): Eventually<Charge | Refusal> {
    const counters = items.map(counterOf);
    const caller = terms.caller ?? callerOf(items);
    const id = JSON.stringify([caller, ...counters]);
    const lane = this.lanes.get(id);
    const queue = lane?.queue ?? this.turns.queueFor(counters);
    const full = this.waiters.size >= this.maxWaiting;
    const neverFits = items.some(({ cost, limit }) => cost > limit.maxCost);

    if (queue?.denial !== undefined && !neverFits) {
      const { denial } = queue;
      const index = counters.indexOf(queue.counter as string);
      const startAt = earliestStart(denial, items[index] as Item, backlogBehind(denial, lane, index));
      const late = misses(startAt, this.clock.now() + terms.maxWait);
      if (late || full) return { ...this.refusal(denial, startAt), crowdedOut: !late };
    } else if (neverFits || (full && queue !== undefined)) {
      return andThen(this.attempt(items), (charge) =>
        charge.decision.allowed
          ? this.serveDelay(charge, terms)
          : { decision: charge.decision, item: charge.item, crowdedOut: !neverFits },
      );
    }

    return this.enter(items, terms, (waiter) => {
      if (waiter.deadline < Infinity) this.setAlarm(waiter, waiter.deadline);
      if (lane !== undefined) return lane.add(waiter);
      const opened = new Lane(id, caller, counters);
      opened.add(waiter);
      this.lanes.set(id, opened);
      this.turns.open(opened);
    });
  }

  private enter(items: readonly Item[], terms: WaitTerms, place: (waiter: Waiter) => void): Promise<Charge | Refusal> {
    return new Promise((resolve, reject) => {
      const { maxWait, weight, signal } = terms;
      const deadline = maxWait === Infinity ? Infinity : this.clock.now() + maxWait;
      const waiter: Waiter = {
        items,
        weight,
        deadline,
        signal,
        resolve,
        reject,
        previous: undefined,
        next: undefined,
        lane: undefined,
        charge: undefined,
        alarm: undefined,
      };
      this.waiters.add(waiter);
      if (signal !== undefined) this.aborts.add(signal, waiter);
      place(waiter);
    });
  }

  /** Refuses those who joined before the first denial was known, and cannot make their deadlines. */
  private review(lane: Lane, denial: Denial): void {
    lane.reviewed = true;
    const index = denial.charge.deciding;
    let ahead = 0;
    for (const waiter of lane.waiters) {
      if (waiter === denial.waiter) continue;
      const item = waiter.items[index] as Item;
      const startAt = earliestStart(denial, item, ahead);
      if (misses(startAt, waiter.deadline)) this.end(waiter, this.refusal(denial, startAt));
      else ahead += item.cost;
    }
  }

  private setAlarm(waiter: Waiter, time: number): void {
    waiter.alarm ??= appointment(() => this.onAlarm(waiter));
    this.agenda.set(waiter.alarm, time);
  }

  private onAlarm(waiter: Waiter): void {
    if (waiter.charge !== undefined) {
      this.end(waiter, waiter.charge);
      return;
    }
    const now = this.clock.now();
    // A turn that is due at the deadline comes first.
    const due = waiter.lane?.queue as Queue;
    if (due.denial !== undefined && due.denial.readyAt <= now) this.turns.wake(due.counter as string);
    if (waiter.lane === undefined) return;
    // Only a denial ends a wait, and never a store that has yet to answer.
    const { denial } = waiter.lane.queue as Queue;
    if (denial === undefined) this.setAlarm(waiter, now + 1);
    else this.end(waiter, this.refusal(denial, denial.readyAt));
  }

  private refusal({ charge, readyAt }: Denial, startAt: number): Refusal {
    const retryAfterMs = Math.max(1, Math.ceil(Math.max(startAt, readyAt) - this.clock.now()));
    return { decision: { ...charge.decision, retryAfterMs }, item: charge.item, crowdedOut: false };
  }

  private end(waiter: Waiter, result: Charge | Refusal): void {
    if (this.waiters.has(waiter)) waiter.resolve(result);
    this.leave(waiter);
  }

  /** Says whether it was still there. */
  private leave(waiter: Waiter): boolean {
    if (!this.waiters.delete(waiter)) return false;
    if (waiter.signal !== undefined) this.aborts.delete(waiter.signal, waiter);
    if (waiter.alarm !== undefined) this.agenda.cancel(waiter.alarm);
    this.leaveLane(waiter);
    return true;
  }

  private leaveLane(waiter: Waiter): void {
    const { lane } = waiter;
    if (lane === undefined) return;
    lane.remove(waiter);
    if (lane.waiters.first === undefined) this.lanes.delete(lane.id);
    this.turns.left(waiter, lane);
  }
}

/** Waits are rounded up to whole milliseconds, so an estimate may be up to one late. */
function misses(startAt: number, deadline: number): boolean {
  return startAt >= deadline + 1 && deadline < Infinity;
}

function callerOf(items: readonly Item[]): string {
  return [...new Set(items.map(({ key }) => key))].join('\n');
}
