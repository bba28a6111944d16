import { startBan } from './bans.js';
import { BANNED, type Counter, FITS, OVER, TOO_COSTLY, UNAVAILABLE } from './counter.js';
import type { Receipt } from './model.js';
import { expiryMoved, maxUsageToPass, normalize, remaining, threshold, waitFor } from './state.js';

/**
 * The wait to suggest when none can be calculated, because a slot may be freed or a reservation cancelled at any
 * moment.
 */
export const RETRY_HINT_MS = 1000;

/** Brings the counter up to its `now`, and sets `at` and `usage`. */
export function measure(counter: Counter): void {
  counter.at = normalize(counter);
  counter.usage = counter.algorithm.usage(counter.params, counter, counter.at);
}

/** Measures the counter, and returns whether its limit lets the call pass. */
function assess(counter: Counter): boolean {
  measure(counter);
  counter.status = FITS;
  counter.retryAfterMs = 0;
  counter.delayMs = 0;
  if (
    counter.usage <= maxUsageToPass(counter) &&
    counter.cost <= counter.params.maxCost &&
    counter.banMs <= 0 &&
    counter.fullMs <= 0
  ) {
    return true;
  }
  explainDenial(counter);
  return false;
}

function explainDenial(counter: Counter): void {
  const { params } = counter;
  if (counter.cost > params.maxCost) {
    counter.status = params.rate === 0 ? OVER : TOO_COSTLY;
    counter.retryAfterMs = Infinity;
    return;
  }
  let wait = waitFor(counter, counter.at, counter.usage, maxUsageToPass(counter));
  if (params.algorithm === 'concurrent') wait = Math.min(wait, RETRY_HINT_MS);
  if (counter.banMs > 0) {
    counter.status = BANNED;
    counter.retryAfterMs = Math.max(wait, Math.ceil(counter.banMs));
  } else {
    counter.status = counter.fullMs > 0 ? UNAVAILABLE : OVER;
    counter.retryAfterMs = counter.fullMs > 0 ? counter.fullMs : wait;
  }
}

/** Adds the cost to a measured counter. */
function commit(counter: Counter, slot: number): void {
  const { params } = counter;
  if (params.algorithm === 'leaky-bucket' && params.rate < Infinity) {
    counter.delayMs = waitFor(counter, counter.at, counter.usage, params.slack);
  }
  if (counter.cost === 0) return;
  const amount = counter.cost * params.scale;
  counter.mark = counter.algorithm.charge(params, counter, counter.at, counter.usage, amount, slot);
  counter.usage += amount;
  counter.changed = true;
}

/** Fills in `inUse`, `remaining` and `resetMs`. */
function completeAnswer(counter: Counter): void {
  const { params } = counter;
  counter.inUse = counter.usage / params.scale;
  counter.remaining = remaining(params, counter.usage);
  counter.resetMs = waitFor(counter, counter.at, counter.usage, params.slack);
  if (counter.banMs > 0) {
    counter.remaining = 0;
    counter.resetMs = Math.max(counter.resetMs, Math.ceil(counter.banMs));
  }
}

/**
 * Returns whether the counter at `index` denies the call only because of open reservations, which may still be
 * refunded.
 */
function awaitsSettlement(counters: readonly Counter[], index: number): boolean {
  const counter = counters[index] as Counter;
  const unsettled = counters[index + 1];
  if (counter.status !== OVER || counter.retryAfterMs === Infinity || unsettled?.params.countsUnsettled !== true)
    return false;
  // The unsettled count fades slowly, so it is rounded up to whole calls.
  const unit = counter.cost > 0 ? counter.cost : 1;
  const calls = Math.ceil(unsettled.usage / unsettled.params.scale / unit - 1e-6);
  return counter.usage - calls * unit * counter.params.scale <= maxUsageToPass(counter);
}

/**
 * Bans each key whose settled usage has exhausted a limit that has a ban. No ban starts if the call can never pass, or
 * if one of its keys is banned already.
 */
function startBans(counters: readonly Counter[]): void {
  for (const counter of counters) {
    if (counter.status === BANNED || counter.retryAfterMs === Infinity) return;
  }
  for (let i = 0; i < counters.length; i++) {
    const counter = counters[i] as Counter;
    if (counter.status === OVER && counter.params.ban > 0 && !awaitsSettlement(counters, i)) {
      startBan(counter);
      explainDenial(counter);
    }
  }
}

/** Checks every limit, then charges all of them or none. `slot` identifies the slots that the call would hold. */
export function charge(counters: readonly Counter[], slot: number, mayBan: boolean): void {
  let allowed = true;
  for (let i = 0; i < counters.length; i++) {
    const counter = counters[i] as Counter;
    const { expiresAt } = counter;
    allowed = assess(counter) && allowed;
    if (expiryMoved(counter, expiresAt)) counter.changed = true;
  }
  if (!allowed && mayBan) startBans(counters);
  for (let i = 0; i < counters.length; i++) {
    const counter = counters[i] as Counter;
    if (allowed) commit(counter, slot);
    completeAnswer(counter);
    if (!allowed && awaitsSettlement(counters, i)) {
      counter.retryAfterMs = Math.min(counter.retryAfterMs, RETRY_HINT_MS);
      counter.resetMs = counter.retryAfterMs;
    }
  }
}

/**
 * Does what `charge` does, in half the time, for the most common call: a key that is not banned, a limit with no
 * entries or delay, and a cost that is above 0 and can fit. It starts no ban, and returns whether the state must be saved.
 */
export function chargePlain(counter: Counter): boolean {
  const { params, algorithm, cost, expiresAt } = counter;
  const at = normalize(counter);
  const maxUsage = threshold(params, cost);
  let usage = algorithm.usage(params, counter, at);
  const allowed = usage <= maxUsage;
  counter.at = at;
  counter.status = allowed ? FITS : OVER;
  counter.retryAfterMs = allowed ? 0 : waitFor(counter, at, usage, maxUsage);
  if (allowed) {
    counter.mark = algorithm.charge(params, counter, at, usage, cost * params.scale, 0);
    usage += cost * params.scale;
  }
  counter.inUse = usage / params.scale;
  counter.remaining = remaining(params, usage);
  counter.resetMs = waitFor(counter, at, usage, params.slack);
  return allowed || expiryMoved(counter, expiresAt);
}

/** Answers for one limit without charging it. */
export function check(counter: Counter): void {
  assess(counter);
  completeAnswer(counter);
}

/**
 * Returns whether the charge was made before a reset, which has therefore erased it. `resets` is the reset's number
 * within its process.
 */
export function precedesReset(receipt: Receipt, resetTime: number, resets: number): boolean {
  return receipt.time < resetTime || (receipt.time === resetTime && (receipt.resets ?? Infinity) < resets);
}

/**
 * Corrects a charge by the counter's `cost`. A negative cost is a refund, or frees a slot. A positive cost is a further
 * charge, or renews a slot.
 */
export function adjust(counter: Counter): void {
  const { params, receipt } = counter;
  measure(counter);
  if (receipt !== undefined && counter.usage > 0 && (counter.cost < 0 || params.algorithm === 'concurrent')) {
    counter.algorithm.refund(params, counter, counter.at, counter.usage, -counter.cost * params.scale, receipt);
    counter.changed = true;
  }
  if (counter.cost > 0) commit(counter, receipt === undefined ? 0 : receipt.mark);
}
