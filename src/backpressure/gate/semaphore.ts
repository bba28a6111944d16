import type { Clock } from '../../base/clock.js';
import { Emitter } from '../../base/events.js';
import { TimerQueue } from '../../base/timer-queue.js';
import { AdaptiveLimit, type Slots } from './adaptive-limit.js';
import { type EntryOptions, type GateEvents, type GateStats, PRIORITIES, type Priority, type Refusal } from './api.js';
import { LoopWatch } from './loop-watch.js';
import { Queue, type QueueOwner } from './queue.js';
import { AdaptiveTimeout, fixedTimeout } from './queue-timeout.js';
import type { RunningCall } from './running-calls.js';
import { ServiceTime } from './service-time.js';
import { type GateSettings, ROUNDING, type Share } from './settings.js';
import { type Ending, type Issuer, Ticket } from './ticket.js';

const CLOSED: Refusal = { reason: 'closed', retryAfterMs: Infinity };
const TOO_COSTLY: Refusal = { reason: 'cost-too-high', retryAfterMs: Infinity };
/** This is the hint in a refusal before any call has ended. */
const BLIND_RETRY_MS = 1000;
/** This stands for the time of a call that needs none, because reading the clock twice is half of a gate's cost. */
const UNTIMED = Number.MIN_SAFE_INTEGER;

/** Enforces the limit, synchronously: it hands out slots, and takes them back. */
export class Semaphore implements Issuer, QueueOwner, Slots {
  readonly events = new Emitter<GateEvents>('admit', 'refuse', 'limit');
  inFlight = 0;
  blocked = false;
  private readonly clock: Clock;
  private readonly shares: ReadonlyMap<string, Share>;
  private readonly service = new ServiceTime();
  private readonly adaptive: AdaptiveLimit | undefined;
  private readonly queue: Queue;
  private readonly loop: LoopWatch | undefined;
  /** Whether the limit is fixed and the event loop is not watched, so that most calls need not be timed. */
  private readonly isPlain: boolean;
  private limit: number;
  /** The most cost that may hold slots. It is the limit, unless long-running calls leave less of an estimator's `max`. */
  private capacity: number;
  private longRunning = 0;
  /** The number of calls that have started and not ended. */
  private running = 0;
  private admitted = 0;
  private refused = 0;
  private dispatching = false;
  private closing: Promise<void> | undefined = undefined;
  private onIdle: (() => void) | undefined = undefined;

  constructor(settings: GateSettings) {
    const { clock, estimator, maxWaitMs, maxLoopDelayMs } = settings;
    this.clock = clock;
    this.shares = settings.shares;
    this.limit = this.capacity = settings.initialLimit;
    this.loop =
      maxLoopDelayMs === Infinity ? undefined : new LoopWatch(clock, maxLoopDelayMs, () => this.dispatch(clock.now()));
    const timers = new TimerQueue(clock);
    this.adaptive = estimator && new AdaptiveLimit(estimator, this.service, this, clock, timers);
    this.isPlain = this.adaptive === undefined && this.loop === undefined;
    const timeout = this.adaptive ? new AdaptiveTimeout(maxWaitMs, this.adaptive) : fixedTimeout(maxWaitMs);
    this.queue = new Queue(settings, timeout, timers, this);
  }

  get waiting(): number {
    return this.queue.cost;
  }

  get queued(): number {
    return this.queue.size;
  }

  get serial(): boolean {
    return this.loop?.serial === true;
  }

  /**
   * Takes a slot of cost 1 without a ticket, if one is free and nobody needs to know of the call. It must be given back
   * with `releaseUnseen`. This saves a third of the cost of a fixed gate that is not full.
   */
  tryEnterUnseen(): boolean {
    if (this.queue.size > 0 || this.inFlight + 1 > this.capacity || this.closing !== undefined) return false;
    if (!this.skipsClock()) return false;
    this.running++;
    this.admitted++;
    this.inFlight++;
    this.service.started(false);
    return true;
  }

  releaseUnseen(): void {
    this.inFlight--;
    this.leave(UNTIMED);
  }

  enter(options: EntryOptions): Ticket {
    const ticket = new Ticket(this, options, UNTIMED);
    if (this.queue.size > 0 || !this.fits(ticket) || !this.skipsClock()) ticket.since = this.clock.now();
    const now = ticket.since;
    this.loop?.arrived();
    this.adaptive?.detector.arrived(ticket.cost, now);
    if (this.shares.size > 0) ticket.share = this.shares.get(ticket.caller);
    if (this.closing !== undefined) this.refuse(ticket, CLOSED, now);
    else if (ticket.cost > this.limit && this.adaptive === undefined) this.refuse(ticket, TOO_COSTLY, now);
    else if (this.queue.size === 0 && this.fits(ticket) && !this.loop?.isLate(now)) this.admit(ticket, now);
    else {
      this.queue.push(ticket, now);
      this.dispatch(now);
      if (this.queue.trim(ticket, now)) this.dispatch(now);
    }
    return ticket;
  }

  withdraw(ticket: Ticket): void {
    ticket.state = 'ended';
    const now = this.clock.now();
    if (ticket.flow !== undefined) this.queue.drop(ticket, now);
    this.dispatch(now);
  }

