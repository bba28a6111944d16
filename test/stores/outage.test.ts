import { describe, expect, it } from 'vitest';
import { manualClock } from '../../src/index.js';
import { freePort, until } from '../support/processes.js';
import { REDIS, startRedis } from '../support/redis.js';
import { startRelay } from '../support/relay.js';
import { countAllowed, forThisTest, limiterOn, openStore, PATIENT, takeMany } from './support.js';

const DAILY = { limit: 100, per: '1d' };
const QUOTA = { algorithm: 'quota', limit: 100, per: 'year' };
const nowhere = async () => `redis://127.0.0.1:${await freePort()}`;
const used = async (limiter, key = 'k') => (await limiter.usage(key)).default.used;

async function setup(options, storeOptions = {}) {
  const redis = forThisTest(await startRedis());
  const opened = openStore({ url: redis.url, timeout: 1000, connectTimeout: '20s', ...storeOptions });
  const recovery = () => until(() => opened.events.at(-1) === 'recovered');
  return { redis, ...opened, recovery, limiter: limiterOn(opened.store, options) };
}

describe('with Redis down from the start', () => {
  it('starts degraded, and says why', async () => {
    const { store, events, errors } = openStore({ url: await nowhere(), ...PATIENT });
    expect(await limiterOn(store, DAILY).take('k')).toMatchObject({ allowed: true, remaining: 99, degraded: true });
    expect(events).toEqual(['degraded']);
    expect(errors[0]).toContain('ECONNREFUSED');
  });

  it.each([
    ['local', {}, 25],
    ['local', { fallback: { limit: 7, per: '1h' } }, 7],
    ['allow', {}, 200],
    ['deny', {}, 0],
  ])('follows onStoreFailure %s %j', async (onStoreFailure, more, allowed) => {
    const { store } = openStore({ url: await nowhere(), instances: 4 });
    expect(await countAllowed(limiterOn(store, { ...DAILY, onStoreFailure, ...more }), 'k', 200)).toBe(allowed);
  });

  it('never takes the outage for a caller’s excess', async () => {
    const { store } = openStore({ url: await nowhere() });
    const limiter = limiterOn(store, { ...DAILY, onStoreFailure: 'deny' });
    expect(await limiter.take('k')).toMatchObject({ reason: 'store-unavailable', degraded: true });
    for (const call of [() => limiter.wait('k'), () => limiter.reset('k'), () => limiter.block('k', '1m')]) {
      await expect(call()).rejects.toMatchObject({ reason: 'store-unavailable' });
    }
  });

  it.each(['token-bucket', 'sliding-log', 'sliding-counter', 'fixed-window'])(
    'admits one of 5 logins over 10 instances: %s',
    async (algorithm) => {
      const { store } = openStore({ url: await nowhere(), instances: 10 });
      const decisions = await takeMany(limiterOn(store, { algorithm, limit: 5, per: '30d', ban: '1h' }), 'k', 3);
      expect(decisions.map(({ reason }) => reason)).toEqual([undefined, 'rate-limited', 'rate-limited']);
    },
  );

  it('holds and frees slots by itself', async () => {
    const { store } = openStore({ url: await nowhere(), instances: 2 });
    const limiter = limiterOn(store, { algorithm: 'concurrent', limit: 2 });
    const held = await limiter.reserve('k');
    expect((await limiter.reserve('k')).reason).toBe('too-many-concurrent');
    await held.settle();
    expect((await limiter.reserve('k')).allowed).toBe(true);
  });

  it('refuses options that contradict each other', async () => {
    const { store } = openStore({ url: await nowhere() });
    expect(() => limiterOn(store, { ...DAILY, onStoreFailure: 'deny', fallback: DAILY })).toThrow(/only with 'local'/);
    expect(() => limiterOn(store, { ...DAILY, onStoreFailure: 'alow' })).toThrow(/did you mean allow/);
    expect(() => limiterOn(store, { limits: { a: DAILY }, fallback: { b: DAILY } })).toThrow(/fallback has no b/);
    expect(() => limiterOn(store, { ...DAILY, fallback: { limit: -1, per: '1s' } })).toThrow(/fallback.limit is -1/);
  });
});

