import { RETRY_HINT_MS } from '../../algorithms/charge.js';
import { BANNED, FITS, UNAVAILABLE } from '../../algorithms/meter.js';
import { type Clock, systemClock } from '../../base/clock.js';
import { memoryStore } from '../memory/memory-store.js';
import { shareOf } from '../share.js';
import {
  counterOf,
  FAILURE_MODES,
  type Item,
  type Limit,
  type Operation,
  operation,
  type StoreAnswer,
} from '../store.js';

const MAX_KNOWN_QUOTAS = 200_000;
const MAX_WATCHED_BANS = 100_000;

interface KnownUsage {
  used: number;
  /** The end of its period. */
  until: number;
  /** Whether the local counter has been set to it. */
  seeded: boolean;
}

/** Decides in this process while the shared store cannot. */
export class StandIn {
  private readonly local = memoryStore();
  private readonly instances: () => number;
  /** Two generations, so that the oldest half can be forgotten at once. */
  private known = new Map<string, KnownUsage>();
  private knownBefore = new Map<string, KnownUsage>();
  /** The scopes in which each key has a ban here, to be lifted if the store is seen to have none. */
  private readonly banned = new Map<string, Set<string>>();

  constructor(instances: () => number) {
    this.instances = instances;
  }

  /** Remembers what an outage must not forget: the bans that it has met, and how much of each quota is gone. */
  observe(items: readonly Item[], answers: readonly StoreAnswer[], clock: Clock | undefined): void {
    for (let i = 0; i < answers.length; i++) {
      const item = items[i] as Item;
      const { status, retryAfterMs, inUse, at, resetMs } = answers[i] as StoreAnswer;
      if (status === BANNED) this.noteBan(item, retryAfterMs, clock);
      else if (status === FITS && this.banned.size > 0 && this.banned.has(item.key)) this.noteBan(item, 0, clock);
      if (item.limit.algorithm !== 'quota') continue;
      if (this.known.size === MAX_KNOWN_QUOTAS / 2) [this.knownBefore, this.known] = [this.known, new Map()];
      this.known.set(counterOf(item), { used: inUse, until: at + resetMs, seeded: false });
    }
  }

  /** Follows a `block` or `reset`, or corrects a charge that it made itself. */
  change({ kind, items }: Operation, clock: Clock | undefined): void {
    const local = items.map((item) => ({
      ...item,
      limit: kind === 'adjust' ? this.localLimit(item, clock) : item.limit,
    }));
    if (kind === 'block') for (const item of items) this.noteBan(item, item.cost, clock);
    else this.local.run(operation(kind, local), clock);
    for (const item of kind === 'reset' ? items : []) {
      this.known.delete(counterOf(item));
      this.knownBefore.delete(counterOf(item));
    }
  }

  /** Answers a `check` or a `charge`. */
  decide(asked: Operation, clock: Clock | undefined): StoreAnswer[] {
    const mode = FAILURE_MODES.findLast((name) => asked.items.some(({ limit }) => limit.onFailure === name));
    if (mode !== 'local') return asked.items.map((item) => verdictOn(item, mode === 'allow'));
    const items = asked.items.map((item) => ({ ...item, limit: this.localLimit(item, clock) }));
    const answers = this.local.run({ ...asked, items, mayBan: false }, clock);
    for (const [index, answer] of answers.entries()) {
      answer.degraded = true;
      // What is owed on a quota is owed on its period, whatever limit stood in for it.
      answer.mark = asked.items[index]?.limit.calendar[2] ?? answer.mark;
    }
    return answers;
  }

  close(): Promise<void> {
    return this.local.close();
  }

  /** 0 lifts it. */
  private noteBan(item: Item, ms: number, clock: Clock | undefined): void {
    const { key, limit } = item;
    this.local.run(operation('block', [{ ...item, cost: ms }]), clock);
    if (this.banned.size === MAX_WATCHED_BANS) this.banned.clear();
    const scopes = this.banned.get(key) ?? new Set();
    if (ms > 0) this.banned.set(key, scopes.add(limit.scope));
    else if (scopes.delete(limit.scope) && scopes.size === 0) this.banned.delete(key);
  }

  private localLimit(item: Item, clock: Clock | undefined): Limit {
    const { limit, cost } = item;
    if (limit.fallback !== undefined) return limit.fallback;
    const share = shareOf(limit, this.instances());
    const known = limit.algorithm === 'quota' ? this.seed(item, clock) : 0;
    if (known === 0) return share;
    // A share of what is left, and no less than one call that the whole would fit.
    const left = limit.capacity - known;
    return { ...limit, capacity: known + Math.min(left, Math.max(left / this.instances(), cost)) };
  }

  /** Starts the local counter from the quota's last known usage, and returns that. */
  private seed(item: Item, clock: Clock | undefined): number {
    const known = this.known.get(counterOf(item)) ?? this.knownBefore.get(counterOf(item));
    if (known === undefined || known.until <= (clock ?? systemClock).wallNow()) return 0;
    if (!known.seeded) {
      known.seeded = true;
      const [{ inUse, at, resetMs }] = this.local.run(operation('check', [item]), clock) as [StoreAnswer];
      const receipt = { time: at, cost: inUse, mark: Math.floor(at + resetMs) };
      this.local.run(operation('adjust', [{ ...item, cost: known.used - inUse, receipt }]), clock);
    }
    return known.used;
  }
}

/** An answer that no counter stands behind. */
function verdictOn({ limit, key }: Item, allowed: boolean): StoreAnswer {
  return {
    status: allowed ? FITS : UNAVAILABLE,
    inUse: 0,
    remaining: allowed ? Math.floor(limit.capacity) : 0,
    resetMs: 0,
    retryAfterMs: allowed ? 0 : RETRY_HINT_MS,
    delayMs: 0,
    at: 0,
    mark: limit.calendar[2] ?? 0,
    key,
    degraded: true,
  };
}
