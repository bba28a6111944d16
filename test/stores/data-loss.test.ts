import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';
import { redisStore } from '../../src/stores/redis/index.js';
import { until } from '../support/processes.js';
import { REDIS, startCluster, startRedis } from '../support/redis.js';
import { startRelay } from '../support/relay.js';
import { countAllowed, forThisTest, LONG_LIMITS, limiterOn, openStore, PATIENT, QUOTA, takeMany } from './support.js';

const used = async (limiter, key = 'k') => Math.round((await limiter.usage(key)).default.used);

async function setup(options = QUOTA, config = []) {
  const redis = forThisTest(await startRedis({ config }));
  const instance = (more = {}) => {
    const opened = openStore({ url: redis.url, ...PATIENT, instances: 2, ...more });
    const recovery = () => until(() => opened.events.at(-1) === 'recovered');
    return { ...opened, recovery, limiter: limiterOn(opened.store, options) };
  };
  /** What an instance that has seen nothing finds. */
  const stored = async (key) => {
    const { store, limiter } = instance();
    return used(limiter, key).finally(() => store.close());
  };
  const restart = async () => {
    await redis.kill();
    await redis.start();
  };
  return { redis, instance, stored, restart };
}

describe.skipIf(!REDIS).each(LONG_LIMITS)('a long $algorithm', (options) => {
  it('stays spent through an outage, and what was used meanwhile is added', async () => {
    const { redis, instance, stored } = await setup(options);
    const { limiter, recovery, warnings } = instance({ instances: 1 });
    await limiter.take('spent', { cost: 100 });
    await limiter.take('k', { cost: 70 });
    await redis.kill();
    expect([await countAllowed(limiter, 'spent', 5), await countAllowed(limiter, 'k', 50)]).toEqual([0, 30]);
    await redis.start();
    await recovery();
    expect([await stored('spent'), await stored('k')]).toEqual([100, 100]);
    expect(warnings.map(({ code }) => code)).toContain('data-lost');
  });

  it('is restored before the next decision when Redis has evicted it', async () => {
    const { redis, instance, stored } = await setup(options);
    const { limiter } = instance();
    await limiter.take('k', { cost: 97 });
    const { resetMs } = await limiter.peek('k');
    await redis.admin.del(await redis.admin.keys('*:k'));
    expect(await countAllowed(limiter, 'k', 300)).toBe(3);
    expect(await stored()).toBe(100);
    expect((await limiter.peek('k')).resetMs).toBeLessThan(resetMs * 1.05);
  });

  it('gets the latest usage that any instance saw, and each one’s debts', async () => {
    const { redis, instance, stored } = await setup(options);
    const [a, b] = [instance(), instance()];
    await a.limiter.take('k', { cost: 10 });
    await b.limiter.take('k', { cost: 40 });
    await redis.kill();
    await Promise.all([takeMany(a.limiter, 'k', 7), takeMany(b.limiter, 'k', 5)]);
    await redis.start();
    await Promise.all([a.recovery(), b.recovery()]);
    expect(await stored()).toBe(62);
  });

  it('gets back what was used after a reset, though an instance that saw only the reset restores first', async () => {
    const { redis, instance, stored } = await setup(options);
    const [a, b] = [instance(), instance()];
    await b.limiter.take('k', { cost: 100 });
    await b.limiter.reset('k');
    await sleep(2);
    await a.limiter.take('k', { cost: 15 });
    await redis.admin.del(await redis.admin.keys('*:k'));
    for (const { limiter } of [b, a, b]) await used(limiter).then(() => sleep(2));
    expect(await stored()).toBe(15);
  });

  it('is not restored over another instance’s reset or refund', async () => {
    const { instance } = await setup(options);
    const [a, b] = [instance(), instance()];
    const held = await b.limiter.reserve('refunded', { cost: 60 });
    await Promise.all([a.limiter.take('k', { cost: 100 }), a.limiter.take('refunded', { cost: 40 })]);
    await Promise.all([b.limiter.reset('k'), held.cancel()]);
    expect([await used(a.limiter), await used(a.limiter, 'refunded')]).toEqual([0, 40]);
  });
});

