// Tells callers about their own limits, in the terms that their provider's SDK and its users expect.
import { Charge, isSlot } from '../../../limiter/charge.js';
import { tidy } from '../../../limiter/decision.js';
import type { LimitResult, Outcome } from '../../../rules/enforce/outcome.js';
import type { PlannedCharge } from '../../../rules/plan/charge-plan.js';
import { isLongLimit, type StoreAnswer } from '../../../stores/store.js';
import type { Headroom, LimitKind, Provider } from './provider.js';

/** Providers have no name for a limit on price. */
export function kindOf({ usageCost }: PlannedCharge): LimitKind | undefined {
  return usageCost === 'price' ? undefined : (usageCost ?? 'requests');
}

/** Returns headers for the limit of each kind that has the least left. */
export function limitHeaders(provider: Provider, outcome: Outcome): string[] {
  if (outcome.kind !== 'allowed' && outcome.kind !== 'denied') return [];
  const charge = outcome.kind === 'allowed' ? outcome.enforced : outcome.result;
  if (!(charge instanceof Charge) || charge.decision.reason === 'store-unavailable') return [];
  const tightest = new Map<string, Headroom>();
  charge.items.forEach((item, index) => {
    const kind = kindOf(item);
    if (kind === undefined || isSlot(item) || item.limit.capacity === Infinity) return;
    const name = provider.limitNames[kind];
    const headroom = headroomOf(item, charge.answers[index] as StoreAnswer);
    if (headroom.remaining < (tightest.get(name)?.remaining ?? Infinity)) tightest.set(name, headroom);
  });
  const headers: string[] = [];
  for (const [name, headroom] of tightest) headers.push(...provider.limitHeaders(name, headroom, outcome.decidedAt));
  return headers;
}

/** Clients pause when nothing remains, so a quota's overage counts as room. */
function headroomOf({ limit }: PlannedCharge, { granted = 0, remaining, resetMs }: StoreAnswer): Headroom {
  return { limit: Math.floor(limit.size + granted), remaining, resetMs };
}

/** Providers tell such a call from a spent budget, since a smaller one would pass. */
export function isTooLargeForRate({ item, decision }: LimitResult): boolean {
  return decision.reason === 'cost-too-high' && !isLongLimit(item.limit);
}

/** Says which limit has refused a call, and by how much, so that the caller can tell whether a smaller call would pass. */
export function explainDenial(result: LimitResult): string {
  const { item, decision } = result;
  const answer = result instanceof Charge ? result.answers[result.deciding] : undefined;
  const subject = `The limit '${item.limit.name}'`;
  if (decision.reason === 'banned') return 'This caller is banned for a time.';
  if (item.usageCost === undefined || answer === undefined) return `${subject} has been reached.`;
  if (isTooLargeForRate(result)) {
    return `Request too large for the limit '${item.limit.name}': Limit ${decision.limit}, Requested ${item.cost}.`;
  }
  const left = Math.max(0, item.limit.capacity + (answer.granted ?? 0) - answer.inUse);
  const shown = item.usageCost === 'price' ? tidy(left) : Math.floor(left);
  return `${subject} has ${shown} of ${decision.limit} left, and this call needs up to ${item.cost}.`;
}
