import { type Agenda, appointment } from '../../base/agenda.js';
import type { Clock } from '../../base/clock.js';
import type { Eventually } from '../../base/eventually.js';
import { FairQueue } from '../../base/fair-queue.js';
import type { Item } from '../../stores/store.js';
import type { Charge } from '../charge.js';
import { counterOf, type Denial, type Lane, type Queue, type Waiter } from './queues.js';

/** Nothing tells this process of a slot that another one frees. */
const SHARED_SLOT_POLL_MS = 50;
const MAX_ATTEMPTS_AT_ONCE = 256;

export interface TurnsHost {
  readonly clock: Clock;
  readonly agenda: Agenda;
  readonly shared: boolean;
  attempt(items: readonly Item[]): Eventually<Charge>;
  /** The waiter was charged, even if it has left meanwhile. */
  admit(waiter: Waiter, charge: Charge): void;
  /** The waiter was denied. Says whether it waits on; if not, it has been taken out. */
  mayWait(denial: Denial): boolean;
  fail(waiter: Waiter, error: unknown): void;
}

/**
 * Decides whose turn it is. A lane stands in the queue of the counter that holds it up, so that it blocks nobody on
 * its other counters; and before it tries, it takes a turn in every other queue that it would otherwise jump.
 */
export class Turns {
  private readonly host: TurnsHost;
  private readonly queues = new Map<string, Queue>();
  /** A work list in place of recursion, which 100,000 waiters would overflow. */
  private readonly runnable = new Set<Queue>();
  private running = false;

  constructor(host: TurnsHost) {
    this.host = host;
  }

  /** The queue that a lane on these counters would have to join. */
  queueFor(counters: readonly string[], except: readonly Queue[] = []): Queue | undefined {
    for (const counter of counters) {
      const queue = this.queues.get(counter);
      if (queue !== undefined && !except.includes(queue)) return queue;
    }
    return undefined;
  }

  /** Adds a lane that has its first waiter. */
  open(lane: Lane): void {
    this.move(lane, this.queueFor(lane.counters) ?? this.createQueue(undefined));
    this.run();
  }

  /** To be called when `waiter` has left `lane`. */
  left(waiter: Waiter, lane: Lane): void {
    const queue = lane.queue as Queue;
    if (lane.waiters.first === undefined) this.move(lane, undefined);
    if (queue.woken === lane) queue.woken = undefined;
    if (queue.denial?.waiter === waiter) this.rouse(queue);
    this.run();
  }

  /** Lets a counter's queue try again now. */
  wake(counter: string): void {
    const queue = this.queues.get(counter);
    if (queue === undefined) return;
    queue.stale = queue.busy;
    queue.woken = queue.denial?.waiter.lane ?? queue.woken;
    this.rouse(queue);
    this.run();
  }

  /** Runs `action`, and starts no turn until it has ended. */
  batch(action: () => void): void {
    const { running } = this;
    this.running = true;
    action();
    this.running = running;
    this.run();
  }

  private createQueue(counter: string | undefined): Queue {
    const alarm = appointment(() => this.wake(counter as string));
    const queue: Queue = {
      counter,
      lanes: new FairQueue(),
      alarm,
      denial: undefined,
      woken: undefined,
      busy: false,
      stale: false,
    };
    if (counter !== undefined) this.queues.set(counter, queue);
    return queue;
  }

  private rouse(queue: Queue): void {
    queue.denial = undefined;
    this.host.agenda.cancel(queue.alarm);
    this.runnable.add(queue);
  }

  private move(lane: Lane, queue: Queue | undefined): void {
    if (lane.queue !== undefined) {
      lane.queue.lanes.remove(lane);
      this.runnable.add(lane.queue);
    }
    lane.queue = queue;
    if (queue === undefined) return;
    queue.lanes.push(lane, (lane.waiters.first as Waiter).weight);
    this.runnable.add(queue);
  }

  private run(): void {
    if (this.running) return;
    this.running = true;
    for (const queue of this.runnable) {
      this.runnable.delete(queue);
      while (!queue.busy && queue.denial === undefined && this.takeTurn(queue));
    }
    this.running = false;
  }

