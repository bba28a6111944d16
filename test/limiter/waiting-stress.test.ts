import { getEventListeners } from 'node:events';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { memoryStore } from '../../src/index.js';
import { leftovers, remoteStore, setup, sleep } from './support.js';

const limit = fc.constantFrom(
  { limit: 3, per: 100 },
  { algorithm: 'sliding-log', limit: 4, per: 70 },
  { algorithm: 'sliding-counter', limit: 5, per: 60 },
  { algorithm: 'fixed-window', limit: 6, per: 90 },
  { algorithm: 'concurrent', limit: 2, ttl: 90 },
  { algorithm: 'leaky-bucket', limit: 3, per: 60, queue: 2 },
);
const sometimes = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const key = fc.constantFrom('x', 'x', 'y');
const call = fc.record({
  pause: fc.constantFrom(0, 0, 0, 1, 7, 40),
  keys: fc.record({ a: key, b: key, c: key }),
  caller: fc.constantFrom(undefined, 'p', 'q'),
  weight: fc.constantFrom(1, 3),
  cost: fc.constantFrom(1, 1, 1, 0, 0.5, 3, 7),
  maxWait: sometimes(fc.nat(300)),
  abortAfter: sometimes(fc.nat(200)),
  holdFor: fc.nat(60),
  realCost: fc.constantFrom(undefined, 0, 2),
});
const scenario = fc.record({
  limits: fc.record({ a: limit, b: limit, c: limit }, { requiredKeys: ['a'] }),
  calls: fc.array(call, { minLength: 5, maxLength: 40, size: 'max' }),
});

/** Runs the calls, and returns how and when each ended, in the order of their ends. */
async function play({ limits, calls }, createStore) {
  const { limiter, clock } = setup({ limits }, createStore);
  const ends = [];
  const signals = [];
  const run = async ({ keys, abortAfter, holdFor, realCost, pause: _, maxWait = Infinity, ...terms }, index) => {
    const controller = new AbortController();
    const { signal } = controller;
    signals.push(signal);
    if (abortAfter !== undefined) clock.after(abortAfter, () => controller.abort(), true);
    const own = Object.fromEntries(Object.keys(limits).map((name) => [name, keys[name]]));
    const since = clock.now();
    const held = await limiter.reserve(own, { ...terms, maxWait, signal }).catch((error) => error);
    const lane = JSON.stringify([terms.caller, own]);
    ends.push({ index, lane, held, overdue: clock.now() - since - maxWait, aborted: signal.aborted });
    if (!held.allowed) return;
    await sleep(clock, holdFor);
    await held.settle(realCost);
  };
  for (const [index, terms] of calls.entries()) {
    if (terms.pause > 0) await clock.advance(terms.pause);
    run(terms, index);
  }
  await clock.advance('1m');
  const listeners = signals.flatMap((signal) => getEventListeners(signal, 'abort')).length;
  const usage = Promise.all(['x', 'y'].map((name) => limiter.usage(name)));
  await clock.advance(100);
  const inUse = (await usage).flatMap(Object.values).filter(({ used }) => used > 0).length;
  return { ends, leaks: { listeners, inUse, timers: clock.timers.size, room: leftovers(limiter) } };
}

it.each([
  ['memory', () => memoryStore(), 0],
  ['a store that answers in the same millisecond', () => remoteStore(), 1],
  // A deadline gives way to attempts that the store has yet to answer.
  ['a store that answers after 3 ms', (clock) => remoteStore(() => sleep(clock, 3)), 120],
])('ends every wait, in order and in time, and leaves nothing behind on %s', async (_name, createStore, grace) => {
  const property = fc.asyncProperty(scenario, async (given) => {
    const { ends, leaks } = await play(given, createStore);
    expect(ends).toHaveLength(given.calls.length);
    expect(leaks).toEqual({ listeners: 0, inUse: 0, timers: 0, room: 0 });
    // A later call may have a shorter delay in a leaky bucket, once the one before it has been refunded.
    const delays = Object.values(given.limits).some(({ algorithm }) => algorithm === 'leaky-bucket');
    const lastServed = new Map();
    for (const { index, lane, held, overdue, aborted } of ends) {
      const { maxWait, cost } = given.calls[index];
      expect(overdue).toBeLessThanOrEqual(grace);
      if (held instanceof Error) expect([held.name, aborted]).toEqual(['AbortError', true]);
      else if (!held.allowed) expect(maxWait !== undefined || cost === 7).toBe(true);
      if (!held.allowed || delays) continue;
      expect(index).toBeGreaterThan(lastServed.get(lane) ?? -1);
      lastServed.set(lane, index);
    }
  });
  await fc.assert(property, { numRuns: Number(process.env.RUNS ?? 150) });
});
