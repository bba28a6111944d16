import { describe, expect, it } from 'vitest';
import { manualClock, memoryStore } from '../../src/index.js';
import { seededRandom } from '../../src/simulation/random.js';
import { LeaseStore } from '../../src/stores/lease/lease-store.js';
import { freePort, until } from '../support/processes.js';
import { REDIS, startRedis } from '../support/redis.js';
import { countAllowed, forThisTest, limiterOn, openStore, PATIENT } from './support.js';

const START = Date.UTC(2027, 0, 1);
const LEASABLE = [
  { limit: 1000, per: '1d' },
  { algorithm: 'fixed-window', limit: 1000, per: '1d' },
  { algorithm: 'sliding-counter', limit: 1000, per: '1d' },
  { algorithm: 'quota', limit: 1000, per: 'month' },
];

/** Offers each limiter Poisson arrivals at its rate, and returns the times of all calls and of those admitted. */
async function offer(clock, limiters, rates, seconds) {
  const random = seededRandom(7);
  const total = rates.reduce((a, b) => a + b);
  const [offered, admitted] = [[], []];
  for (const end = clock.now() + seconds * 1000; clock.now() < end; ) {
    await clock.advance((-Math.log(random()) * 1000) / total);
    let pick = random() * total;
    const limiter =
      limiters[
        rates.findIndex((rate) => {
          pick -= rate;
          return pick < 0;
        })
      ];
    offered.push(clock.now());
    if ((await limiter.take('k')).allowed) admitted.push(clock.now());
  }
  return { offered, admitted };
}

it.each([
  [{ algorithm: 'sliding-log', limit: 5, per: '1s' }, /"sliding-log": a lease store cannot honour it/],
  [{ algorithm: 'leaky-bucket', limit: 5, per: '1s' }, /"leaky-bucket": a lease store cannot honour it/],
  [{ algorithm: 'concurrent', limit: 5 }, /"concurrent": a lease store cannot honour it/],
  [{ limit: 5, per: '1s', ban: '1h' }, /ban of the limit default is "1 hour"/],
])('refuses at construction %j', (options, message) => {
  expect(() => limiterOn(new LeaseStore(memoryStore()), options)).toThrow(message);
});

it('follows onStoreFailure, with no allowance made up', async () => {
  const { store } = openStore({ url: `redis://127.0.0.1:${await freePort()}`, mode: 'lease', instances: 4 });
  expect(await countAllowed(limiterOn(store, { limit: 100, per: '1d' }), 'k', 100)).toBe(25);
  expect((await limiterOn(store, { limit: 100, per: '1d', onStoreFailure: 'deny' }).take('k')).reason).toBe(
    'store-unavailable',
  );
});

