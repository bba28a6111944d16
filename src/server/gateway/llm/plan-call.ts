import { andThen, type Eventually } from '../../../base/eventually.js';
import type { Engine } from '../../../limiter/engine.js';
import { withUnsettled } from '../../../limiter/unsettled.js';
import type { Match } from '../../../rules/match/match.js';
import type { ChargePlan, PlannedCharge } from '../../../rules/plan/charge-plan.js';
import type { RuleSet } from '../../../rules/rule-set.js';
import type { UsageCost } from '../../../rules/schema/named-costs.js';
import type { StoreAnswer } from '../../../stores/store.js';
import type { MeteredCall, Room } from './call.js';

/**
 * Plans a call's charges. Most calls are large for no limit. One that is gets fitted into what the store has left of those
 * limits, and is then planned again.
 */
export function planCall(call: MeteredCall, match: Match, { pipeline, engine }: RuleSet): Eventually<ChargePlan> {
  return andThen(pipeline.plan(match), (plan) => {
    const large = largeChargesIn(plan, call);
    if (large.length === 0) return plan;
    return andThen(readRooms(large, engine), (rooms) => {
      call.fitInto(rooms);
      return pipeline.plan(match);
    });
  });
}

/** Each has the cost that the call would like to reserve. */
function largeChargesIn(plan: ChargePlan, call: MeteredCall): PlannedCharge[] {
  const large: PlannedCharge[] = [];
  for (const entry of plan) {
    for (const charge of entry.kind === 'charge' ? entry.charges : []) {
      if (charge.usageCost === undefined) continue;
      const { wanted, needed } = call.reservationOn(charge.usageCost, charge.limit);
      if (needed < wanted) large.push({ ...charge, cost: wanted });
    }
  }
  return large;
}

/** What open calls have reserved of a budget counts as left, so that a large call waits for them and is not cut down. */
function readRooms(charges: readonly PlannedCharge[], engine: Engine): Eventually<Room[]> {
  const items = withUnsettled(charges);
  return andThen(engine.check(items), (answers) =>
    charges.map((charge) => {
      const { limit, usageCost, rule } = charge;
      const index = items.indexOf(charge);
      const { inUse, granted = 0 } = answers[index] as StoreAnswer;
      const open = limit.unsettled === undefined ? 0 : (answers[index + 1] as StoreAnswer).inUse;
      const left = limit.capacity + granted - Math.max(0, inUse - open);
      return { limit, cost: usageCost as UsageCost, left, isEnforced: !rule.isDryRun };
    }),
  );
}
