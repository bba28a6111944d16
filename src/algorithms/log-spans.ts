// In a long sliding log, some entries also hold the sum of a span of the entries just before them. The spans nest as the
// trees of a skew binary list do, so a walk from any entry towards the oldest takes a logarithmic number of steps. An
// entry without a span is always valid: a walk is only slower over it.
import type { SpannedEntries } from './model.js';

/** Up to this many entries are quicker to scan than to walk by their spans. */
const SHORT_LOG = 64;

/** Returns the sum of the values from rank `from` up to, but not including, rank `to`. */
export function sumOf(entries: SpannedEntries, from: number, to: number): number {
  return walk(entries, from, to, to - from > SHORT_LOG && spansAreCurrent(entries));
}

function walk(entries: SpannedEntries, from: number, to: number, usesSpans: boolean): number {
  let sum = 0;
  for (let rank = to - 1; rank >= from; rank--) {
    sum += entries.valueAt(rank);
    const span = usesSpans ? entries.spanAt(rank) : 0;
    if (span > 0 && rank - span >= from) {
      sum += entries.spanSumAt(rank);
      rank -= span;
    }
  }
  return sum;
}

/**
 * Release 0.2.0 knows no spans, so its refund lowers a value and the total, and leaves the spans over that value too
 * high. No span is ever too low, so they are all right if they add up to no more than the total.
 */
function spansAreCurrent(entries: SpannedEntries): boolean {
  // The allowance for rounding error is below 1, so that whole numbers stay exact.
  return walk(entries, 0, entries.count(), true) <= entries.total + Math.min(0.5, entries.total * 1e-9);
}

/** Must follow each `push`. If the two trees before the new entry have the same size, its span covers them both. */
export function spanNewest(entries: SpannedEntries): void {
  const newest = entries.count() - 1;
  if (newest < SHORT_LOG) return;
  const right = newest - 1;
  const span = entries.spanAt(right);
  const left = right - span - 1;
  if (left < 0 || entries.spanAt(left) !== span) return;
  const sum = entries.valueAt(left) + entries.spanSumAt(left) + entries.valueAt(right) + entries.spanSumAt(right);
  entries.setSpan(newest, 2 * span + 2, sum);
  // Now and then a span covers the whole log. Summing it afresh then keeps any error in the total from lasting.
  if (left - span <= 0) entries.total = sumOf(entries, 0, newest + 1);
}

/** Must follow a change of `difference` in the value at `rank`. */
export function correctSpans(entries: SpannedEntries, rank: number, difference: number): void {
  for (let later = entries.count() - 1; later > rank; later--) {
    const span = entries.spanAt(later);
    if (later - span > rank) later -= span;
    else entries.setSpan(later, span, entries.spanSumAt(later) + difference);
  }
}

/** Returns the rank of the last entry that must expire for the total to fall to `target`. */
export function rankThatFrees(entries: SpannedEntries, target: number): number {
  // The walk starts before `end`, and `kept` is the sum from there on. Most denials need only the oldest few entries.
  let end = entries.count();
  let kept = 0;
  let usesSpans = false;
  if (target >= entries.total / 2) {
    let rest = entries.total;
    for (let from = 0, to = 1; to < end; from = to, to *= 16) {
      usesSpans ||= to > SHORT_LOG && spansAreCurrent(entries);
      rest -= walk(entries, from, to, usesSpans);
      if (rest > target) continue;
      end = to;
      kept = rest;
    }
  }
  let rank = end - 1;
  usesSpans ||= end > SHORT_LOG && kept + entries.valueAt(rank) <= target && spansAreCurrent(entries);
  for (; rank > 0 && kept + entries.valueAt(rank) <= target; rank--) {
    kept += entries.valueAt(rank);
    const span = usesSpans ? entries.spanAt(rank) : 0;
    if (span > 0 && span < rank && kept + entries.spanSumAt(rank) <= target) {
      kept += entries.spanSumAt(rank);
      rank -= span;
    }
  }
  return rank;
}
