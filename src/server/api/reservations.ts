import { isSlot } from '../../limiter/charge.js';
import type { Engine } from '../../limiter/engine.js';
import { readCosts } from '../../limiter/limit-set.js';
import { provisional } from '../../limiter/unsettled.js';
import type { RuleCharge } from '../../rules/enforce/outcome.js';
import type { PlannedCharge } from '../../rules/plan/charge-plan.js';
import { finalCost } from '../../rules/settle/final-cost.js';
import type { Item, StoreAnswer } from '../../stores/store.js';
import { CallError } from '../json-listener.js';
import type { CallPlanner, PlannedApiCall } from './call-planner.js';
import type { SettleCall } from './calls.js';
import { ReservationMarker } from './markers.js';
import { MAX_DOUBLINGS, type ReservationTicket, readTicket, type TicketEntry, writeTicket } from './ticket.js';

const HOUR_MS = 3_600_000;

/** This is a charge as it was made, with its receipt. */
type ChargedItem = Item & Pick<PlannedCharge, 'limit' | 'chargeOn'> & Pick<TicketEntry, 'unsettledAt'>;

export interface Renewal {
  /** The slots last this long from now. It is `Infinity` if there are none. */
  readonly renewWithinMs: number;
}

/** Any process on the same store can settle a reservation, once. No process keeps anything in memory for it. */
export class Reservations {
  private readonly engine: Engine;
  private readonly planner: CallPlanner;

  constructor(engine: Engine, planner: CallPlanner) {
    this.engine = engine;
    this.planner = planner;
  }

  /** Resolves to a ticket whose holder can settle the charges. If it rejects, they have been refunded. */
  async open(call: PlannedApiCall, charges: readonly RuleCharge[]): Promise<Renewal & { reservation: string }> {
    const made = charges.filter(({ decision }) => decision.allowed);
    for (const charge of made) charge.stopRenewing();
    const slots = made.flatMap(({ items }) => items.filter(isSlot));
    const longest = Math.max(HOUR_MS, ...slots.map(({ limit }) => limit.maxHold));
    const ticket = {
      doublings: Math.min(MAX_DOUBLINGS, Math.ceil(Math.log2(longest / HOUR_MS))),
      rules: call.plan.map(({ rule }) => rule.name),
      tier: call.tier,
      caller: call.caller?.name,
      plan: call.caller && { limits: call.caller.limits, anchor: call.caller.anchor },
      entries: made.flatMap(entriesOf),
    };
    const reservation = writeTicket(ticket);
    try {
      await this.markerOf(reservation, ticket, slots).open();
    } catch (error) {
      await Promise.all(made.map((charge) => charge.cancel()));
      throw error;
    }
    return { reservation, renewWithinMs: ttlOf(slots) };
  }

  /** Frees the slots, and corrects the costs. */
  async settle({ reservation, cost, status }: SettleCall): Promise<void> {
    const ticket = readTicket(reservation);
    const charged = this.chargedIn(ticket);
    const names = [...this.planner.limitNames(ticket.rules), ...ticket.entries.map(({ name }) => name)];
    const costOf = readCosts(cost, [...new Set(names)]);
    const marker = this.markerOf(reservation, ticket, charged.filter(isSlot));
    if (!(await marker.close())) throw reservationGone();
    const differenceOf = (item: ChargedItem): number =>
      isSlot(item) ? -1 : finalCost(item, { status, costOf }) - item.cost;
    const corrections = charged.map((item) => ({ ...item, cost: differenceOf(item) }));
    await Promise.all([this.correct([...corrections, ...charged.flatMap(unsettledReleaseOf)]), marker.forget()]);
  }

  /** Gives the slots their `ttl` again, if they have not expired. */
  async renew(reservation: string): Promise<Renewal> {
    const ticket = readTicket(reservation);
    const slots = this.chargedIn(ticket).filter(isSlot);
    const marker = this.markerOf(reservation, ticket, slots);
    const [isOpen, held] = await Promise.all([marker.isOpen(), slots.length > 0 ? marker.leaseIfHeld() : undefined]);
    if (!isOpen) throw reservationGone();
    if (slots.length === 0) return { renewWithinMs: Infinity };
    if (held === undefined) throw slotsExpired('were not renewed in time');

    const free = (): Promise<void> => this.correct(slots.map((slot) => ({ ...slot, cost: -1 })));
    if (slots.some(({ limit, receipt }) => held.now >= (receipt?.time as number) + limit.maxHold)) {
      await free();
      throw slotsExpired('have been held for their maxHold');
    }
    await this.correct([...slots, held.renewal]);
    // Had it been settled in between, the renewal would have brought its slots back.
    if (await marker.isOpen()) return { renewWithinMs: ttlOf(slots) };
    await free();
    throw reservationGone();
  }

  /** Returns a ticket's charges under the current limits. A counter that a reload has removed needs no correction. */
  private chargedIn(ticket: ReservationTicket): ChargedItem[] {
    return ticket.entries.flatMap(({ rule, id, key, cost, at, mark, degraded, unsettledAt }) => {
      const found = this.planner.limitOf(rule, id, ticket);
      return found === undefined
        ? []
        : [{ ...found, key, cost, receipt: { time: at, cost, mark }, degraded, unsettledAt }];
    });
  }

  private markerOf(reservation: string, { doublings }: ReservationTicket, slots: readonly Item[]): ReservationMarker {
    return new ReservationMarker(
      this.engine,
      reservation,
      HOUR_MS * 2 ** doublings,
      slots.length > 0 ? ttlOf(slots) : undefined,
    );
  }

  private async correct(items: readonly Item[]): Promise<void> {
    const changes = items.filter(({ cost }) => cost !== 0);
    if (changes.length > 0) await this.engine.adjust(changes);
  }
}

/** Returns the adjustment that takes a charge off the counter of unsettled cost, if it is on one. */
function unsettledReleaseOf({ limit, key, cost, degraded, unsettledAt: time }: ChargedItem): Item[] {
  const { unsettled } = provisional(limit);
  if (time === undefined || unsettled === undefined) return [];
  return [{ limit: unsettled, key, cost: -cost, receipt: { time, cost, mark: 0 }, degraded }];
}

function entriesOf({ items, answers, unsettledReleases }: RuleCharge): TicketEntry[] {
  return items.map(({ rule, limit, cost }, index) => {
    const { key, at, mark, degraded } = answers[index] as StoreAnswer;
    const unsettledAt = unsettledReleases.find((item) => item.limit === limit.unsettled)?.receipt?.time;
    return { rule: rule.name, name: limit.name, id: limit.id, key, cost, at, mark, degraded, unsettledAt };
  });
}

function ttlOf(slots: readonly Item[]): number {
  return Math.min(...slots.map(({ limit }) => limit.per));
}

function reservationGone(): CallError {
  return new CallError(
    410,
    'reservation_gone',
    'The reservation has been settled, has expired, or was never made here.',
  );
}

function slotsExpired(why: string): CallError {
  return new CallError(410, 'slots_expired', `The reservation's slots ${why}. Its costs can still be settled.`);
}
