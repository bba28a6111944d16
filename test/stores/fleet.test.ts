import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { kill, start, until } from '../support/processes.js';
import { REDIS, startCluster, startRedis } from '../support/redis.js';
import { forThisTest, limiterOn, openStore, PATIENT } from './support.js';

const INSTANCE = fileURLToPath(new URL('instance.js', import.meta.url));
const BURSTING = {
  'token-bucket': { per: '1d' },
  'sliding-log': { per: '1d' },
  'sliding-counter': { per: '1d' },
  'fixed-window': { per: '1d' },
  'leaky-bucket': { per: '1d', queue: 999 },
  quota: { per: 'day' },
  concurrent: { ttl: '1h' },
};

async function startInstance(settings) {
  const child = start(process.execPath, [INSTANCE, JSON.stringify(settings)], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  await once(child, 'message');
  const call = async (options, calls) => {
    child.send({ options, calls });
    return (await once(child, 'message'))[0];
  };
  return forThisTest({ call, stop: () => kill(child) });
}

/** A day's window must not end in the middle of a race. */
const pastMidnight = () => until(() => Date.now() % 86_400_000 < 86_400_000 - 30_000);
const sum = (counts) => counts.reduce((a, b) => a + b);

describe.skipIf(!REDIS)('a fleet of processes', () => {
  it.each([
    ['standalone', startRedis],
    ['Cluster', startCluster],
  ])('racing for 1,000 a day admits exactly 1,000 on %s', async (_, startServer) => {
    const { url, urls } = forThisTest(await startServer());
    const fleet = await Promise.all(
      [1, 2, 3, 4].map(() => startInstance({ target: url ? { url } : { cluster: urls } })),
    );
    for (const [algorithm, fields] of Object.entries(BURSTING)) {
      await pastMidnight();
      const options = { namespace: 'race', algorithm, limit: 1000, ...fields };
      expect([algorithm, sum(await Promise.all(fleet.map(({ call }) => call(options, 600))))]).toEqual([
        algorithm,
        1000,
      ]);
    }
  });

  it('never admits by lease what was not charged', async () => {
    const { url } = forThisTest(await startRedis());
    const fleet = await Promise.all([1, 2, 3, 4].map(() => startInstance({ target: { url, mode: 'lease' } })));
    const options = { namespace: 'race', algorithm: 'quota', limit: 1000, per: 'year' };
    let total = 0;
    // What one instance holds unspent comes back for the others.
    await until(async () => {
      total += sum(await Promise.all(fleet.map(({ call }) => call(options, 600))));
      return total >= 1000;
    });
    expect(total + sum(await Promise.all(fleet.map(({ call }) => call(options, 100))))).toBe(1000);
  });

  it('admits no more for a clock that is far off', async () => {
    const { url } = forThisTest(await startRedis());
    const fleet = await Promise.all(
      [0, 10_000, -10_000, 7_200_000].map((skewMs) => startInstance({ target: { url }, skewMs })),
    );
    for (const algorithm of ['token-bucket', 'sliding-log']) {
      const options = { namespace: 'skew', algorithm, limit: 10, per: '1h' };
      const counts = [];
      for (const { call } of fleet) counts.push(await call(options, 20));
      expect(counts).toEqual([10, 0, 0, 0]);
    }
  });

  it('gets back the slot of a holder that was killed', async () => {
    const { url } = forThisTest(await startRedis());
    const options = { namespace: 'slots', algorithm: 'concurrent', limit: 1, ttl: '2s' };
    const limiter = limiterOn(openStore({ url, ...PATIENT }).store, options);
    const holder = await startInstance({ target: { url } });
    expect(await holder.call(options, 1)).toBe(1);
    expect((await limiter.reserve('k')).allowed).toBe(false);
    await holder.stop();
    const { resetMs } = (await limiter.usage('k')).default;
    expect(resetMs).toBeLessThanOrEqual(2000);
    expect((await limiter.reserve('k', { maxWait: '30s' })).allowed).toBe(true);
  });
});