  release(ticket: Ticket, ending: Ending): void {
    const { call, since } = ticket;
    ticket.state = 'ended';
    if (call?.longRunning) this.longRunning -= call.cost;
    else this.free(ticket);
    let now = UNTIMED;
    if (since !== UNTIMED) {
      now = this.clock.now();
      // Only answered calls set what is usual, or a service on which everyone times out would come to seem well.
      if (ending === 'success' && !call?.longRunning) this.service.add(now - since);
    }
    if (call !== undefined) {
      if (ending === 'abandoned' && call.waitedMs > now - since) this.queue.lost(ticket, now);
      this.adaptive?.ended(call, ending, now);
    }
    this.leave(now);
  }

  responded(ticket: Ticket): void {
    if (this.adaptive !== undefined) this.release(ticket, 'success');
  }

  reclaim(call: RunningCall): void {
    this.longRunning += call.cost;
    this.free(call);
  }

  shed(ticket: Ticket, now: number): void {
    // By Little's law, the queue drains at the cost in flight per service time.
    const drainMs = (this.service.meanMs * (this.queue.cost + ticket.cost)) / (this.inFlight || ticket.cost);
    const retryAfterMs = this.service.known ? Math.max(1, Math.ceil(drainMs)) : BLIND_RETRY_MS;
    this.refuse(ticket, { reason: 'overloaded', retryAfterMs }, now);
  }

  refresh(now: number): void {
    const previous = this.limit;
    const { limit, bounds } = (this.adaptive as AdaptiveLimit).estimator;
    this.limit = limit;
    this.capacity = Math.min(limit, bounds.max - this.longRunning);
    if (limit !== previous) this.events.emit('limit', { concurrency: limit, previous });
    this.dispatch(now);
  }

  /** Starts waiters while there is room. One that ends at once comes back here, and must not deepen the stack. */
  dispatch(now: number): void {
    if (this.dispatching) return;
    this.dispatching = true;
    let fits = true;
    while (fits && this.queue.size > 0 && this.inFlight < this.capacity && !this.loop?.isLate(now)) {
      const ticket = this.queue.peek(this.limit, now);
      if (ticket === undefined) break;
      fits = this.fits(ticket);
      if (!fits) this.queue.pin(ticket);
      else {
        this.queue.take(ticket, now);
        this.admit(ticket, now);
      }
    }
    this.blocked = this.queue.size > 0 && (!fits || this.inFlight >= this.capacity);
    this.dispatching = false;
    this.adaptive?.watchQueue(now);
  }

  stats(): GateStats {
    return {
      concurrency: this.limit,
      adaptive: this.adaptive !== undefined,
      inFlight: this.inFlight,
      longRunning: this.longRunning,
      queued: this.queue.size,
      admitted: this.admitted,
      refused: this.refused,
      serviceMs: this.service.meanMs,
      loopDelayMs: this.loop?.delayMs ?? 0,
    };
  }

  close(): Promise<void> {
    this.closing ??= new Promise((resolve) => {
      this.onIdle = resolve;
    });
    const now = this.clock.now();
    this.loop?.stop();
    for (const ticket of this.queue.clear()) if (ticket.state === 'waiting') this.refuse(ticket, CLOSED, now);
    this.dispatch(now);
    if (this.running === 0) this.onIdle?.();
    return this.closing;
  }

  /** Under a fixed limit that nobody listens to, the time at which a call starts is needed only for the mean. */
  private skipsClock(): boolean {
    return this.isPlain && !this.events.hasListeners && !this.service.wantsSample;
  }

  /** A call that costs more than an estimator's whole limit runs alone. */
  private fits(ticket: Ticket): boolean {
    return this.inFlight + ticket.cost <= this.capacity + ROUNDING || this.running === 0;
  }

  private admit(ticket: Ticket, now: number): void {
    this.running++;
    this.admitted++;
    this.service.started(now !== UNTIMED);
    this.loop?.started(now);
    this.inFlight += ticket.cost;
    if (ticket.share !== undefined) ticket.share.inFlight += ticket.cost;
    ticket.state = 'admitted';
    ticket.call = this.adaptive?.started(ticket, now);
    const arrivedAt = ticket.since;
    ticket.since = now;
    if (this.events.hasListeners) this.events.emit('admit', describe(ticket, now - arrivedAt));
    ticket.announce();
  }

  /** Passes the slot of a call that has ended to the next. `now` is `UNTIMED` if the clock has not been read. */
  private leave(now: number): void {
    // Sums of fractions drift.
    if (--this.running === 0) this.inFlight = this.longRunning = 0;
    if (this.adaptive !== undefined) this.refresh(now);
    else if (this.queue.size > 0) this.dispatch(this.skipsClock() ? UNTIMED : now === UNTIMED ? this.clock.now() : now);
    if (this.running === 0) this.onIdle?.();
  }

  private free({ cost, share }: Ticket | RunningCall): void {
    this.inFlight -= cost;
    if (share !== undefined) share.inFlight -= cost;
  }

  private refuse(ticket: Ticket, refusal: Refusal, now: number): void {
    this.refused++;
    ticket.state = 'refused';
    ticket.refusal = refusal;
    if (this.events.hasListeners) this.events.emit('refuse', { ...refusal, ...describe(ticket, now - ticket.since) });
    ticket.announce();
  }
}

function describe({ caller, rank, cost }: Ticket, waitedMs: number): GateEvents['admit'] {
  return { caller, priority: PRIORITIES[rank] as Priority, cost, waitedMs };
}
