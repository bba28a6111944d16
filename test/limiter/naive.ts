// A model of each algorithm that shares nothing with the real ones: it keeps every hit and recounts them all, in
// exact arithmetic. Amounts are in tenths of a unit, and usage is in tenths × `per`.
import fc from 'fast-check';

const DAY_MS = 86_400_000;

const sum = (hits, counts) => hits.reduce((total, hit) => (counts(hit.time) ? total + hit.cost : total), 0n);

function level(hits, now, { limit, per }) {
  let [missing, since] = [0n, 0n];
  for (const { time, cost } of [...hits, { time: now, cost: 0n }]) {
    missing -= (time - since) * limit;
    missing = (missing > 0n ? missing : 0n) + cost * per;
    since = time;
  }
  return missing;
}

const inWindow = (hits, now, { per }) => sum(hits, (time) => time / per === now / per) * per;

const USAGE = {
  'token-bucket': level,
  'leaky-bucket': level,
  'fixed-window': inWindow,
  quota: inWindow,
  'sliding-log': (hits, now, { per }) => sum(hits, (time) => now < time + per) * per,
  'sliding-counter': (hits, now, { per }) =>
    inWindow(hits, now, { per }) + sum(hits, (time) => time / per === now / per - 1n) * (per - (now % per)),
};

export const RATE_ALGORITHMS = Object.keys(USAGE);

const tenths = (units) => BigInt(Math.round(units * 10));

export function naive({ algorithm, limit, per, burst = limit, queue = 0 }) {
  const leaky = algorithm === 'leaky-bucket';
  const terms = { limit: tenths(limit), per: BigInt(per === 'day' ? DAY_MS : per) };
  const capacity = tenths(leaky ? queue + 1 : burst) * terms.per;
  const hits = [];
  const usage = (now) => USAGE[algorithm](hits, BigInt(now), terms);
  const unit = 10n * terms.per;
  return {
    maxCost: leaky ? Math.max(limit, queue + 1) : burst,
    used: (now) => Number(usage(now)) / Number(unit),
    remaining: (now) => Math.max(0, Number((capacity - usage(now)) / unit)),
    fits: (now, cost) => usage(now) + (leaky ? unit : tenths(cost) * terms.per) <= capacity,
    /** Returns the function that rewrites history, as if the hit had always had another cost. */
    add(now, cost) {
      const hit = { time: BigInt(now), cost: tenths(cost) };
      hits.push(hit);
      return (realCost) => {
        hit.cost = tenths(realCost);
      };
    },
  };
}

/** The least whole wait after which `holds`, which from then on it must. */
export function leastWait(now, holds) {
  let [low, high] = [0, 2 ** 40];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (holds(now + middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Whole, or in tenths. */
export const amount = (most) =>
  fc.oneof(
    fc.integer({ min: 1, max: most }),
    fc.integer({ min: 1, max: most * 10 }).map((count) => count / 10),
  );

export function limitOf(algorithm) {
  return fc.record({
    algorithm: fc.constant(algorithm),
    limit: amount(12),
    per: algorithm === 'quota' ? fc.constant('day') : fc.constantFrom(7, 1000, 60_000, 30 * DAY_MS),
    ...(algorithm === 'token-bucket' && { burst: amount(12) }),
    ...(algorithm === 'leaky-bucket' && { queue: fc.nat(5) }),
  });
}

/** As a part of the period. */
export const pause = fc.constantFrom(0, 0, 0, 0.001, 0.03, 0.1, 0.37, 0.5, 1, 2.2);

export const pauseMs = (part, { per }) => Math.ceil(part * (per === 'day' ? DAY_MS : per));

/** A clock that a test sets, in either direction. Its timers never fire. */
export function settableClock(time) {
  const clock = { time, now: () => clock.time, wallNow: () => clock.time, after: () => () => {} };
  return clock;
}