describe.skipIf(!REDIS)('leases', () => {
  async function setup(options, count) {
    const redis = forThisTest(await startRedis());
    const clock = manualClock(START);
    const stores = Array.from(
      { length: count },
      () => openStore({ url: redis.url, mode: 'lease', instances: count, ...PATIENT }).store,
    );
    const limiters = stores.map((store) => limiterOn(store, { ...options, clock }));
    const exact = limiterOn(openStore({ url: redis.url, ...PATIENT }).store, { ...options, clock });
    return { redis, clock, stores, limiters, exact };
  }

  it('follow demand: 40, 20, 20 and 10 a second under 100 a second', async () => {
    const { clock, limiters } = await setup({ limit: 100, per: '1s' }, 4);
    for (const rates of [
      [40, 20, 20, 10],
      [0, 0, 10, 80],
    ]) {
      const { offered, admitted } = await offer(clock, limiters, rates, 60);
      expect(admitted.length / offered.length).toBeGreaterThanOrEqual(0.99);
    }
  });

  it('pass the limit and no more under overload', async () => {
    const { clock, limiters } = await setup({ limit: 100, per: '1s' }, 4);
    const { admitted } = await offer(clock, limiters, [200, 100, 50, 10], 20);
    expect(admitted.length).toBeGreaterThan(0.98 * 2100);
    for (const [index, time] of admitted.entries()) expect(index + 1).toBeLessThanOrEqual(100 + (time - START) / 10);
  });

  it('spend nothing of one window in the next', async () => {
    const { clock, limiters } = await setup({ algorithm: 'fixed-window', limit: 100, per: '2s' }, 3);
    const { admitted } = await offer(clock, limiters, [40, 20, 5], 20);
    const counts = Array.from(
      { length: 10 },
      (_, i) => admitted.filter((time) => Math.floor((time - START) / 2000) === i).length,
    );
    expect(Math.max(...counts)).toBe(100);
    expect(Math.min(...counts)).toBeGreaterThan(90);
  });

  it.each(LEASABLE)('are exact for one instance: %j', async (options) => {
    const {
      limiters: [limiter],
    } = await setup(options, 1);
    for (let left = 999; left >= 700; left--) expect((await limiter.take('k')).remaining).toBeGreaterThanOrEqual(left);
    expect(await countAllowed(limiter, 'k', 2000)).toBe(700);
    expect(await limiter.take('k')).toMatchObject({ allowed: false, remaining: 0 });
  });

  it('ask Redis seldom for a hot key, also to deny it', async () => {
    const {
      redis,
      limiters: [limiter],
    } = await setup({ limit: 50_000, per: '1d' }, 1);
    let allowed = 0;
    for (let i = 0; i < 100_000; i++) if ((await limiter.take('k')).allowed) allowed++;
    expect(allowed).toBe(50_000);
    expect(Number((await redis.admin.info('commandstats')).match(/evalsha:calls=(\d+)/)[1])).toBeLessThan(200);
  });

  it.each(['their term ends', 'the store closes'])('are handed back when %s', async (ending) => {
    const {
      clock,
      stores,
      limiters: [limiter],
      exact,
    } = await setup({ algorithm: 'quota', limit: 10_000, per: 'month' }, 1);
    const used = async () => (await exact.usage('k')).default.used;
    for (let i = 0; i < 100; i++) await limiter.take('k');
    expect(await used()).toBeGreaterThan(100);
    await (ending === 'the store closes' ? stores[0].close() : clock.advance('2s'));
    await until(async () => (await used()) === 100);
  });

  it('meet another instance’s block within their term', async () => {
    const {
      clock,
      limiters: [limiter],
      exact,
    } = await setup(LEASABLE[0], 1);
    for (let i = 0; i < 50; i++) await limiter.take('k');
    await exact.block('k', '1h');
    await clock.advance('1s');
    expect((await limiter.take('k')).reason).toBe('banned');
  });

  it.each([
    ['the limiter’s own', undefined],
    ['the call’s', { limits: { limit: 1, per: '1d' } }],
  ])('are not spent under a smaller limit than they were charged to: %s', async (_, smaller) => {
    const { limiters } = await setup({ limit: 1, per: '1d' }, 1);
    // Some of these counts end with a grant on its way.
    for (let calls = 1; calls < 40; calls++) {
      for (let i = 0; i < calls; i++) await limiters[0].take(`${calls}`, { limits: LEASABLE[0] });
      expect((await limiters[0].take(`${calls}`, smaller)).allowed).toBe(false);
    }
  });

  it('meet their own instance’s block at once, also with a grant on its way', async () => {
    const { limiters } = await setup(LEASABLE[0], 1);
    const [limiter] = limiters;
    for (let calls = 1; calls < 40; calls++) {
      for (let i = 0; i < calls; i++) await limiter.take(`${calls}`);
      await limiter.block(`${calls}`, '1h');
      expect((await limiter.take(`${calls}`)).reason).toBe('banned');
      await until(async () => (await limiter.usage(`${calls}`)).default.used === calls);
    }
  });

  it('forget on a reset the denial that was on its way', async () => {
    const { limiters, exact } = await setup(LEASABLE[0], 1);
    await exact.take('k', { cost: 1000 });
    const denied = limiters[0].take('k');
    await Promise.resolve();
    await Promise.all([denied, limiters[0].reset('k')]);
    expect((await limiters[0].take('k')).allowed).toBe(true);
  });

  it('strand nothing when the store closes under load', async () => {
    const { stores, limiters, exact } = await setup({ algorithm: 'quota', limit: 1e6, per: 'month' }, 1);
    for (let i = 0; i < 100; i++) await limiters[0].take('k');
    const closing = stores[0].close();
    const late = await Promise.allSettled(Array.from({ length: 1000 }, () => limiters[0].take('k')));
    await closing;
    expect((await exact.usage('k')).default.used).toBe(100 + late.filter(({ value }) => value?.allowed).length);
  });
});
