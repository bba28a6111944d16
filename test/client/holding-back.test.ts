import { describe, expect, it } from 'vitest';
import { createBreaker, createThrottle } from '../../src/client/index.js';
import { createLimiter, manualClock } from '../../src/index.js';
import { offer, reply, START, setup, sleep, times, URL } from './support.js';

const fail = () => Promise.reject(new Error('down'));
const reasonOf = (call) =>
  call.then(
    () => 'passed',
    (error) => error.reason ?? 'failed',
  );
const between = (seen, from, to) => seen.filter(({ at }) => at >= from * 1000 && at < to * 1000);

describe('the throttle', () => {
  it('refuses with probability 60/101 after 100 requests of which 20 were accepted', async () => {
    const clock = manualClock();
    let draw = 0.999;
    const throttle = createThrottle({ clock, random: () => draw });
    for (let i = 0; i < 100; i++) await reasonOf(throttle.run(i % 5 ? fail : () => 1));
    expect(throttle.stats().refusalProbability).toBe(60 / 101);
    draw = 60 / 101 - 1e-9;
    expect(await reasonOf(throttle.run(() => 1))).toBe('throttled');
    expect(throttle.stats().refusalProbability).toBe(61 / 102);
    await clock.advance('119s');
    expect(throttle.stats().refusalProbability).toBe(61 / 102);
    await clock.advance('1s');
    expect(throttle.stats().refusalProbability).toBe(0);
  });

  it.each(['token-bucket', 'fixed-window'])(
    'sends a server about twice what it accepts, and all soon after it recovers: %s',
    async (algorithm) => {
      let capacity;
      let healed = false;
      const { client, clock, seen } = setup((_request, _count, clock) => {
        capacity ??= createLimiter({ algorithm, limit: 10, per: '1s', clock });
        return reply(healed || capacity.takeSync('k').allowed ? 200 : 503);
      });
      const states = [];
      client.on('breaker', ({ state }) => states.push(state));
      await offer(clock, 100, 90, () => client.fetch(URL));
      const received = between(seen, 30, 90);
      const ratio = received.length / received.filter(({ status }) => status === 200).length;
      expect(ratio).toBeGreaterThan(1.8);
      expect(ratio).toBeLessThan(2.4);
      healed = true;
      await offer(clock, 100, 10, () => client.fetch(URL));
      expect(between(seen, 98, 99)).toHaveLength(100);
      expect(states).toEqual([]);
    },
  );
});

describe('the breaker', () => {
  async function opened() {
    const clock = manualClock();
    const breaker = createBreaker({ clock, trials: 1 });
    await offer(clock, 1, 6, () => breaker.run(fail));
    expect(await reasonOf(breaker.run(() => 1))).toBe('circuit-open');
    await clock.advance('4s');
    return { clock, breaker };
  }

  it('leaves a dead server nearly alone, tries it every 5 s, and lets all through when it is back', async () => {
    let up = false;
    const { client, clock, seen } = setup(() => reply(up ? 200 : 502));
    await offer(clock, 100, 60, () => client.fetch(URL));
    const trials = between(seen, 7, 60).map(({ at }) => at);
    expect(trials.length).toBeLessThan(45);
    expect(Math.max(...trials.slice(1).map((at, i) => at - trials[i]))).toBeLessThanOrEqual(5010);
    up = true;
    await offer(clock, 100, 7, () => client.fetch(URL));
    expect(between(seen, 66, 67)).toHaveLength(100);
  });

  it('does not stick when a trial is aborted', async () => {
    const { breaker } = await opened();
    const controller = new AbortController();
    const trial = breaker.run(() => new Promise((_, reject) => controller.signal.addEventListener('abort', reject)), {
      signal: controller.signal,
    });
    expect(await reasonOf(breaker.run(() => 1))).toBe('circuit-open');
    controller.abort();
    await reasonOf(trial);
    expect([await reasonOf(breaker.run(() => 1)), breaker.stats().breaker]).toEqual(['passed', 'closed']);
  });

  it('does not stick when a trial hangs', async () => {
    const { clock, breaker } = await opened();
    breaker.run(() => new Promise(() => {}));
    await clock.advance('5s');
    expect(await reasonOf(breaker.run(() => 1))).toBe('passed');
  });

  it('does not reopen when old calls fail late', async () => {
    const clock = manualClock();
    const breaker = createBreaker({ clock });
    const old = times(20, (i) => reasonOf(breaker.run(() => sleep(clock, 20_000 + 1000 * i).then(fail))));
    await offer(clock, 1, 6, () => breaker.run(fail));
    await clock.advance('5s');
    await breaker.run(() => 1);
    const states = [];
    breaker.on('breaker', ({ state }) => states.push(state));
    await clock.advance('1m');
    expect([new Set(await Promise.all(old)), states]).toEqual([new Set(['failed']), []]);
  });

  it('gives way to a fallback', async () => {
    const { breaker } = await opened();
    await reasonOf(breaker.run(fail));
    expect(await breaker.run(() => 'live', { fallback: ({ reason }) => reason })).toBe('circuit-open');
  });
});

it('refuses calls that were waiting their turn when the breaker opened', async () => {
  const clock = manualClock(START);
  const limiter = createLimiter({ limit: 2, per: '1s', clock });
  const { client, seen, outcomes } = setup(() => reply(502), { clock, limiter, retry: false, throttle: false });
  const ended = await outcomes(times(100, () => client.fetch(URL)));
  expect(ended).toContain('circuit-open');
  expect(seen.length).toBeLessThan(40);
});

it('throttles a server whose 429s name no real wait', async () => {
  const { client, clock, seen } = setup(() => reply(429, { 'retry-after': '0' }));
  await offer(clock, 100, 10, () => client.fetch(URL));
  expect(seen.length).toBeLessThan(200);
});