describe.skipIf(!REDIS)('when Redis', () => {
  it('is flushed of scripts, callers see nothing', async () => {
    const { redis, limiter, events } = await setup(DAILY, PATIENT);
    await limiter.take('k');
    await redis.admin.script('FLUSH');
    expect(await countAllowed(limiter, 'k', 500)).toBe(99);
    expect(events).toEqual([]);
  });

  it('restarts, sharing resumes unaided', async () => {
    const { redis, limiter, events, recovery } = await setup(DAILY);
    await limiter.take('k');
    await redis.kill();
    expect((await limiter.take('k')).degraded).toBe(true);
    await redis.start();
    await recovery();
    expect((await limiter.take('k')).degraded).toBe(false);
    expect(events).toEqual(['degraded', 'recovered']);
  });

  it('freezes, later calls do not wait for it, and late ones charge nothing', async () => {
    const { redis, limiter, recovery } = await setup({ algorithm: 'sliding-log', limit: 100, per: '30m' });
    await limiter.take('k');
    redis.freeze();
    expect((await takeMany(limiter, 'k', 20)).every(({ degraded }) => degraded)).toBe(true);
    const nextTurn = new Promise((resolve) => setImmediate(resolve, 'waited'));
    expect(await Promise.race([limiter.take('k'), nextTurn])).toMatchObject({ degraded: true });
    redis.thaw();
    await recovery();
    expect(await used(limiter)).toBeCloseTo(1, 1);
  });

  it.each(['local', 'allow'])('thaws, quota used meanwhile is added exactly once: %s', async (onStoreFailure) => {
    const { redis, limiter, recovery } = await setup({ ...QUOTA, onStoreFailure });
    const before = await limiter.reserve('k', { cost: 10 });
    redis.freeze();
    await takeMany(limiter, 'k', 20);
    await before.settle(4);
    await (await limiter.reserve('k', { cost: 9 })).settle(3);
    const open = await limiter.reserve('k', { cost: 5 });
    for (let i = 0; i < 300; i++) await limiter.take(`other ${i}`);
    redis.thaw();
    await recovery();
    expect(await used(limiter)).toBe(4 + 20 + 3 + 5);
    expect(await used(limiter, 'other 299')).toBe(1);
    await open.cancel();
    await until(async () => (await used(limiter)) === 27);
  });

  it('thaws, it decides nothing before it knows what was used', async () => {
    const { redis, limiter, events } = await setup({ ...QUOTA, limit: 1 });
    await limiter.peek('k');
    redis.freeze();
    for (let i = 0; i < 20_000; i++) await limiter.take(`${i}`);
    redis.thaw();
    while (events.at(-1) !== 'recovered') {
      expect((await limiter.take('19999')).allowed).toBe(false);
      await new Promise(setImmediate);
    }
  });

  it('goes, a quota starts from its last known usage, and bans hold', async () => {
    const { redis, limiter } = await setup(QUOTA, { instances: 4 });
    await limiter.take('k', { cost: 60 });
    await limiter.take('nearly', { cost: 99 });
    await limiter.take('spent', { cost: 100 });
    await limiter.block('banned', '1h');
    await redis.kill();
    const allowed = await Promise.all(
      ['k', 'nearly', 'spent', 'banned', 'new'].map((key) => countAllowed(limiter, key, 50)),
    );
    expect(allowed).toEqual([10, 1, 0, 0, 25]);
  });

  it('goes, a reset or block that is refused changes nothing', async () => {
    const { redis, limiter } = await setup(QUOTA);
    await limiter.take('spent', { cost: 100 });
    await redis.kill();
    await expect(limiter.reset('spent')).rejects.toMatchObject({ reason: 'store-unavailable' });
    await expect(limiter.block('k', '1h')).rejects.toMatchObject({ reason: 'store-unavailable' });
    expect([(await limiter.take('spent')).allowed, (await limiter.take('k')).allowed]).toEqual([false, true]);
  });

  it('goes, a ban that was seen to be lifted does not come back', async () => {
    const { redis, limiter } = await setup(DAILY);
    await limiter.block('k', '1h');
    expect((await limiter.take('k')).reason).toBe('banned');
    await limiterOn(openStore({ url: redis.url, ...PATIENT }).store, DAILY).reset('k');
    expect((await limiter.take('k')).allowed).toBe(true);
    await redis.kill();
    expect(await limiter.take('k')).toMatchObject({ allowed: true, degraded: true });
  });

  it('is back just as the store closes, quota used meanwhile is still added', async () => {
    const { redis, store, limiter } = await setup(QUOTA);
    await limiter.take('k');
    await redis.admin.config('SET', 'maxmemory', '1');
    await takeMany(limiter, 'other', 5);
    await redis.admin.config('SET', 'maxmemory', '0');
    await store.close();
    expect(await used(limiterOn(openStore({ url: redis.url, ...PATIENT }).store, QUOTA), 'other')).toBe(5);
  });

  it('is back, a reset also clears what has yet to be repaid', async () => {
    const { redis, limiter, recovery } = await setup(QUOTA);
    await limiter.take('k');
    await redis.admin.config('SET', 'maxmemory', '1');
    await Promise.all(Array.from({ length: 20_000 }, (_, i) => limiter.take(`${i}`)));
    await limiter.take('last');
    await redis.admin.config('SET', 'maxmemory', '0');
    while ((await limiter.peek('last')).degraded) await new Promise(setImmediate);
    await limiter.reset('last');
    await recovery();
    expect(await used(limiter, 'last')).toBe(0);
  });

  it('is back only after the period, a repayment that had failed is not charged to the next', async () => {
    const clock = manualClock(Date.UTC(2027, 0, 1));
    const { redis, limiter, recovery } = await setup({ ...QUOTA, per: 'day', clock });
    const allowKeys = (...patterns) => redis.admin.acl('SETUSER', 'default', 'resetkeys', ...patterns);
    await limiter.take('other');
    await allowKeys('~headgate:1:instances', '~headgate:1:resets', '~headgate:1:checkpoint:*', '~headgate:1:test/*');
    await redis.admin.config('SET', 'maxmemory', '1');
    await takeMany(limiter, 'k', 5);
    await redis.admin.config('SET', 'maxmemory', '0');
    await until(async () => JSON.stringify(await redis.admin.acl('LOG')).includes('repaid'));
    await clock.advance('1d');
    await allowKeys('~*');
    await recovery();
    expect(await used(limiter)).toBe(0);
  });

  it('goes, each instance enforces its share of those last seen alive', async () => {
    const { redis, store, limiter } = await setup(DAILY);
    const others = [1, 2, 3, 4].map(() => openStore({ url: redis.url, ...PATIENT }).store);
    await others[0].close();
    await until(async () => (await redis.admin.zcard('headgate:1:instances')) === 4 && store.instances === 4);
    await redis.kill();
    expect(await countAllowed(limiter, 'k', 100)).toBe(25);
  });

  it('lacks the database that was asked for, nothing is written to another', async () => {
    const { url, admin } = forThisTest(await startRedis());
    const { store, events, errors } = openStore({ url: `${url}/99`, ...PATIENT });
    const selects = async () => Number((await admin.info('commandstats')).match(/select:calls=(\d+)/)[1]);
    await until(async () => events.includes('recovered') || (await selects()) > 3);
    expect((await limiterOn(store, DAILY).take('k')).degraded).toBe(true);
    expect(errors).toEqual([expect.stringContaining('DB index')]);
    expect(await admin.dbsize()).toBe(0);
  });

  it('is out of memory, that is an outage until it is not', async () => {
    const { redis, limiter, errors, recovery } = await setup(DAILY);
    await limiter.take('k');
    await redis.admin.config('SET', 'maxmemory', '1');
    expect((await limiter.take('new')).degraded).toBe(true);
    expect(errors[0]).toContain('OOM');
    await redis.admin.config('SET', 'maxmemory', '0');
    await recovery();
  });

  it('is well and our own event loop stalls, that is no outage', async () => {
    const { limiter, events } = await setup(DAILY, { timeout: 400 });
    await limiter.take('k');
    const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 900);
    const sent = limiter.take('k');
    await new Promise((resolve) => setImmediate(() => resolve(stall())));
    const unsent = limiter.take('k');
    stall();
    expect([await sent, await unsent, await limiter.take('k')].map(({ remaining }) => remaining)).toEqual([98, 97, 96]);
    expect(events).toEqual([]);
  });

  it('is well and 200,000 calls come at once, that is no outage', async () => {
    const { limiter, events } = await setup({ ...QUOTA, limit: 3 });
    const decisions = await Promise.all(Array.from({ length: 200_000 }, (_, i) => limiter.take(`${i % 50_000}`)));
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(150_000);
    expect(events).toEqual([]);
  });
});

