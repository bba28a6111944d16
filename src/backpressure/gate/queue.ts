import type { Clock } from '../../base/clock.js';
import { FairQueue } from '../../base/fair-queue.js';
import type { TimerQueue } from '../../base/timer-queue.js';
import { PRIORITIES } from './api.js';
import { Flow } from './flow.js';
import type { QueueTimeout } from './queue-timeout.js';
import type { GateSettings, Share } from './settings.js';
import type { Ticket } from './ticket.js';

/** So many empty flows are kept, beyond one for each that has waiters, because their callers are likely to return. */
const SPARE_FLOWS = 64;
/** The flows of one priority. */
interface Tier {
  readonly flows: Map<string, Flow<Ticket>>;
  /** These are the flows that have waiters. */
  readonly turns: FairQueue<Flow<Ticket>>;
  /** The longest flow, as of the arrivals so far. A flood arrives most often, so it is found without a search. */
  longest: Flow<Ticket> | undefined;
}

export interface QueueOwner {
  /** Hears that `ticket` has been taken out, for lack of time or of room. */
  shed(ticket: Ticket, now: number): void;
  /** Hears that time has passed, so that another call may have the turn. */
  dispatch(now: number): void;
}

/** Decides who waits, who goes next and who is turned away. It knows nothing of slots. */
export class Queue {
  size = 0;
  cost = 0;
  private readonly tiers: Tier[] = PRIORITIES.map(() => ({
    flows: new Map(),
    turns: new FairQueue(),
    longest: undefined,
  }));
  private readonly capacity: number;
  private readonly reservations: Share[];
  private readonly clock: Clock;
  private readonly timeout: QueueTimeout;
  private readonly owner: QueueOwner;
  private readonly timers: TimerQueue;

  constructor(
    { queue, maxWaitMs, shares, clock }: GateSettings,
    timeout: QueueTimeout,
    timers: TimerQueue,
    owner: QueueOwner,
  ) {
    this.capacity = maxWaitMs === 0 ? 0 : queue;
    this.reservations = [...shares.values()].filter(({ reserved }) => reserved > 0);
    this.clock = clock;
    this.timeout = timeout;
    this.owner = owner;
    this.timers = timers;
  }

  /** The queue may then be one too long, until `trim`, since the newcomer may turn out to be the next to start. */
  push(ticket: Ticket, now: number): void {
    const tier = this.tiers[ticket.rank] as Tier;
    const flow = tier.flows.get(ticket.caller) ?? this.addFlow(tier, ticket);
    ticket.flow = flow;
    flow.calls.push(ticket);
    flow.size++;
    this.size++;
    this.cost += ticket.cost;
    if (flow.size > (tier.longest?.size ?? 0)) tier.longest = flow;
    this.timeout.joined(flow, tier.turns.size, this.lowestRank() > flow.rank, now);
    const heavy = this.timeout.isNewestFirst(flow, now);
    // A heavy flow is often empty only because its calls were refused. It must not lose its share by that.
    if (flow.size === 1) tier.turns.push(flow, ticket.share?.weight ?? 1, heavy ? flow.turn : undefined);
    // With no room at all the call leaves at once, and a timer would be most of the refusal's cost.
    if (this.capacity === 0) return;
    // On Cloudflare Workers the queue's timeout may belong to a request that has ended. This ends with the current one.
    this.timers.watchFromThisRequest();
    if (flow.size === 1 || (heavy && this.timeout.deadline(flow, now) < flow.timer.priority)) this.setTimer(flow, now);
  }

  /** If `newcomer` has overfilled the queue, sheds from the longest flow of the lowest priority and returns true. */
  trim(newcomer: Ticket, now: number): boolean {
    if (this.size <= this.capacity) return false;
    const { longest, turns } = this.tiers[this.lowestRank()] as Tier;
    let flow = longest !== undefined && longest.size > 0 ? longest : (turns.peek() as Flow<Ticket>);
    const own = newcomer.flow;
    if (own?.rank === flow.rank && own.size >= flow.size) flow = own;
    // The call to go is the one that would have been served last.
    this.shed((this.timeout.isNewestFirst(flow, now) ? flow.calls.first : flow.calls.last) as Ticket, now);
    return true;
  }