  /** Says whether there was anyone to take it. */
  private takeTurn(queue: Queue): boolean {
    const lane = queue.lanes.peek();
    if (lane === undefined) {
      if (queue.counter !== undefined && this.queues.get(queue.counter) === queue) this.queues.delete(queue.counter);
      return false;
    }
    lane.passed.push(queue);
    const other = queue.woken === lane ? undefined : this.queueFor(lane.counters, lane.passed);
    queue.woken = undefined;
    if (other === undefined) this.attempt(queue, lane);
    else this.move(lane, other);
    return true;
  }

  private attempt(queue: Queue, lane: Lane): void {
    lane.passed.length = 0;
    const waiters = nextAttempts(lane, this.host.shared && queue.lanes.size === 1);
    const fail = (error: unknown): void => {
      for (const waiter of waiters) this.host.fail(waiter, error);
    };
    try {
      const charges = waiters.map((waiter) => this.host.attempt(waiter.items));
      if (!charges.some((charge) => charge instanceof Promise)) {
        this.conclude(queue, waiters, charges as Charge[]);
        return;
      }
      queue.busy = true;
      const resume = (action: () => void): void => {
        queue.busy = false;
        this.runnable.add(queue);
        this.batch(action);
      };
      Promise.all(charges).then(
        (answered) => resume(() => this.conclude(queue, waiters, answered)),
        (error) => resume(() => fail(error)),
      );
    } catch (error) {
      fail(error);
    }
  }

  private conclude(queue: Queue, waiters: readonly Waiter[], charges: readonly Charge[]): void {
    const { stale } = queue;
    queue.stale = false;
    waiters.forEach((waiter, index) => {
      const charge = charges[index] as Charge;
      if (!charge.decision.allowed) return;
      if (waiter.lane !== undefined) this.served(waiter.lane, charge);
      this.host.admit(waiter, charge);
    });
    const denied = waiters.findIndex((waiter) => waiter.lane !== undefined);
    if (denied >= 0 && !stale) this.holdUp(waiters[denied] as Waiter, charges[denied] as Charge);
  }

  private served(lane: Lane, { items, item, decision }: Charge): void {
    const { lanes, counter } = lane.queue as Queue;
    lane.headroom = Math.floor(decision.remaining / item.cost);
    if (counter === undefined) return;
    lanes.served(lane, (items[lane.counters.indexOf(counter)] as Item).cost);
    // To the back of its caller's lanes.
    if (lanes.size > 1) this.move(lane, lane.queue);
  }

  private holdUp(waiter: Waiter, charge: Charge): void {
    const { clock, agenda, shared } = this.host;
    const { reason, retryAfterMs } = charge.decision;
    const denial = { waiter, charge, readyAt: clock.now() + retryAfterMs };
    const lane = waiter.lane as Lane;
    lane.headroom = 0;
    if (!this.host.mayWait(denial)) return;
    const counter = counterOf(charge.item);
    const queue = this.queues.get(counter) ?? this.createQueue(counter);
    if (lane.queue !== queue) this.move(lane, queue);
    if (queue.busy || queue.denial !== undefined || queue.lanes.peek() !== lane) return;
    queue.denial = denial;
    const polls = shared && reason === 'too-many-concurrent';
    agenda.set(queue.alarm, polls ? clock.now() + SHARED_SLOT_POLL_MS : denial.readyAt);
  }
}

/** The first waiter and, where a round trip each would be slow, those of the same cost that should fit behind it. */
function nextAttempts(lane: Lane, several: boolean): Waiter[] {
  const first = lane.waiters.first as Waiter;
  const waiters = [first];
  const most = several ? Math.min(lane.headroom, MAX_ATTEMPTS_AT_ONCE) : 1;
  for (let next = first.next; next !== undefined && waiters.length < most; next = next.next) {
    if (next.items.some(({ cost }, index) => cost !== first.items[index]?.cost)) break;
    waiters.push(next);
  }
  return waiters;
}
