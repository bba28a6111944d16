import type { Clock } from '../base/clock.js';
import type { CounterTable } from '../stores/memory/counter-table.js';
import { MemoryStore } from '../stores/memory/memory-store.js';
import type { Limit } from '../stores/store.js';

/**
 * This memory store never sweeps. Its answers are the same, since expired state counts as none. A log's minutes pass in
 * milliseconds, so sweeping would take much of a replay's time, and the report keeps every caller anyway.
 */
export class UnsweptStore extends MemoryStore {
  private readonly timerless: Clock;

  constructor(clock: Clock) {
    super({ maxKeys: Number.MAX_SAFE_INTEGER });
    this.timerless = { now: () => clock.now(), wallNow: () => clock.wallNow(), after: () => () => {} };
  }

  protected override countersOf(limit: Limit): CounterTable {
    return super.countersOf(limit, this.timerless);
  }
}
