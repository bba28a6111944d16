import type { Clock } from '../../base/clock.js';
import type { Item } from '../store.js';

const MAX_ENTRIES = 1_000_000;

export interface Debt {
  /** Its receipt's mark is the end of the period that it belongs to. */
  readonly item: Item;
  readonly clock: Clock | undefined;
}

/** Quota that was used or given back while the store was away, summed per key and period. */
export class Backlog {
  private readonly debts = new Map<string, Debt>();

  get size(): number {
    return this.debts.size;
  }

  /** Takes the adjustment of a quota, and ignores any other: those limits mend by themselves. */
  add(item: Item, clock: Clock | undefined): void {
    if (item.limit.algorithm !== 'quota' || item.receipt === undefined) return;
    const id = idOf(item, item.receipt.mark);
    const earlier = this.debts.get(id);
    const cost = (earlier?.item.cost ?? 0) + item.cost;
    if (cost === 0) this.debts.delete(id);
    else if (earlier !== undefined || this.debts.size < MAX_ENTRIES)
      this.debts.set(id, { item: { ...item, cost, degraded: false }, clock });
  }

  /** Drops what is owed on a key in the present period. */
  forgive(item: Item): void {
    if (item.limit.algorithm === 'quota') this.debts.delete(idOf(item, item.limit.calendar[2] as number));
  }

  /** Removes and returns up to `count` debts that share a clock. Those of periods that have ended are dropped. */
  take(count: number): Debt[] {
    const taken: Debt[] = [];
    for (const [id, debt] of this.debts) {
      if (taken.length === count || (taken.length > 0 && debt.clock !== taken[0]?.clock)) break;
      this.debts.delete(id);
      if (isCurrent(debt)) taken.push(debt);
    }
    return taken;
  }
}

/** Whether its period is still running. Repaid later, it would be charged to the next. */
export function isCurrent({ item, clock }: Debt): boolean {
  return (item.receipt?.mark as number) > (clock?.wallNow() ?? Date.now());
}

function idOf({ limit, key }: Item, periodEnd: number): string {
  return `${periodEnd}:${limit.id}:${key}`;
}
