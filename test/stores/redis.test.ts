import { Redis } from 'ioredis';
import { describe, expect, it } from 'vitest';
import { createLimiter, manualClock } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { tagIndex } from '../../src/stores/redis/keys.js';
import { REDIS, startRedis } from '../support/redis.js';
import { countAllowed, forThisTest, limiterOn, openStore, PATIENT } from './support.js';

const DAILY = { limit: 100, per: '1d' };
const doubles = (...values) => Buffer.from(new Float64Array(values).buffer);

it.each([
  [{}, /needs one of url, cluster, sentinels, client, and has none/],
  [{ url: 'redis://a', cluster: ['redis://b'] }, /has url and cluster/],
  [{ url: 'http://user:hunter2@host' }, /^url is not a Redis URL(?!.*hunter2)/],
  [{ cluster: [] }, /cluster is not a list/],
  [{ sentinels: ['redis://a'] }, /master is missing/],
  [{ client: {} }, /use an ioredis client/],
  [{ url: 'redis://a', mode: 'leese' }, /did you mean lease/],
  [{ url: 'redis://a', prefix: '{a}' }, /no braces/],
  [{ url: 'redis://a', timeOut: 5 }, /did you mean timeout/],
])('refuses the options %j', (options, message) => expect(() => redisStore(options)).toThrow(message));

