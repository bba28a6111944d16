import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { REDIS, startRedis } from '../support/redis.js';
import { forThisTest, limiterOn, openStore, PATIENT } from './support.js';

describe.skipIf(!REDIS)('the entries of a key in Redis', () => {
  it.each([
    { algorithm: 'sliding-log', limit: 10, per: '10m' },
    { algorithm: 'concurrent', limit: 10, ttl: '10m', maxHold: '1h' },
  ])('expire with its state, even if they are created after it: $algorithm', async (options) => {
    const { admin, url } = forThisTest(await startRedis());
    const limiter = limiterOn(openStore({ url, ...PATIENT }).store, options);
    for (let round = 0; round < 3; round++) {
      await limiter.reserve('k');
      const [key] = await admin.keys('*+:k');
      expect(await admin.pexpiretime(key)).toBeGreaterThan((await admin.pexpiretime(key.replace('+', ''))) - 1000);
      await admin.del(key);
    }
  });
});

/** Has the script of release 0.2.0 refund the hit that was made at `time`, on the only log in Redis. */
async function refundAsReleased(admin, { limit, per }, time, now) {
  const { script } = JSON.parse(readFileSync(new URL('../released/0.2.0/service-on-redis.json', import.meta.url)));
  const [entries] = await admin.keys('*+:k');
  const shorts = (...values) => Buffer.from(Uint16Array.from(values).buffer);
  const doubles = (...values) => Buffer.from(Float64Array.from(values).buffer);
  const header = [doubles(Infinity), shorts(1, 1)];
  const params = [Buffer.of(1), shorts(1, 0), doubles(limit, per, limit, limit, 1, 0, 0)];
  const adjustment = [Buffer.of(4), shorts(1), doubles(0), shorts(0, 2), doubles(-1, now, time, 1, 0)];
  const request = Buffer.concat([...header, ...params, ...adjustment]);
  await admin.evalBuffer(script, 3, 'bans', entries.replace('+', ''), entries, request);
}

describe.skipIf(!REDIS)('a long sliding log in Redis', () => {
  /** Makes one hit in each millisecond. They all count for as long again. */
  async function fill(length) {
    const { admin, url } = forThisTest(await startRedis());
    const clock = { time: Date.UTC(2027, 0, 1), now: () => clock.time };
    const options = { algorithm: 'sliding-log', limit: length, per: 2 * length, clock };
    const limiter = limiterOn(openStore({ url, ...PATIENT }).store, options);
    const held = await Promise.all(Array.from({ length }, () => ++clock.time && limiter.reserve('k')));
    return { admin, clock, limiter, held };
  }

  it('costs no call more than a few hundred commands', async () => {
    const { admin, clock, limiter, held } = await fill(50_000);
    for (const call of [
      async () => expect((await limiter.take('k', { cost: 23_456 })).retryAfterMs).toBe(73_456),
      () => held[7777].cancel(),
      async () => {
        clock.time += 80_000;
        expect((await limiter.take('k')).remaining).toBe(29_999);
      },
    ]) {
      await admin.config('RESETSTAT');
      await call();
      expect(Number(/total_commands_processed:(\d+)/.exec(await admin.info('stats'))[1])).toBeLessThan(200);
    }
  });

  it('counts exactly the refunds that 0.2.0 makes, which leave the spans over them too high', async () => {
    const { admin, clock, limiter } = await fill(1000);
    let hits = Array.from({ length: 1000 }, (_, index) => clock.time - 999 + index);
    for (let round = 1; round <= 40; round++) {
      const [refunded] = hits.splice((round * 379) % hits.length, 1);
      await refundAsReleased(admin, { limit: 1000, per: 2000 }, refunded, clock.time);
      const needed = 1 + ((round * 211) % hits.length);
      const denied = await limiter.take('k', { cost: 1000 - hits.length + needed });
      expect(denied.retryAfterMs).toBe(hits[needed - 1] + 2000 - clock.time);

      clock.time += 90;
      await Promise.all(
        Array.from({ length: round > 10 ? 20 : 1 }, () => hits.push(++clock.time) && limiter.take('k')),
      );
      hits = hits.filter((time) => time + 2000 > clock.time);
      expect((await limiter.usage('k')).default.used).toBe(hits.length);
    }
  });

  it.each([
    ['all', 1],
    ['some', 7],
  ])('is read when 0.2.0 has written %s of its entries, which then have no spans', async (_which, every) => {
    const { admin, clock, limiter, held } = await fill(1000);
    const [key] = await admin.keys('*+:k');
    const entries = await admin.lrangeBuffer(key, 0, -1);
    expect(entries.some((entry) => entry.length > 16)).toBe(true);
    await Promise.all(entries.map((entry, at) => at % every === 0 && admin.lset(key, at, entry.subarray(0, 16))));
    await Promise.all(held.slice(100, 400).map((reservation) => reservation.cancel()));
    await Promise.all(Array.from({ length: 300 }, () => ++clock.time && limiter.take('k')));
    expect((await limiter.take('k', { cost: 450 })).retryAfterMs).toBe(1450);
    clock.time += 1200;
    expect((await limiter.usage('k')).default.used).toBe(800);
  });
});