describe.skipIf(!REDIS)('when Redis loses its data', () => {
  it('an idle instance notices, and restores usage and bans', async () => {
    const { redis, instance, stored } = await setup();
    const { limiter } = instance();
    await Promise.all(Array.from({ length: 1000 }, (_, i) => limiter.take(`${i}`, { cost: 3 })));
    await limiter.block('banned', '1h');
    await redis.admin.flushall();
    await until(async () => (await stored('999')) === 3);
    expect((await instance().limiter.take('banned')).reason).toBe('banned');
  });

  it('back to an older snapshot, only what is missing is added', async () => {
    const { redis, instance, stored, restart } = await setup();
    const [a, b] = [instance(), instance()];
    const held = await b.limiter.reserve('older', { cost: 50 });
    await Promise.all([a.limiter.take('older'), a.limiter.take('k', { cost: 20 })]);
    await held.cancel();
    await redis.admin.save();
    await b.limiter.take('k', { cost: 30 });
    await restart();
    await until(async () => (await stored()) === 50);
    await until(async () => !(await a.limiter.peek('k')).degraded);
    expect([await used(a.limiter), await used(a.limiter, 'older')]).toEqual([50, 1]);
  });

  it('just after a reset, the reset still stands', async () => {
    const { instance, stored, restart } = await setup();
    const [a, b] = [instance(), instance()];
    await Promise.all(['k', 'other'].map((key) => a.limiter.take(key, { cost: 100 })));
    await b.limiter.take('mine');
    await b.limiter.reset('k');
    await restart();
    await until(async () => (await stored('other')) === 100 && (await stored('mine')) === 1);
    expect(await used(a.limiter)).toBe(0);
  });

  it('and the instance that missed a reset restores first, the reset still stands', async () => {
    const { redis, instance } = await setup();
    const [a, b] = [instance(), instance()];
    await a.limiter.take('k', { cost: 100 });
    await b.limiter.reset('k');
    await redis.admin.del(await redis.admin.keys('*'));
    await used(a.limiter);
    await until(async () => (await used(b.limiter)) === 0);
    expect([await used(a.limiter), await used(b.limiter)]).toEqual([0, 0]);
  });

  it('after a reset by a process that has ended, the reset still stands', async () => {
    const { instance, stored, restart } = await setup();
    const [a, script] = [instance(), instance()];
    await Promise.all(['k', 'other'].map((key) => a.limiter.take(key, { cost: 100 })));
    await script.limiter.reset('k');
    await script.store.close();
    await until(() => a.store.known.get('test/default:quota:year', 'k').used === 0);
    await restart();
    await until(async () => (await stored('other')) === 100);
    expect(await stored('k')).toBe(0);
  });

  it('and an instance that saw nothing charges first, both count', async () => {
    const { redis, instance } = await setup();
    const { limiter } = instance();
    await limiter.take('k', { cost: 90 });
    await redis.admin.del(await redis.admin.keys('*:k'));
    await instance().limiter.take('k', { cost: 4 });
    expect(await used(limiter)).toBe(94);
  });

  it('what was seen after the loss does not replace what was restored', async () => {
    const { redis, instance } = await setup();
    const [early, late, fresh] = [instance(), instance(), instance()].map(({ limiter }) => limiter);
    await early.take('k', { cost: 10 });
    await late.take('k', { cost: 40 });
    await redis.admin.del(await redis.admin.keys('*:k'));
    await fresh.take('k', { cost: 4 });
    const seen = [];
    for (const limiter of [early, late, fresh, early, late]) seen.push(await used(limiter));
    expect(seen).toEqual([14, 54, 54, 54, 54]);
  });

  it('by real eviction, no spent quota is whole again', async () => {
    const { redis, instance } = await setup(QUOTA, ['maxmemory 3mb', 'maxmemory-policy volatile-lru']);
    const { limiter } = instance();
    const keys = Array.from({ length: 20_000 }, (_, i) => `${i}`);
    await Promise.all(keys.map((key) => limiter.take(key, { cost: 100 })));
    expect(await redis.admin.info('stats')).not.toContain('evicted_keys:0');
    expect((await Promise.all(keys.map((key) => limiter.take(key)))).filter(({ allowed }) => allowed)).toEqual([]);
  });

  it('on one node of a Cluster, that node’s keys are restored', async () => {
    const { nodes, urls } = forThisTest(await startCluster());
    const open = () => limiterOn(openStore({ cluster: urls, ...PATIENT }).store, QUOTA);
    const [limiter, other] = [open(), open()];
    const keys = Array.from({ length: 100 }, (_, i) => `${i}`);
    await Promise.all(keys.map((key) => limiter.take(key)));
    await nodes[2].admin.flushall();
    await until(async () => (await Promise.all(keys.map((key) => used(other, key)))).every((amount) => amount === 1));
  });
});

