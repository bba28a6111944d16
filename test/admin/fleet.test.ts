// These tests run two instances on one store.
import { expect, onTestFinished, test } from 'vitest';
import { eventually } from '../support/http.js';
import { POSTGRES, startPostgres } from '../support/postgres.js';
import { REDIS, startCluster, startRedis } from '../support/redis.js';
import { from, startGateway } from './support.js';

const rules = [{ name: 'api', match: { path: '/api' }, limit: 3, per: '1d', ban: ['1h', '1d'] }];
const STORES = [
  ['Redis', REDIS, startRedis],
  ['Redis Cluster', REDIS, startCluster],
  ['PostgreSQL', POSTGRES, startPostgres],
];

for (const [name, program, startServer] of STORES) {
  test.skipIf(!program)(`on ${name}, either instance shows the fleet's figures and bans`, async () => {
    const server = await startServer();
    onTestFinished(() => server.stop());
    const store = {
      ...(server.urls ? { cluster: server.urls } : { url: server.url }),
      timeout: '30s',
      connectTimeout: '30s',
    };
    const first = await startGateway({ store, rules }, { clock: null });
    const second = await startGateway({ store, rules }, { clock: null });
    const noisy = from('203.0.113.7', { path: '/api' });
    expect([await first.send(noisy, 2), await second.send(noisy, 3), await first.send(noisy)].flat()).toEqual([
      200, 200, 200, 429, 429, 429,
    ]);
    await eventually(async () =>
      expect(await first.admin.post('inspect', { key: '203.0.113.7' })).toMatchObject({
        refusals: [{ reason: 'banned', count: 3 }],
        warnings: [],
      }),
    );
    const fleet = () => first.admin.read('overview?range=1h&scope=fleet');
    await eventually(async () =>
      expect(await fleet()).toMatchObject({
        instances: [{ isIncluded: true }, { isIncluded: true }],
        requests: { allowed: { total: 3 }, refused: { total: 3 } },
        routes: [{ requests: { served: 3, refused: 3 } }],
        callers: { heaviest: { callers: [{ key: 'ip:203.0.113.7', count: 6 }] } },
        recentRefusals: [{ reason: 'banned', count: 3 }],
      }),
    );
    expect((await first.admin.overview('1h')).requests.allowed.total).toBe(2);

    await first.admin.post('ban', { key: '203.0.113.8', duration: '1h' });
    await eventually(async () => expect(await second.send(from('203.0.113.8'))).toEqual([429]));
    expect(await second.admin.bans()).toEqual(['ip:203.0.113.7 api', 'ip:203.0.113.8 null']);
    await second.admin.post('unban', { key: '203.0.113.8' });
    expect(await first.send(from('203.0.113.8'))).toEqual([200]);

    await second.close();
    await eventually(async () => expect((await fleet()).instances.length).toBe(1));
  });
}

test.skipIf(!REDIS)(
  'a ban on every request holds through an outage, on an instance that has never enforced it',
  async () => {
    const server = await startRedis();
    onTestFinished(() => server.stop());
    const fields = { store: { url: server.url, timeout: '10s' }, rules };
    const [first, second] = [await startGateway(fields, { clock: null }), await startGateway(fields, { clock: null })];
    for (const key of ['203.0.113.8', '203.0.113.9']) await first.admin.post('ban', { key, duration: '1h' });
    await eventually(async () => expect(await second.send(from('203.0.113.9'))).toEqual([429]));
    await server.stop();
    expect([await second.send(from('203.0.113.8')), await second.send(from('203.0.113.7'))].flat()).toEqual([429, 200]);
  },
);