describe.skipIf(!REDIS)('the Redis store', () => {
  async function setup(options = DAILY) {
    const redis = forThisTest(await startRedis());
    const { store } = openStore({ url: redis.url, ...PATIENT });
    const limiter = limiterOn(store, options);
    await limiter.peek('k');
    const calls = async (command) =>
      Number((await redis.admin.info('commandstats')).match(`cmdstat_${command}:calls=(\\d+)`)?.[1] ?? 0);
    return { ...redis, store, limiter, calls };
  }

  it('needs a namespace, and has no takeSync', async () => {
    const { store, limiter } = await setup();
    expect(() => createLimiter({ ...DAILY, store })).toThrow(/namespace is missing/);
    expect(() => limiter.takeSync('k')).toThrow(/in-process store/);
  });

  it('puts the calls of one turn of the event loop in one script call, which writes each key once', async () => {
    const { limiter, calls } = await setup();
    // After a call that came alone, the next would be sent without waiting for others.
    await Promise.all([limiter.peek('a'), limiter.peek('b')]);
    const before = await calls('set');
    // Each from a callback of its own, as from different sockets.
    const takes = Array.from(
      { length: 30 },
      (_, i) => new Promise((resolve) => setImmediate(() => resolve(limiter.take(`k${i % 3}`, { cost: 1 + (i % 2) })))),
    );
    expect((await Promise.all(takes)).at(-1).remaining).toBe(85);
    // The fourth is this instance's checkpoint.
    expect([(await calls('set')) - before, await calls('setrange')]).toEqual([4, 0]);
  });

  it('sends keys that are not ASCII as a user’s client does', async () => {
    const { limiter, url } = await setup();
    const client = new Redis(url);
    const other = limiterOn(openStore({ client, ...PATIENT }).store, DAILY);
    const keys = ['plain', 'é', '鍵', '🔑', 'a\r\n$1\r\nb', 'x'.repeat(200), 'last'];
    await Promise.all(keys.map((key, index) => limiter.take(key, { cost: index + 1 })));
    const left = await Promise.all(keys.map(async (key) => (await other.take(key)).remaining));
    client.disconnect();
    expect(left).toEqual([98, 97, 96, 95, 94, 93, 92]);
  });

  it('bounds a batch', async () => {
    const { limiter, calls } = await setup();
    const before = await calls('evalsha');
    await Promise.all(Array.from({ length: 10_000 }, (_, i) => limiter.take(`k${i}`)));
    expect((await calls('evalsha')) - before).toBeGreaterThanOrEqual(10_000 / 256);
  });

  it.each([
    DAILY,
    { ...DAILY, algorithm: 'sliding-log' },
    { ...DAILY, algorithm: 'sliding-counter' },
    { algorithm: 'quota', limit: 100, per: 'year' },
    { algorithm: 'concurrent', limit: 100 },
  ])('keeps each key for as long as its usage, on Redis’s clock: %j', async (options) => {
    const { limiter, admin } = await setup(options);
    for (let i = 0; i < 40; i++) {
      await limiter.reserve('k');
      const keys = await admin.keys('*:k');
      const lives = await Promise.all(keys.map((key) => admin.pttl(key)));
      const { resetMs } = (await limiter.usage('k')).default;
      expect(keys.length).toBeGreaterThan(0);
      for (const life of lives) expect(life).toBeGreaterThanOrEqual(resetMs - 2);
    }
  });

  it('keeps a debt that outlasts any expiry', async () => {
    const { limiter } = await setup({ limit: 5, per: '1d' });
    await (await limiter.reserve('k')).settle(1e15);
    expect(await limiter.take('k')).toMatchObject({ reason: 'rate-limited', degraded: false });
  });

  it('counts past a value that something else has written under its key', async () => {
    const { limiter, admin } = await setup();
    await admin.set('headgate:1:test/default:tb86400000:k', 'not ours');
    expect(await countAllowed(limiter, 'k', 200)).toBe(100);
  });

  it('sends what is pending when it closes, and leaves a user’s client open', async () => {
    const { url, limiter } = await setup();
    const client = new Redis(url);
    forThisTest({ stop: () => client.disconnect() });
    const store = redisStore({ client, ...PATIENT });
    const other = limiterOn(store, DAILY);
    const pending = countAllowed(other, 'k', 3000);
    await store.close();
    expect(await pending).toBe(100);
    expect((await limiter.peek('k')).allowed).toBe(false);
    expect(await client.ping()).toBe('PONG');
    await expect(other.take('k')).rejects.toMatchObject({ reason: 'closed' });
  });

  it('opens state of format 1', async () => {
    const now = Date.UTC(2027, 0, 1);
    const limits = {
      rate: { limit: 10, per: '1m' },
      log: { algorithm: 'sliding-log', limit: 10, per: '1m' },
      counter: { algorithm: 'sliding-counter', limit: 10, per: '1m' },
      window: { algorithm: 'fixed-window', limit: 10, per: '1m' },
      leaky: { algorithm: 'leaky-bucket', limit: 10, per: '1m', queue: 9 },
      quota: { algorithm: 'quota', limit: 10, per: 'month' },
      slots: { algorithm: 'concurrent', limit: 10 },
    };
    const { limiter, admin } = await setup({ limits, namespace: 'my app', clock: manualClock(now) });
    const key = (name) => `headgate:1:my%0020app/${name}`;
    await admin.set(key('rate:tb60000:k'), doubles(now, 60_000, 0, now + 6000));
    await admin.set(key('log:sl60000:k'), doubles(now, 2, 0, now + 60_000));
    await admin.rpush(key('log:sl60000+:k'), doubles(now, 2));
    await admin.set(key('counter:sc60000:k'), doubles(now, 1, 2, now + 120_000));
    await admin.set(key('window:fw60000:k'), doubles(now, 4, 0, now + 60_000));
    await admin.set(key('leaky:lb60000:k'), doubles(now, 300_000, 0, now + 30_000));
    await admin.set(key('quota:q2592000000:k'), doubles(now, 6, 0, Date.UTC(2027, 1, 1)));
    await admin.set(key('slots:c30000:k'), doubles(now, 0, 0, now + 30_000));
    await admin.zadd(key('slots:c30000+:k'), now, 77);
    await admin.zadd(key('rate:bans'), now + 5000, ':banned');
    expect(Object.values(await limiter.usage('k')).map(({ used }) => used)).toEqual([1, 2, 3, 4, 5, 6, 1]);
    expect(await limiter.peek('banned')).toMatchObject({ reason: 'banned', retryAfterMs: 5000 });
    expect(['k', 'acme', 'ip:192.0.2.1'].map(tagIndex)).toEqual([6, 2, 15]);
  });
});