describe.skipIf(!REDIS)('the store', () => {
  it.each([
    [[], ['appendonly is no']],
    [
      ['maxmemory 1gb', 'maxmemory-policy allkeys-lru'],
      ['appendonly is no', 'maxmemory-policy is allkeys-lru'],
    ],
  ])('warns once of the settings %j', async (config, named) => {
    const { store, warnings } = (await setup(QUOTA, config)).instance();
    await limiterOn(store, { ...QUOTA, namespace: 'second' }).take('k');
    await until(() => warnings.length > 0);
    expect(warnings).toHaveLength(1);
    for (const text of named) expect(warnings[0].message).toContain(text);
  });

  it.each([
    [QUOTA, ['appendonly yes', 'maxmemory-policy allkeys-lru']],
    [{ limit: 5, per: '1m' }, []],
  ])('has no warning for %j on %j', async (options, config) => {
    const { store, limiter, warnings } = (await setup(options, config)).instance();
    await limiter.take('k');
    await store.close();
    expect(warnings).toEqual([]);
  });

  it('reports at closing what it could not repay', async () => {
    const { redis, instance } = await setup();
    const [heard, unheard] = [instance(), forThisTest(redisStore({ url: redis.url }))];
    const reports = [];
    heard.store.on('unpaid', ({ usage }) => reports.push(usage));
    const logged = vi.spyOn(console, 'warn').mockImplementation(() => {});
    await redis.kill();
    await takeMany(heard.limiter, 'k', 3);
    await takeMany(limiterOn(unheard, QUOTA), 'secret', 4);
    await Promise.all([heard.store.close(), unheard.close()]);
    expect(reports).toEqual([[{ scope: 'test/default', key: 'k', amount: 3 }]]);
    expect(logged.mock.calls.at(-1)).toEqual([expect.stringMatching(/could not be added.*: 4 of test\/default$/)]);
    logged.mockRestore();
  });

  it('counts a call once when its connection breaks after Redis has run it', async () => {
    const { redis, instance, stored } = await setup();
    const relay = forThisTest(await startRelay(redis.port));
    const { limiter, recovery } = instance({ url: relay.url });
    await limiter.take('k');
    const cut = relay.cutAfter(':k\r\n');
    expect(await countAllowed(limiter, 'k', 5)).toBe(5);
    await cut;
    await recovery();
    expect(await stored()).toBe(6);
  });

  it('does not repay what another instance has reset since', async () => {
    const { redis, instance, stored } = await setup();
    const relay = forThisTest(await startRelay(redis.port));
    const { limiter, recovery } = instance({ url: relay.url, timeout: 300 });
    await until(async () => !(await limiter.peek('k')).degraded);
    relay.holdReplies();
    await limiter.peek('k');
    await takeMany(limiter, 'k', 5);
    await instance().limiter.reset('k');
    relay.releaseReplies();
    await recovery();
    expect(await stored()).toBe(0);
  });

  it('stays degraded for as long as real calls would fail', async () => {
    const { redis, instance } = await setup();
    const { limiter, events, recovery } = instance();
    await limiter.take('k');
    await redis.admin.set('headgate:1:test/default:bans', 'not a set');
    const probes = async () => Number(/evalsha:calls=(\d+)/.exec(await redis.admin.info('commandstats'))[1]);
    const before = await probes();
    await until(async () => (await limiter.take('k')).degraded && (await probes()) > before + 5);
    expect(events).toEqual(['degraded']);
    await redis.admin.del('headgate:1:test/default:bans');
    await recovery();
  });
});
