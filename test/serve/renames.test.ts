import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { serve } from '../../src/server/serve.js';
import { resumableOf } from '../../src/stores/outage/saved-usage.js';
import { load } from '../decision/support.js';
import { tempFolder } from '../support/command.js';
import { call, eventually, httpServer } from '../support/http.js';
import { POSTGRES, startPostgres } from '../support/postgres.js';
import { REDIS, startRedis } from '../support/redis.js';

const ANY_PORT = { listen: '127.0.0.1:0' };
const PATIENT = { timeout: '20s', connectTimeout: '20s' };
const QUOTA = { algorithm: 'quota', limit: 20, per: 'year' };
const LOG = { algorithm: 'sliding-log', limit: 20, per: '30d' };

async function started(start) {
  const server = await start();
  onTestFinished(() => server.stop());
  return server;
}

/** Resolves to a function that starts a gateway, whose policy has one rule and one caller with the given names. */
async function site(server, limit = QUOTA) {
  const upstream = await httpServer((_request, response) => response.end());
  const policyOf = ({ rule = 'api', caller = 'acme' }) =>
    load(
      JSON.stringify({
        store: server && { url: server.url, ...PATIENT },
        callers: { [caller]: { apiKeys: 'k-acme' } },
        rules: [{ name: rule, key: 'caller', limits: { plan: limit } }],
        gateway: { ...ANY_PORT, routes: [{ upstream }] },
        admin: ANY_PORT,
      }),
    );
  return async (names = {}, stateFile = undefined) => {
    const warnings = [];
    const note = (...words) => warnings.push(words.join(' '));
    const service = await serve(await policyOf(names), { info() {}, warn: note, error: note }, undefined, {
      stateFile,
    });
    onTestFinished(() => service.close());
    const admin = async (path, fields) => {
      const sent = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(fields) };
      return JSON.parse((await call(service.urls.admin, { path: `/api/${path}`, ...(fields && sent) })).text);
    };
    return {
      service,
      warnings,
      admin,
      record: async () => (await admin('usage')).rows.map((row) => `${row.caller} ${row.rule} ${row.used}`),
      async rename(next) {
        await service.reload(() => policyOf(next));
        expect(service.reloadError).toBeUndefined();
      },
      async passed(count) {
        let passed = 0;
        for (let index = 0; index < count; index++)
          passed += Number((await call(service.url, { headers: { 'x-api-key': 'k-acme' } })).status === 200);
        return passed;
      },
    };
  };
}

const EMBEDDED = ['the memory store', async () => undefined];
const SHARED = [...(REDIS ? [['Redis', startRedis]] : []), ...(POSTGRES ? [['PostgreSQL', startPostgres]] : [])].map(
  ([name, start]) => [name, () => started(start)],
);

describe.each([EMBEDDED, ...SHARED])('on %s', (_, open) => {
  test('usage and grants follow a rule and a caller through renames, back to the first names', async () => {
    const gateway = await (await site(await open()))();
    await gateway.admin('grant', { rule: 'api', key: 'acme', amount: 5, id: 'paid' });
    for (const names of [{ rule: 'b' }, { rule: 'c', caller: 'acme-inc' }, { caller: 'acme-inc' }, {}]) {
      await gateway.passed(3);
      await gateway.rename(names);
    }
    expect((await gateway.admin('grant', { rule: 'api', key: 'acme', amount: 5, id: 'paid' })).granted).toBe(false);
    expect(await gateway.passed(30)).toBe(13);
    expect(await gateway.record()).toEqual(['acme api 16', 'acme b 3', 'acme-inc api 3', 'acme-inc c 3']);
  });

  test('a start warns of a rename that it has not seen, and not of one that a reload has carried out', async () => {
    const start = await site(await open());
    const stateFile = join(tempFolder(), 'state');
    const first = await start({}, stateFile);
    await first.passed(3);
    await first.rename({ rule: 'moved' });
    await first.service.close();
    const second = await start({ rule: 'other' }, stateFile);
    await eventually(() =>
      expect(second.warnings).toContainEqual(expect.stringContaining('counts: rule/moved/callers/plan:quota:year. It')),
    );
  });
});

describe.each(SHARED)('two gateways on %s', (_, open) => {
  test('add up what both served during a rolling rename, and move it once', async () => {
    const start = await site(await open());
    const [a, b, c] = [await start(), await start(), await start()];
    await a.passed(2);
    await a.rename({ rule: 'plan' });
    expect([await a.passed(8), await b.passed(8)]).toEqual([8, 8]);
    await Promise.all([b, c].map((gateway) => gateway.rename({ rule: 'plan' })));
    expect(await a.passed(15)).toBe(2);
    expect(await a.record()).toEqual(['acme api 10', 'acme plan 10']);
  });
});

describe.skipIf(!REDIS).each([QUOTA, LOG])('a renamed $algorithm', (limit) => {
  test('stays spent while Redis is down, and after it has lost its data', async () => {
    const redis = await started(startRedis);
    const start = await site(redis, limit);
    const gateway = await start();
    await gateway.passed(20);
    await gateway.rename({ rule: 'plan' });
    const { known } = resumableOf(gateway.service.store);
    const id = `rule/plan/callers/plan:${limit.algorithm}:${limit === QUOTA ? 'year' : 30 * 86_400_000}`;
    await eventually(() => expect(known.get(id, 'caller:acme')?.used).toBe(20));
    await redis.kill();
    expect(await gateway.passed(5)).toBe(0);
    await redis.start();
    await eventually(async () => expect(await redis.admin.keys('*:rule/plan/callers/plan:*acme')).not.toEqual([]));
    expect(await (await start({ rule: 'plan' })).passed(5)).toBe(0);
  });
});