  /** The ticket whose turn it is, once those that have waited too long are shed. */
  peek(limit: number, now: number): Ticket | undefined {
    while (this.size > 0) {
      const flow = this.nextFlow(limit);
      if (this.expire(flow, now)) continue;
      return flow.pinned ?? (this.timeout.isNewestFirst(flow, now) ? flow.calls.last : flow.calls.first);
    }
    return undefined;
  }

  /** Keeps the turn for `ticket`, so that newer and cheaper calls do not use up the room that it needs. */
  pin(ticket: Ticket): void {
    (ticket.flow as Flow<Ticket>).pinned = ticket;
  }

  /** Removes `ticket` as served, which passes the turn on. */
  take(ticket: Ticket, now: number): void {
    const { turns, flows } = this.tiers[ticket.rank] as Tier;
    const flow = ticket.flow as Flow<Ticket>;
    if (flows.size > 1) flow.turn = turns.served(flow, ticket.cost);
    flow.servedAt = now;
    this.remove(ticket);
  }

  /** Removes `ticket` as one that will never be served. */
  drop(ticket: Ticket, now: number): void {
    this.lost(ticket, now);
    this.remove(ticket);
  }

  /** Hears that `ticket`, which need no longer be waiting, has been lost because of its wait. */
  lost({ rank, caller, cost }: Ticket, now: number): void {
    const flow = (this.tiers[rank] as Tier).flows.get(caller);
    if (flow !== undefined) this.timeout.lost(flow, cost, now);
  }

  /** Empties the queue, and returns the tickets that were in it. */
  clear(): Ticket[] {
    const tickets = this.tiers.flatMap(({ flows }) => [...flows.values()].flatMap(({ calls }) => [...calls]));
    for (const ticket of tickets) this.remove(ticket);
    return tickets;
  }

  private addFlow({ flows, turns }: Tier, { caller, rank }: Ticket): Flow<Ticket> {
    if (flows.size > 2 * turns.size + SPARE_FLOWS) {
      for (const flow of flows.values()) if (flow.size === 0) flows.delete(flow.caller);
    }
    const flow = new Flow(caller, rank, this.onTimer);
    flows.set(caller, flow);
    return flow;
  }

  private remove(ticket: Ticket): void {
    const flow = ticket.flow as Flow<Ticket>;
    ticket.flow = undefined;
    flow.calls.remove(ticket);
    if (flow.pinned === ticket) flow.pinned = undefined;
    this.cost = --this.size === 0 ? 0 : this.cost - ticket.cost;
    if (--flow.size > 0) return;
    (this.tiers[flow.rank] as Tier).turns.remove(flow);
    this.timers.cancel(flow.timer);
  }

  private lowestRank(): number {
    let rank = PRIORITIES.length - 1;
    while (this.tiers[rank]?.turns.size === 0) rank--;
    return rank;
  }

  private nextFlow(limit: number): Flow<Ticket> {
    let rank = 0;
    while ((this.tiers[rank] as Tier).turns.size === 0) rank++;
    const { flows, turns } = this.tiers[rank] as Tier;
    for (const { caller, reserved, inFlight } of this.reservations) {
      const flow = inFlight < reserved * limit ? flows.get(caller) : undefined;
      if (flow !== undefined && flow.size > 0) return flow;
    }
    return turns.peek() as Flow<Ticket>;
  }

  /** Sheds the calls that have waited too long, and says whether there were any. */
  private expire(flow: Flow<Ticket>, now: number): boolean {
    const oldest = flow.calls.first;
    while (flow.size > 0 && this.timeout.deadline(flow, now) <= now) this.shed(flow.calls.first as Ticket, now);
    return flow.calls.first !== oldest;
  }

  private shed(ticket: Ticket, now: number): void {
    this.drop(ticket, now);
    this.owner.shed(ticket, now);
  }

  private setTimer(flow: Flow<Ticket>, now: number): void {
    this.timers.set(flow.timer, this.timeout.deadline(flow, now));
  }

  private readonly onTimer = (flow: Flow<Ticket>): void => {
    const now = this.clock.now();
    this.expire(flow, now);
    if (flow.size > 0) this.setTimer(flow, now);
    this.owner.dispatch(now);
  };
}
