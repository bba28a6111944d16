import type { Estimator } from './estimators/estimator.js';
import type { Lane } from './lane.js';
import type { LoopWatch } from './loop-watch.js';
import type { ServiceTime } from './service-time.js';
import type { Ticket } from './ticket.js';

/** How long a lane's waiters are kept. */
export interface Patience {
  /** The longest that a ticket in `lane`, which is not empty, may now have waited. */
  allowedWaitMs(lane: Lane, now: number): number;
  /** Hears that `lane` has lost a waiter, for lack of time or of room. */
  shed(lane: Lane, now: number): void;
  /** Hears that a waiter has left of its own accord. */
  left(lane: Lane, waitedMs: number, now: number): void;
  /** When the allowed wait may next change, with no call arriving or ending. */
  changesAt(lane: Lane, now: number): number;
}

/** For a fixed limit: everyone is served in order, or waits the whole of `maxWait`. */
export function fixedPatience(maxWaitMs: number): Patience {
  return { allowedWaitMs: () => maxWaitMs, shed() {}, left() {}, changesAt: () => Infinity };
}

/** How often a lane is looked at before any call has ended. */
const BLIND_INTERVAL_MS = 100;
/** A standing lane's wait, as a part of the service time's tail: enough to have a call ready for each free slot. */
const STANDING_WAIT = 0.4;
/** The same in service times, where calls block the event loop: nobody can wait less than one whole call. */
const SERIAL_WAIT = 1.5;

/**
 * After CoDel, a queue that absorbs a burst is told from one that stands. A lane stands once its wait is longer than
 * chance explains and it is not shrinking, and until it has lost nobody for as long.
 */
export class AdaptivePatience implements Patience {
  private readonly maxWaitMs: number;
  private readonly service: ServiceTime;
  private readonly estimator: Estimator;
  private readonly loop: LoopWatch | undefined;

  constructor(maxWaitMs: number, service: ServiceTime, estimator: Estimator, loop: LoopWatch | undefined) {
    this.maxWaitMs = maxWaitMs;
    this.service = service;
    this.estimator = estimator;
    this.loop = loop;
  }

  allowedWaitMs(lane: Lane, now: number): number {
    if (now >= lane.judgeAt && this.service.known) this.judge(lane, now);
    return now < lane.standingUntil ? Math.min(this.maxWaitMs, this.shortWaitMs) : this.maxWaitMs;
  }

  shed(lane: Lane, now: number): void {
    if (now < lane.standingUntil || this.informed) this.stand(lane, now);
  }

  left(lane: Lane, waitedMs: number, now: number): void {
    // Callers who give up keep the queue short, and would hide that nobody in it is served in time.
    if (this.service.known && waitedMs > this.service.meanMs / 2) this.stand(lane, now);
  }

  changesAt(lane: Lane, now: number): number {
    return this.service.known ? lane.judgeAt : now + BLIND_INTERVAL_MS;
  }

  /** While the limit is still rising, a queue says nothing about the service. */
  private get informed(): boolean {
    return this.service.known && (!this.estimator.learning || this.loop?.serial === true);
  }

  private get slots(): number {
    return this.loop?.serial ? 1 : this.estimator.limit;
  }

  private get shortWaitMs(): number {
    return this.loop?.serial ? SERIAL_WAIT * this.service.meanMs : STANDING_WAIT * this.service.tailMs;
  }

  /** A wait that is rare at 70% load. Chance makes longer queues before fewer slots. */
  private longWaitMs(now: number): number {
    return this.service.tailMsAt(now) * (1 + 9 / this.slots);
  }

  private stand(lane: Lane, now: number): void {
    lane.standingUntil = now + this.longWaitMs(now) + 2 * this.service.tailMs;
  }

  private judge(lane: Lane, now: number): void {
    const { service } = this;
    const waitedMs = now - (lane.tickets.first as Ticket).since;
    const backlogMs = (lane.cost / this.slots) * service.meanMs;
    const isLong = this.informed && Math.max(waitedMs, backlogMs) > this.longWaitMs(now);
    if (lane.cost >= lane.judgedCost && (isLong || now < lane.standingUntil)) this.stand(lane, now);
    lane.judgedCost = lane.cost;
    lane.judgeAt = now + Math.max(1, 2 * service.meanMs);
  }
}
