import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import {
  amount,
  leastWait,
  limitOf,
  naive,
  pause,
  pauseMs,
  RATE_ALGORITHMS,
  settableClock,
} from '../../test/limiter/naive.js';
import { createLimiter } from '../index.js';

const START = Date.UTC(2027, 0, 1, 3, 4, 5, 6);
const cost = fc.oneof({ arbitrary: amount(4), weight: 8 }, amount(14), fc.constant(0));
const history = (step) => fc.array(fc.record(step), { maxLength: 40, size: 'max' });

/** What the model says to a call, which it charges if it passes. */
function answerOf(model, now, units, leaky) {
  const drained = () => leastWait(now, (time) => model.used(time) === 0);
  const retryAfterMs = units > model.maxCost ? Infinity : leastWait(now, (time) => model.fits(time, units));
  const allowed = retryAfterMs === 0;
  const delayMs = allowed && leaky ? drained() : 0;
  if (allowed) model.add(now, units);
  return { allowed, retryAfterMs, delayMs, remaining: model.remaining(now), resetMs: drained() };
}

describe.each(RATE_ALGORITHMS)('%s', (algorithm) => {
  // The model keeps only what passed, so to agree with it is never to be over the limit and to charge no denial.
  it('answers as the naive model does, and a retry passes at retryAfterMs and no sooner', () => {
    const property = fc.property(
      limitOf(algorithm),
      history({ pause, cost, retries: fc.boolean() }),
      (options, steps) => {
        const clock = settableClock(START);
        const limiter = createLimiter({ ...options, clock });
        const model = naive(options);
        const take = (units) => {
          const decision = limiter.takeSync('k', { cost: units });
          expect(decision).toMatchObject(answerOf(model, clock.time, units, algorithm === 'leaky-bucket'));
          return decision;
        };
        for (const step of steps) {
          clock.time += pauseMs(step.pause, options);
          const { allowed, retryAfterMs } = take(step.cost);
          if (allowed || !step.retries || retryAfterMs === Infinity) continue;
          clock.time += retryAfterMs - 1;
          expect(take(step.cost).allowed).toBe(false);
          clock.time += 1;
          expect(take(step.cost).allowed).toBe(true);
        }
      },
    );
    fc.assert(property);
  });

  it('passes a retry at retryAfterMs on a clock with fractions of a millisecond', () => {
    const property = fc.property(limitOf(algorithm), history({ move: fc.nat(5000), cost }), (options, steps) => {
      const clock = settableClock(START);
      const limiter = createLimiter({ ...options, clock });
      for (const { move, cost } of steps) {
        clock.time += move / 997;
        const { allowed, retryAfterMs } = limiter.takeSync('k', { cost });
        if (allowed || retryAfterMs === Infinity) continue;
        clock.time += retryAfterMs;
        expect(limiter.takeSync('k', { cost }).allowed).toBe(true);
      }
    });
    fc.assert(property);
  });
});

it('charges any two limits both or neither, and reports the longer wait', () => {
  const anyLimit = fc.oneof(...RATE_ALGORITHMS.map(limitOf));
  const property = fc.property(anyLimit, anyLimit, history({ pause, cost }), (a, b, steps) => {
    const clock = settableClock(START);
    const limiter = createLimiter({ limits: { a, b }, clock });
    const models = [naive(a), naive(b)];
    for (const { pause, cost } of steps) {
      clock.time += pauseMs(pause, a);
      const never = models.some(({ maxCost }) => cost > maxCost);
      const retryAfterMs = never
        ? Infinity
        : leastWait(clock.time, (time) => models.every(({ fits }) => fits(time, cost)));
      expect(limiter.takeSync('k', { cost })).toMatchObject({ allowed: retryAfterMs === 0, retryAfterMs });
      for (const model of retryAfterMs === 0 ? models : []) model.add(clock.time, cost);
    }
  });
  fc.assert(property);
});

it('holds concurrent to a list of the slots that are neither freed nor expired', async () => {
  const step = { move: fc.constantFrom(0, 0, 1, 30, 99), frees: fc.option(fc.nat(), { freq: 2 }) };
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 6 }), history(step), async (limit, steps) => {
    const clock = settableClock(START);
    const limiter = createLimiter({ algorithm: 'concurrent', limit, ttl: 100, clock });
    const holders = [];
    for (const { move, frees } of steps) {
      clock.time += move;
      if (frees !== null && holders.length > 0) await holders.splice(frees % holders.length, 1)[0].held.settle();
      const live = holders.filter(({ until }) => until > clock.time);
      const held = await limiter.reserve('k');
      if (live.length < limit) {
        expect(held).toMatchObject({ allowed: true, remaining: limit - live.length - 1 });
        holders.push({ held, until: clock.time + 100 });
      } else {
        expect(held).toMatchObject({ allowed: false, retryAfterMs: live[0].until - clock.time });
      }
    }
  });
  await fc.assert(property);
});
