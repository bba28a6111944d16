import { createHmac } from 'node:crypto';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import express from 'express';
import { describe, expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/adapters/express.js';
import { createAdmin } from '../../src/admin/index.js';
import { manualClock } from '../../src/index.js';
import { loadPolicy } from '../../src/policy/index.js';
import { serve } from '../../src/server/serve.js';
import { run, tempFolder } from '../support/command.js';
import { call, eventually, httpServer } from '../support/http.js';
import { REDIS } from '../support/redis.js';
import { load, sharedRedis } from './support.js';

const { inRedis } = sharedRedis();
const ANY_PORT = { listen: '127.0.0.1:0' };
const START = Date.parse('2027-01-20T12:00:00Z');
const JANUARY = { from: '2027-01-01T00:00:00.000Z', to: '2027-02-01T00:00:00.000Z' };
const SECRET = `whsec_${Buffer.from('a secret of 24 bytes, ok').toString('base64')}`;
const monthly = (limit, more) => ({
  rate: { limit: 100, per: '1m' },
  monthly: { algorithm: 'quota', limit, per: 'month', ...more },
});
const RULE = {
  name: 'api',
  key: 'caller',
  onMissingKey: 'deny',
  defaultTier: 'free',
  tiers: { free: monthly(5, { warnAt: ['80%', '100%'] }), metered: monthly(3, { overage: 'unlimited' }) },
};
const CALLERS = { acme: { apiKeys: 'k-acme' }, globex: { apiKeys: 'k-globex', tier: 'metered' } };

/** Services that share a clock, an upstream and a state file or a store. */
async function setUp(base = {}) {
  const steady = manualClock(START);
  let skippedMs = 0;
  // The calendar can skip days without running a timer for each second of them.
  const clock = {
    ...steady,
    wallNow: () => steady.now() + skippedMs,
    skipDays: (days) => (skippedMs += days * 86_400_000),
  };
  const upstream = await httpServer((_request, response) => response.end());
  const stateFile = base.store ? undefined : join(tempFolder({}), 'state');
  const policyOf = (more) =>
    JSON.stringify({
      callers: CALLERS,
      rules: [RULE],
      gateway: { ...ANY_PORT, routes: [{ upstream }] },
      admin: ANY_PORT,
      ...base,
      ...more,
    });
  const start = async (more = {}) => {
    const logged = [];
    const note = (...words) => logged.push(JSON.stringify(words));
    const service = await serve(await load(policyOf(more)), { info() {}, warn: note, error: note }, clock, {
      stateFile,
    });
    onTestFinished(() => service.close());
    const { gateway, admin, api } = service.urls;
    const get = (key, path = '/') => call(gateway, { path, headers: { 'x-api-key': key } });
    const json = async (url, path, fields) => {
      const sent = fields && {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify(fields),
      };
      const { status, text } = await call(url, { path, ...sent });
      return status === 200 ? JSON.parse(text) : `${status} ${JSON.parse(text).message}`;
    };
    return {
      service,
      logged,
      get,
      admin: (path, fields) => json(admin, `/api/${path}`, fields),
      api: (path, fields) => json(api, `/v1/${path}`, fields),
      reload: (next) => service.reload(() => load(policyOf(next))),
      async passed(key, count) {
        let passed = 0;
        for (let index = 0; index < count; index++) passed += Number((await get(key)).status === 200);
        return passed;
      },
    };
  };
  return { clock, start };
}

const brief = ({ rows }) =>
  rows.map(({ caller, rule, allowance, used, overage }) => [caller, rule, allowance, used, overage].join(' '));

describe.each([['the memory store', () => ({})], ...(REDIS ? [['Redis', () => ({ store: inRedis() })]] : [])])(
  'on %s',
  (_, settings) => {
    test("the record outlasts a reset, a restart, a change of plan, the caller's removal and the month", async () => {
      const { clock, start } = await setUp(settings());
      const first = await start();
      expect([await first.passed('k-acme', 7), await first.passed('k-globex', 7)]).toEqual([5, 7]);
      await first.admin('reset', { rule: 'api', key: 'acme' });
      await first.service.close();
      clock.skipDays(1);
      const second = await start({ callers: { acme: { apiKeys: 'k-acme', tier: 'metered' } } });
      await second.passed('k-acme', 4);
      clock.skipDays(15);
      await second.passed('k-acme', 1);
      const { rows, next } = await second.admin('usage?period=2027-01');
      expect([rows, next, second.logged.filter((line) => line.includes('state file'))]).toEqual([
        [
          { caller: 'acme', rule: 'api', limit: 'monthly', ...JANUARY, allowance: 3, used: 9, overage: 1 },
          { caller: 'globex', rule: 'api', limit: 'monthly', ...JANUARY, allowance: 3, used: 7, overage: 4 },
        ],
        null,
        [],
      ]);
      expect(brief(await second.admin('usage'))).toEqual(['acme api 3 1 0']);
    });

    test('a rename keeps grants, and goes on counting overage', async () => {
      const { start } = await setUp(settings());
      const gateway = await start();
      await gateway.admin('grant', { rule: 'api', key: 'globex', amount: 2 });
      await gateway.passed('k-globex', 4);
      await gateway.reload({ rules: [{ ...RULE, name: 'plan' }] });
      await gateway.passed('k-globex', 3);
      expect(brief(await gateway.admin('usage'))).toEqual(['globex api 5 4 0', 'globex plan 5 3 2']);
    });

    test.each([
      ['counts what the caller has used', 0, 3, ['globex api 3 4 1', 'globex api 3 2 2']],
      ['starts afresh if the old period ends before the next call', 13, 0, ['globex api 3 4 1', 'globex api 3 2 0']],
    ])('a new anchor %s, for the caller and in the export', async (_, idleDays, overage, rows) => {
      const { clock, start } = await setUp({ ...settings(), usage: { path: '/v1/usage' } });
      const gateway = await start();
      await gateway.passed('k-globex', 4);
      await gateway.reload({ callers: { globex: { ...CALLERS.globex, anchor: '2026-03-15' } } });
      clock.skipDays(idleDays);
      await gateway.passed('k-globex', 2);
      expect(JSON.parse((await gateway.get('k-globex', '/v1/usage')).text).quotas).toMatchObject([{ overage }]);
      clock.skipDays(60);
      expect(brief(await gateway.admin('usage?period=2027-01'))).toEqual(rows);
    });

    test('a webhook is signed, retried, and delivered after a restart', async () => {
      const deliveries = [];
      let status = 500;
      const url = await httpServer(async (request, response) => {
        deliveries.push({ status, headers: request.headers, body: await text(request) });
        response.writeHead(status).end();
      });
      const { clock, start } = await setUp({ ...settings(), usage: { webhook: { url, secret: SECRET } } });
      const first = await start();
      await first.passed('k-acme', 4);
      await eventually(() => clock.advance('1s').then(() => expect(deliveries.length).toBeGreaterThan(1)));
      await first.service.close();
      expect(first.logged).toContainEqual(expect.stringMatching(/not delivered.*answered 500/));
      status = 204;
      const second = await start();
      await second.passed('k-acme', 3);
      const taken = () => deliveries.filter((delivery) => delivery.status === 204);
      await eventually(() => expect(taken()).toHaveLength(2));
      await second.service.close();
      await (await start()).passed('k-acme', 1);
      await clock.advance('1h');

      const data = { caller: 'acme', rule: 'api', limit: 'monthly', allowance: 5 };
      expect(
        taken()
          .map(({ body }) => JSON.parse(body))
          .sort((a, b) => a.data.used - b.data.used),
      ).toEqual([
        {
          type: 'quota.threshold_reached',
          timestamp: new Date(START).toISOString(),
          data: { ...data, threshold: 0.8, used: 4 },
        },
        { type: 'quota.threshold_reached', timestamp: expect.any(String), data: { ...data, threshold: 1, used: 5 } },
      ]);
      expect(new Set(deliveries.map(({ headers }) => headers['webhook-id'])).size).toBe(2);
      for (const { headers, body } of deliveries) {
        const signed = `${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`;
        expect(headers['webhook-signature']).toBe(
          `v1,${createHmac('sha256', 'a secret of 24 bytes, ok').update(signed).digest('base64')}`,
        );
      }
    });
  },
);

test('lookups and deliveries are counted, through a reload', async () => {
  const rows = [[200, { name: 'ann' }], [404], [200, { name: 'bob', anchor: 'soon' }], [500]];
  const url = await httpServer(({ url: path }, response) => {
    const [status, row] = path === '/hooks' ? [204] : rows.shift();
    response.writeHead(status).end(JSON.stringify(row));
  });
  const usage = { webhook: { url: `${url}/hooks`, secret: SECRET } };
  const gateway = await (await setUp({ callerLookup: { http: { url } }, usage })).start();
  for (const key of ['a', 'a', 'a', 'a', 'b', 'c', 'd']) await gateway.get(key);
  await gateway.reload({});
  const counted = async () => (await call(gateway.service.urls.admin, { path: '/metrics' })).text;
  await eventually(async () =>
    expect((await counted()).match(/^headgate_(caller_lookups|webhook_attempts).*/gm).sort()).toEqual([
      ...['bad-row', 'failed', 'found', 'unknown'].map(
        (outcome) => `headgate_caller_lookups_total{middleware="default",outcome="${outcome}"} 1`,
      ),
      'headgate_webhook_attempts_total{middleware="default",outcome="delivered"} 1',
      'headgate_webhook_attempts_total{middleware="default",outcome="failed"} 0',
    ]),
  );
});

test('responses show the quota beside the rate, and mark overage', async () => {
  const gateway = await (await setUp()).start();
  const quotaOf = ({ headers }) => ['limit', 'remaining', 'reset', 'overage'].map((name) => headers[`x-quota-${name}`]);
  const reset = `${Date.parse(JANUARY.to) / 1000}`;
  expect(quotaOf(await gateway.get('k-globex'))).toEqual(['3', '2', reset, undefined]);
  await gateway.passed('k-globex', 3);
  const over = await gateway.get('k-globex');
  expect([quotaOf(over), over.headers['x-ratelimit-remaining']]).toEqual([['3', '0', reset, '2'], '95']);
});

test('a caller sees its own usage, even with none left, and nobody else does', async () => {
  const callers = { ...CALLERS, Müller: { apiKeys: 'k-m' } };
  const gateway = await (await setUp({ callers, usage: { path: '/v1/usage' }, api: ANY_PORT })).start();
  await gateway.passed('k-m', 6);
  const quota = { rule: 'api', limit: 'monthly', ...JANUARY, allowance: 5, used: 5, remaining: 0, overage: 0 };
  const { status, headers, text } = await gateway.get('k-m', '/v1/usage?fresh');
  expect([status, headers['cache-control'], JSON.parse(text)]).toEqual([
    200,
    'no-store',
    { caller: 'Müller', tier: null, quotas: [quota] },
  ]);
  expect(await gateway.api('usage', { apiKey: 'k-m' })).toEqual(JSON.parse(text));
  expect((await gateway.get('junk', '/v1/usage')).status).toBe(401);
  expect((await gateway.get('k-m', '/v1/usage/more')).status).toBe(429);
});

test("a grant reaches a caller whose anchor this instance has never seen, and ends with that caller's period", async () => {
  const url = await httpServer((_request, response) => response.end('{"name":"auth0|7","anchor":"2026-03-15"}'));
  const lookup = await httpServer((_request, response) => response.writeHead(404).end());
  const { clock, start } = await setUp({ callers: undefined, callerLookup: { http: { url: lookup } } });
  const first = await start();
  const request = { rule: 'api', key: 'caller:auth0|7', limit: 'monthly', amount: 3, id: 'pay-1' };
  expect([await first.admin('grant', request), await first.admin('grant', request)]).toMatchObject([
    { granted: true },
    { granted: false },
  ]);
  await first.reload({ callerLookup: { http: { url } } });
  clock.skipDays(20);
  expect(await first.passed('k1', 9)).toBe(8);
  expect((await first.admin('usage')).rows).toMatchObject([
    { caller: 'auth0|7', from: '2027-01-15T00:00:00.000Z', allowance: 8, used: 8 },
  ]);
  clock.skipDays(10);
  expect(await first.passed('k1', 9)).toBe(5);
});

test('takes no API key for the name of a new caller, whether it is revoked or cannot be checked', async () => {
  let status = 404;
  const url = await httpServer((_request, response) => response.writeHead(status).end());
  const gateway = await (await setUp({ callers: undefined, callerLookup: { http: { url } } })).start();
  const grant = (key) => gateway.admin('grant', { rule: 'api', key, amount: 1 });
  for (const key of ['sk_live_revoked', 'hunter', 'api-team', 'caller=%']) {
    expect(await grant(key)).toMatch(/^400 key is not one that api counts by.*write caller:NAME$/);
    expect(await gateway.admin('ban', { key, duration: '1h' })).toMatch(/^400 no caller has.*write caller:NAME$/);
  }
  expect(await grant('caller:api-team')).toMatchObject({ granted: true });
  expect(await grant('api-team')).toMatchObject({ key: 'caller:api-team', counters: [{}, { granted: 2 }, {}, {}] });
  status = 500;
  expect(await grant('plainword')).toMatch(/callerLookup cannot be reached/);
  expect(await grant('caller:acme')).toMatchObject({ granted: true });
});

test.each([
  ['grant', { key: 'acme', amount: 1 }, /rule is missing/],
  ['grant', { rule: 'api', key: 'acme', amount: -1 }, /amount is -1: use a number above 0/],
  ['grant', { rule: 'api', key: 'acme', limit: 'rate', amount: 1 }, /limit is "rate".*monthly/],
  ['grant', { rule: 'api', key: 'acmee', amount: 1 }, /key is not one that api counts by/],
  ['usage?period=January', undefined, /such as 2027-01/],
  ['usage?period=2027-02-30', undefined, /such as 2027-01/],
  ['usage?page=2', undefined, /page is not a field/],
  ['usage?cursor=abc', undefined, /cursor is damaged/],
])('refuses %s %j', async (path, fields, message) => {
  expect(await (await (await setUp()).start()).admin(path, fields)).toMatch(message);
});

test('pages cover every row once, and the command prints them with names that stay text', async () => {
  const names = ['=1+1', '007', '42', 'a,"b"', 'plain'];
  const callers = Object.fromEntries(names.map((name, index) => [name, { apiKeys: `k${index}` }]));
  const gateway = await (await setUp({ callers })).start();
  for (const index of names.keys()) await gateway.passed(`k${index}`, 1);
  const pages = [await gateway.admin('usage?size=2')];
  while (pages.at(-1).next) pages.push(await gateway.admin(`usage?cursor=${pages.at(-1).next}`));
  expect(pages.map(({ rows }) => rows.map(({ caller }) => caller))).toEqual([
    ['007', '42'],
    ['=1+1', 'a,"b"'],
    ['plain'],
  ]);
  // The reading that the first page came from is gone by now.
  expect(await gateway.admin(`usage?cursor=${pages[0].next}`)).toEqual(pages[1]);

  const command = async (...args) => (await run([...args, '--admin', gateway.service.urls.admin])).stdout;
  expect(await command('grant', 'api', 'plain', '1_000')).toMatch(/caller:plain is raised by 1_000 for this period/);
  const rest = `api,monthly,${JANUARY.from},${JANUARY.to}`;
  expect((await command('usage', '--csv')).split('\r\n')).toEqual([
    'caller,rule,limit,from,to,allowance,used,overage',
    ...["'007", '42', "'=1+1", '"a,""b"""'].map((cell) => `${cell},${rest},5,1,0`),
    `plain,${rest},1005,1,0`,
    '',
  ]);
  expect(await command('usage', '--caller', 'plain')).toMatch(
    /\nplain +api +monthly +2027-01-01 +2027-02-01 +1,005 +1 +0\n$/,
  );
});

test('the middleware records, warns, grants and answers as the gateway does', async () => {
  const file = JSON.stringify({ callers: CALLERS, rules: [RULE], usage: { path: '/usage' } });
  const policy = await loadPolicy(join(tempFolder({ 'policy.yaml': file }), 'policy.yaml'));
  const limit = rateLimit({ policy, refuse: (_request, response) => response.end('refused') });
  const admin = createAdmin({ middleware: { default: limit }, authorize: () => false });
  onTestFinished(() => admin.close());
  const heard = [];
  limit.on('threshold', (event) => heard.push(event));
  const url = await httpServer(express().use(limit, (request, response) => response.end(request.rateLimit.caller)));
  const get = async (path) => (await call(url, { path, headers: { 'x-api-key': 'k-acme' } })).text;
  expect(await admin.grant({ rule: 'api', key: 'acme', amount: 5 })).toBe(true);
  for (let index = 0; index < 8; index++) expect(await get('/')).toBe('acme');
  expect(heard).toEqual([{ caller: 'acme', rule: 'api', limit: 'monthly', threshold: 0.8, used: 8, allowance: 10 }]);
  expect(JSON.parse(await get('/usage')).quotas).toMatchObject([{ allowance: 10, used: 8 }]);
  expect(brief({ rows: await admin.usage() })).toEqual(['acme api 10 8 0']);
});

test('usage that the record lacked is billed once, even if a call comes before it is entered', async () => {
  const file = join(tempFolder({ 'policy.yaml': JSON.stringify({ callers: CALLERS, rules: [RULE] }) }), 'policy.yaml');
  async function callTwice(policy) {
    const limit = rateLimit({ policy, clock: manualClock(START) });
    const url = await httpServer(express().use(limit, (_request, response) => response.end()));
    for (const _ of [1, 2]) await call(url, { headers: { 'x-api-key': 'k-globex' } });
    return limit;
  }
  const [before, after] = [await loadPolicy(file), await loadPolicy(file)];
  await callTwice(before);
  const { tables, ...snapshot } = before.store.export();
  const counters = Object.entries(tables).filter(([name]) => name.startsWith('rule/'));
  after.store.import({ ...snapshot, tables: Object.fromEntries(counters) });
  const admin = createAdmin({ middleware: { default: await callTwice(after) }, authorize: () => false });
  onTestFinished(admin.close);
  expect(brief({ rows: await admin.usage() })).toEqual(['globex api 3 4 1']);
});
