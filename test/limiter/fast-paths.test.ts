import fc from 'fast-check';
import { expect, it } from 'vitest';
import { createLimiter, memoryStore } from '../../src/index.js';
import { amount, limitOf, RATE_ALGORITHMS, settableClock } from './naive.js';

const START = Date.UTC(2027, 0, 1, 23, 59, 58);
const DAY_MS = 86_400_000;

/** This store has no fast path, so every call goes through the engine. */
function generalStore() {
  const store = memoryStore();
  return { shared: false, inProcess: true, run: (operation, clock) => store.run(operation, clock), close() {} };
}

const banning = (algorithm) =>
  fc.tuple(limitOf(algorithm), fc.constantFrom(undefined, undefined, '1s')).map(([limit, ban]) => ({ ...limit, ban }));
const step = fc.record({
  move: fc.oneof(
    { arbitrary: fc.integer({ min: -300, max: 900 }), weight: 12 },
    fc.constantFrom(21 * DAY_MS, -7 * DAY_MS),
  ),
  action: fc.constantFrom(...Array(8).fill('take'), 'reserve', 'grant', 'block', 'reset'),
  key: fc.constantFrom('a', 'b', 'a key that is too long to be hashed at each call'),
  cost: fc.oneof({ arbitrary: amount(2), weight: 8 }, amount(14), fc.constant(0)),
});

async function act(limiter, limits, { action, key, cost }) {
  if (action === 'take') return limiter.takeSync(key, { cost });
  if (action === 'block') return limiter.block(key, 100);
  if (action === 'reset') return limiter.reset(key);
  if (action === 'grant') {
    const limit = Object.keys(limits).find((name) => limits[name].algorithm === 'quota');
    return limit && limiter.grant(key, 3, { limit });
  }
  const reservation = await limiter.reserve(key, { cost });
  await reservation.settle(cost / 2);
  return JSON.stringify(reservation);
}

const anyLimit = fc.constantFrom(...RATE_ALGORITHMS).chain(banning);

it.each([
  ...RATE_ALGORITHMS.map((algorithm) => [algorithm, fc.record({ only: banning(algorithm) })]),
  ['two limits', fc.record({ first: anyLimit, second: anyLimit })],
  ['a rate and a quota', fc.record({ first: banning('token-bucket'), second: banning('quota') })],
])('the fast path decides as the engine does, on any clock: %s', async (_name, arbitraryLimits) => {
  const steps = fc.array(step, { maxLength: 60, size: 'max' });
  const property = fc.asyncProperty(arbitraryLimits, steps, async (limits, history) => {
    const clock = settableClock(START);
    const limiters = [memoryStore(), generalStore()].map((store) => createLimiter({ limits, clock, store }));
    const events = [[], []];
    for (const index of [0, 1]) limiters[index].on('decision', (event) => events[index].push(event));
    for (const each of history) {
      clock.time += each.move / 7;
      expect(await act(limiters[0], limits, each)).toEqual(await act(limiters[1], limits, each));
    }
    expect(events[0]).toEqual(events[1]);
  });
  await fc.assert(property);
});
