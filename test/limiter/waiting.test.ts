import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { describe, expect, it } from 'vitest';
import { memoryStore, RejectedError } from '../../src/index.js';
import { leftovers, remoteStore, setup, sleep } from './support.js';

const perSecond = { limit: 1, per: '1s' };
const oneSlot = { algorithm: 'concurrent', limit: 1 };
const leaky = { algorithm: 'leaky-bucket', limit: 10, per: '1s', queue: 3 };

describe.each([
  ['memory', () => memoryStore()],
  ['a store that answers later', () => remoteStore()],
])('waiting on %s', (_name, createStore) => {
  const start = (options) => setup(options, createStore);

  it('serves in order, on one timer', async () => {
    const { limiter, clock, log, track } = start(perSecond);
    for (const name of 'abc') track(name, limiter.wait('k', { maxWait: '1m' }));
    await clock.advance(0);
    expect(clock.timers.size).toBe(1);
    await clock.advance('2s');
    expect(log).toEqual(['a at 0', 'b at 1000', 'c at 2000']);
    expect(clock.timers.size + leftovers(limiter)).toBe(0);
  });

  it('starts a live waiter within 1 s of ten that abort, and leaves no listener', async () => {
    const { limiter, clock, log, track } = start(perSecond);
    await limiter.take('k');
    const controllers = Array.from({ length: 11 }, () => new AbortController());
    for (const { signal } of controllers) track('w', limiter.wait('k', { signal }));
    await clock.advance(10);
    for (const controller of controllers.slice(0, 10)) controller.abort();
    await clock.advance(990);
    expect(log).toEqual([...Array(10).fill('w AbortError at 10'), 'w at 1000']);
    expect(controllers.flatMap(({ signal }) => getEventListeners(signal, 'abort'))).toEqual([]);
  });

  it('charges nothing for a signal that has aborted already', async () => {
    const { limiter } = start(perSecond);
    const signal = AbortSignal.abort('gone');
    await expect(limiter.wait('k', { signal })).rejects.toBe('gone');
    await expect(limiter.reserve('k', { signal })).rejects.toBe('gone');
    expect((await limiter.take('k')).allowed).toBe(true);
  });

  it('admits none of those that share an aborted signal, whoever has the turn', async () => {
    const { limiter, clock, log, track } = start({ limit: 10, per: '10s' });
    await limiter.take('k', { cost: 10 });
    const controller = new AbortController();
    const { signal } = controller;
    for (const [caller, cost] of ['a1', 'a1', 'b9']) track(caller, limiter.wait('k', { caller, cost: +cost, signal }));
    await clock.advance('5s');
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    controller.abort();
    await clock.advance(0);
    expect(log.sort()).toEqual(['a AbortError at 5000', 'a at 1000', 'b AbortError at 5000']);
  });

  it.each(['same', 'other'])('lets no cheap waiter of the %s caller overtake a costly one', async (caller) => {
    const { limiter, clock, log, track } = start({ limit: 10, per: '1s' });
    await limiter.take('k', { cost: 10 });
    track('costly', limiter.wait('k', { cost: 10, caller: 'same' }));
    for (let i = 0; i < 2; i++) {
      await clock.advance(300);
      track('cheap', limiter.wait('k', { caller }));
    }
    await clock.advance('1s');
    expect(log).toEqual(['costly at 1000', 'cheap at 1100', 'cheap at 1200']);
  });

  it('lets take pass a queue', async () => {
    const { limiter, clock, track } = start({ limit: 10, per: '1s' });
    await limiter.take('k', { cost: 5 });
    track('costly', limiter.wait('k', { cost: 10 }));
    await clock.advance(0);
    expect((await limiter.take('k')).allowed).toBe(true);
  });

  it('rejects waiters and later calls on close', async () => {
    const { limiter, clock, log, track } = start(perSecond);
    await limiter.take('k');
    for (const caller of 'aab') track('w', limiter.wait('k', { caller }));
    await clock.advance(5);
    await limiter.close();
    await clock.advance(0);
    expect(log).toEqual(Array(3).fill('w closed at 5'));
    expect(clock.timers.size + leftovers(limiter)).toBe(0);
    await expect(limiter.wait('k')).rejects.toBeInstanceOf(RejectedError);
  });

  it('frees the slot of an aborted caller once, when its work ends', async () => {
    const { limiter, clock, log, track } = start(oneSlot);
    const controller = new AbortController();
    const work = () => sleep(clock, 120);
    track('a', limiter.wrap(work, { signal: controller.signal })());
    for (const name of 'bc') track(name, limiter.wrap(work)());
    await clock.advance(10);
    controller.abort();
    await clock.advance('1s');
    expect(log).toEqual(['a at 120', 'b at 240', 'c at 360']);
  });

  it.each([perSecond, oneSlot, leaky])('runs each job in its own async context, under %j', async (options) => {
    const { limiter, clock } = start(options);
    const storage = new AsyncLocalStorage();
    const call = limiter.wrap(() => storage.getStore());
    const results = Promise.all([1, 2, 3].map((id) => storage.run(id, call)));
    await clock.advance('2s');
    expect(await results).toEqual([1, 2, 3]);
  });

  it.each([
    [{ cost: 1, weight: 1 }, 30],
    [{ cost: 1, weight: 2 }, 40],
    [{ cost: 3, weight: 1 }, 10],
  ])('gives a caller with %j %i calls of a shared 60', async (terms, expected) => {
    const { limiter, clock, log, track } = start({ limit: 1, per: '1s', burst: 3 });
    await limiter.take('k', { cost: 3 });
    for (let i = 0; i < 60; i++) track('a', limiter.wait('k', { caller: 'a' }));
    for (let i = 0; i < 60; i++) track('b', limiter.wait('k', { caller: 'b', ...terms }));
    await clock.advance('60s');
    expect(log.filter((line) => line.startsWith('b'))).toHaveLength(expected);
  });

  it('does not hold others up behind a caller that its own limit stops', async () => {
    const { limiter, clock, log, track } = start({ limits: { user: { limit: 1, per: '1h' }, all: perSecond } });
    for (const user of 'aab') track(user, limiter.wait({ user, all: 'all' }));
    await clock.advance('1h');
    expect(log).toEqual(['a at 0', 'b at 1000', 'a at 3600000']);
  });

  it.each([
    [{ limit: 1, per: '1s' }, [0, 1000, 2000]],
    [{ algorithm: 'sliding-log', limit: 1, per: '1s' }, [0, 1000, 2000]],
    [{ algorithm: 'fixed-window', limit: 1, per: '1s' }, [0, 1000, 2000]],
    [{ algorithm: 'leaky-bucket', limit: 1, per: '1s', queue: 9 }, [0, 1000, 2000]],
  ])('refuses at once the waits that %j cannot meet', async (options, starts) => {
    const { limiter, clock, log, track } = start(options);
    for (let i = 0; i < 5; i++) track('w', limiter.wait('k', { maxWait: '2s' }));
    await clock.advance(0);
    expect(log.filter((line) => line === 'w rate-limited at 0')).toHaveLength(2);
    await clock.advance('2s');
    expect(log.filter((line) => line.startsWith('w at'))).toEqual(starts.map((time) => `w at ${time}`));
    expect((await limiter.usage('k')).default.used).toBe(1);
  });

  it('does not refuse those who can all start when a ban ends', async () => {
    const { limiter, clock, log, track } = start({ limit: 3, per: '1h' });
    await limiter.block('k', '1s');
    for (const name of 'abc') track(name, limiter.wait('k', { maxWait: '2s' }));
    await clock.advance('2s');
    expect(log).toEqual(['a at 1000', 'b at 1000', 'c at 1000']);
  });

  it('meets a deadline that only rounding would miss', async () => {
    const { limiter, clock, log, track } = start({ limit: 3, per: '1s', burst: 1 });
    for (const name of 'ab') track(name, limiter.wait('k', { maxWait: 333.5 }));
    await clock.advance('1s');
    expect(log).toEqual(['a at 0', 'b at 334']);
  });

  it('ends a wait for a slot at its deadline, and reserve answers with a denial', async () => {
    const { limiter, clock, log, track } = start(oneSlot);
    await limiter.reserve('k');
    track('patient', limiter.reserve('k', { maxWait: 120 }));
    await clock.advance(0);
    expect(await limiter.reserve('k', { maxWait: 0 })).toMatchObject({ reason: 'too-many-concurrent' });
    await clock.advance('1s');
    expect(log).toEqual(['patient denied too-many-concurrent at 120']);
  });

  it.each([
    ['a refund', (_limiter, held) => held.cancel()],
    ['a reset', (limiter) => limiter.reset('k')],
  ])('wakes on %s', async (_what, makeRoom) => {
    const { limiter, clock, log, track } = start({ algorithm: 'quota', limit: 1, per: 'month' });
    const held = await limiter.reserve('k');
    track('w', limiter.wait('k'));
    await clock.advance(7);
    await makeRoom(limiter, held);
    await clock.advance(0);
    expect(log).toEqual(['w at 7']);
  });

  it('turns newcomers away past maxWaiting, but not one that needs no wait', async () => {
    const { limiter, clock, log, track } = start({ ...perSecond, maxWaiting: 2 });
    for (const key of ['k', 'spent']) await limiter.take(key);
    for (const name of 'ab') track(name, limiter.wait('k'));
    await clock.advance(0);
    for (const key of ['k', 'spent', 'fresh']) await track(key, limiter.wait(key));
    await clock.advance('2s');
    expect(log).toEqual(['k overloaded at 0', 'spent overloaded at 0', 'fresh at 0', 'a at 1000', 'b at 2000']);
  });

  it("counts those who serve a leaky bucket's delay against maxWaiting", async () => {
    const { limiter, clock, log, track } = start({ ...leaky, maxWaiting: 1 });
    for (const name of 'abc') {
      track(name, limiter.wait('k'));
      await clock.advance(0);
    }
    await clock.advance('1s');
    expect(log).toEqual(['a at 0', 'c overloaded at 0', 'b at 100']);
  });

  it("serves a leaky bucket's delay, within its queue and beyond", async () => {
    const { limiter, clock } = start(leaky);
    const starts = Promise.all(Array.from({ length: 6 }, async () => (await limiter.wait('k')).delayMs + clock.now()));
    await clock.advance('1s');
    expect(await starts).toEqual([0, 100, 200, 300, 400, 500]);
  });

  it('gives back the places of those who abort during a delay', async () => {
    const { limiter, clock, track } = start(leaky);
    const controller = new AbortController();
    for (const name of 'abc') track(name, limiter.wait('k', { signal: controller.signal }));
    await clock.advance(0);
    controller.abort();
    expect((await limiter.take('k')).delayMs).toBe(100);
  });

  it('waits longer than 2^31 ms', async () => {
    const { limiter, clock, log, track } = start({ limit: 1, per: '30d' });
    for (const name of 'ab') track(name, limiter.wait('k'));
    await clock.advance('31d');
    expect(log).toEqual(['a at 0', 'b at 2592000000']);
  });

  it.each([1, 1000])('serves 100,000 waiters of %i callers', async (callers) => {
    const { limiter, clock } = start({ algorithm: 'fixed-window', limit: 50_000, per: '1s' });
    await limiter.take('k', { cost: 50_000 });
    let served = 0;
    for (let i = 0; i < 100_000; i++) limiter.wait('k', { caller: `c${i % callers}` }).then(() => served++);
    await clock.advance(0);
    await expect(limiter.wait('k')).rejects.toMatchObject({ reason: 'overloaded' });
    await clock.advance('1s');
    expect(served).toBe(50_000);
    await clock.advance('1s');
    expect([served, leftovers(limiter)]).toEqual([100_000, 0]);
  });
});