describe.skipIf(!REDIS)('when Redis runs a batch but its reply is', () => {
  async function setupRelayed() {
    const redis = forThisTest(await startRedis());
    const relay = forThisTest(await startRelay(redis.port));
    const { store, events } = openStore({ url: relay.url, timeout: 300, connectTimeout: '20s' });
    const direct = limiterOn(openStore({ url: redis.url, ...PATIENT }).store, QUOTA);
    const limiter = limiterOn(store, QUOTA);
    await until(async () => !(await limiter.peek('k')).degraded);
    return { redis, relay, events, direct, limiter };
  }

  it('late, the call counts once', async () => {
    const { relay, events, direct, limiter } = await setupRelayed();
    relay.holdReplies();
    expect(await countAllowed(limiter, 'k', 5)).toBe(5);
    expect(await used(direct)).toBe(5);
    relay.releaseReplies();
    await until(() => events.at(-1) === 'recovered');
    expect(await used(direct)).toBe(5);
  });

  it('never to come, the connection is replaced', async () => {
    const { relay, events, limiter } = await setupRelayed();
    relay.holdReplies({ onNewConnections: false });
    expect((await limiter.take('k')).degraded).toBe(true);
    await until(() => events.at(-1) === 'recovered');
  });

  it('lost, a repayment counts once', async () => {
    const { redis, relay, events, direct, limiter } = await setupRelayed();
    redis.freeze();
    await takeMany(limiter, 'k', 5);
    const cut = relay.cutAfter('repaid');
    redis.thaw();
    await cut;
    await until(() => events.at(-1) === 'recovered');
    expect(await used(direct)).toBe(5);
  });
});

it.skipIf(!REDIS)('recovers after calls on two versions of one concurrent limit have failed together', async () => {
  const { redis, store, limiter, recovery } = await setup({ namespace: 'jobs', algorithm: 'concurrent', limit: 5 });
  const reloaded = limiterOn(store, { namespace: 'jobs', algorithm: 'concurrent', limit: 6 });
  await limiter.peek('k');
  redis.freeze();
  const decisions = await Promise.all([limiter.reserve('k'), reloaded.reserve('k')]);
  expect(decisions.map(({ degraded }) => degraded)).toEqual([true, true]);
  redis.thaw();
  await recovery();
  expect(await limiter.reserve('k')).toMatchObject({ allowed: true, degraded: false });
});
