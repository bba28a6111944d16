import { type Answer, BANNED, FITS, OVER, TOO_COSTLY } from '../algorithms/counter.js';
import type { DenialReason } from '../base/errors.js';
import type { Item, Limit, StoreAnswer } from '../stores/store.js';
import type { NamedLimit } from './limit.js';

export interface Decision<Name extends string = string> {
  /** Whether the call may go ahead. */
  allowed: boolean;
  /** The reason for a denial. */
  reason: DenialReason | undefined;
  /**
   * The limit that the next three fields describe: the one with the longest wait, or with the fewest such calls left.
   */
  limitName: Name;
  /** The configured limit, or a bucket's `burst` if that is larger. */
  limit: number;
  /** The whole units that could be taken now. */
  remaining: number;
  /** The time until the whole limit is available again. */
  resetMs: number;
  /**
   * The shortest wait after which the same call passes, or `Infinity`. It is 0 if allowed, and only a hint for
   * `concurrent`.
   */
  retryAfterMs: number;
  /** How long a leaky bucket requires the work to wait before it starts. It is 0 for other algorithms. */
  delayMs: number;
  /** The shared store was not reached. */
  degraded: boolean;
  /** It is true if the call passed beyond a quota's allowance, as that quota's `overage` lets it. */
  overage?: true | undefined;
}

export function decisionOf(limit: Limit, answer: Answer, degraded: boolean): Decision {
  const allowed = answer.status === FITS;
  return {
    allowed,
    reason: allowed ? undefined : reasonOf(limit, answer.status),
    limitName: limit.name,
    limit: limit.size,
    remaining: answer.remaining,
    resetMs: answer.resetMs,
    retryAfterMs: answer.retryAfterMs,
    delayMs: answer.delayMs,
    degraded,
  };
}

function reasonOf({ algorithm }: Limit, status: number): DenialReason {
  if (status === OVER) {
    if (algorithm === 'quota') return 'quota-exceeded';
    return algorithm === 'concurrent' ? 'too-many-concurrent' : 'rate-limited';
  }
  if (status === BANNED) return 'banned';
  return status === TOO_COSTLY ? 'cost-too-high' : 'store-unavailable';
}

/** Combines the answers of all limits into one decision. */
export function combine(items: readonly Item[], answers: readonly StoreAnswer[], deciding: number): Decision {
  const decision = decisionOf((items[deciding] as Item).limit, answers[deciding] as StoreAnswer, false);
  for (const answer of answers) {
    decision.delayMs = Math.max(decision.delayMs, answer.delayMs);
    decision.degraded ||= answer.degraded;
  }
  decision.limit += answers[deciding]?.granted ?? 0;
  if (decision.allowed && items.some(allowsOverage) && items.some((item, index) => overageOf(item, answers[index]) > 0))
    decision.overage = true;
  return decision;
}

/** Returns the index of the limit that a decision describes. */
export function findDeciding(items: readonly Item[], answers: readonly Answer[]): number {
  let best = 0;
  for (let i = 1; i < items.length; i++) {
    const answer = answers[i] as Answer;
    const bestAnswer = answers[best] as Answer;
    const lead =
      answer.retryAfterMs - bestAnswer.retryAfterMs ||
      callsLeft(items[best] as Item, bestAnswer) - callsLeft(items[i] as Item, answer) ||
      answer.resetMs - bestAnswer.resetMs;
    if (lead > 0) best = i;
  }
  return best;
}

/** Returns how much of a quota's allowance is left, which leaves out any overage that may still pass. */
export function allowanceOf(
  { settings }: NamedLimit,
  { granted = 0, inUse }: StoreAnswer,
): { allowance: number; remaining: number } {
  const allowance = tidy(settings.limit + granted);
  return { allowance, remaining: Math.max(0, tidy(allowance - inUse)) };
}

/** Returns how far a key's usage is beyond a quota's allowance. In an outage that is not known, and it returns 0. */
export function overageOf(item: Item, answer: StoreAnswer | undefined): number {
  if (answer === undefined || answer.degraded || !allowsOverage(item)) return 0;
  const excess = answer.inUse - (item.limit as NamedLimit).settings.limit - (answer.granted ?? 0);
  return excess > 1e-9 ? tidy(excess) : 0;
}

/** Removes the rounding error that a sum of fractional costs gathers, so that 0.1 + 0.2 is shown as 0.3. */
export function tidy(amount: number): number {
  return Number.isInteger(amount) ? amount : Number(amount.toFixed(9));
}

function allowsOverage({ limit }: Item): boolean {
  return limit.algorithm === 'quota' && (limit as NamedLimit).settings.overage > 0;
}

function callsLeft({ cost }: Item, { remaining }: Answer): number {
  return cost === 0 ? Infinity : Math.floor(remaining / cost);
}
