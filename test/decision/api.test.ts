import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { manualClock } from '../../src/index.js';
import { call, eventually, httpServer } from '../support/http.js';
import { until } from '../support/processes.js';
import { REDIS, startRedis } from '../support/redis.js';
import { apiClient, requestFaults, SPEC } from './api-client.js';
import { START, startService } from './support.js';

const SEARCH = { name: 'search', limit: 2, per: '1m' };
const LLM = { name: 'llm', limits: { tokens: { limit: 10_000, per: '1d' }, requests: { limit: 1e6, per: '1m' } } };
const JOBS = { name: 'jobs', algorithm: 'concurrent', limit: 1, ttl: '30s', maxHold: '2m' };
const GONE = { status: 410, error: 'reservation_gone' };
const EXPIRED = { status: 410, error: 'slots_expired' };

async function startApi(policy, clock) {
  const started = await startService({ api: { listen: 0 }, ...policy }, {}, clock);
  return { ...started, ...apiClient(started.urls.api) };
}

let redis;
let prefixes = 0;
beforeAll(async () => {
  redis = REDIS && (await startRedis());
});
afterAll(() => redis?.stop());
const inRedis = (options = {}) => ({ url: redis.url, prefix: `test${prefixes++}`, timeout: '20s', ...options });

describe('take', () => {
  test('answers with the decision and its headers', async () => {
    const { take, heard } = await startApi({ rules: [SEARCH] });
    await take({ rule: 'search', key: 'user:42', cost: 2, tier: null });
    expect(await take({ rule: 'search', key: 'user:42' })).toEqual({
      ...{ allowed: false, reason: 'rate-limited', rule: 'search', limitName: 'search', limit: 2, remaining: 0 },
      ...{ resetMs: 60_000, retryAfterMs: 30_000, degraded: false },
      headers: {
        'Retry-After': '30',
        'X-RateLimit-Limit': '2',
        'X-RateLimit-Remaining': '0',
        'X-RateLimit-Reset': `${START / 1000 + 30}`,
      },
    });
    expect(await take({ rule: 'search', key: 43 })).toMatchObject({ allowed: true, reason: null, remaining: 1 });
    expect(await take({ rule: 'search', key: 43, cost: 3 })).toMatchObject({
      reason: 'cost-too-high',
      retryAfterMs: null,
    });
    expect(heard.request).toEqual(['allowed', 'refused', 'allowed', 'refused']);
  });

  test('charges several rules all or none, with a key and a cost for each limit', async () => {
    const { take } = await startApi({ rules: [SEARCH, LLM] });
    const key = { search: 'user', tokens: 'acme', requests: 'acme' };
    const both = () => take({ rule: ['search', 'llm', 'llm'], key, cost: { tokens: 100 } });
    expect([await both(), await both(), await both()].map(({ allowed }) => allowed)).toEqual([true, true, false]);
    expect(await take({ rule: 'llm', key: 'acme', cost: { tokens: 800 } })).toMatchObject({ remaining: 9000 });
  });

  test.each([
    ['ip', '::ffff:192.0.2.1', {}],
    ['global', undefined, {}],
    ['header:X-User', 'ann', { 'X-User': 'ann' }],
    [['query:q', 'ip'], ['shoes', '192.0.2.1'], {}],
    [['caller', 'header:X-User'], 'ann', { 'X-API-Key': 'acme-key', 'X-User': 'ann' }],
    ['caller', undefined, { 'X-API-Key': 'acme-key' }],
  ])('shares the counter of a request that is keyed by %j', async (source, key, headers) => {
    const { take, urls } = await startApi({
      callers: { acme: { apiKeys: 'acme-key' } },
      rules: [{ ...SEARCH, key: source }],
      forwardAuth: { listen: 0 },
    });
    const described = { 'X-Forwarded-Method': 'GET', 'X-Forwarded-Uri': '/?q=shoes', 'X-Forwarded-For': '192.0.2.1' };
    await call(urls.forwardAuth, { headers: { ...described, ...headers } });
    expect(await take({ rule: 'search', key, caller: 'acme' })).toMatchObject({ allowed: true, remaining: 0 });
  });

  test('knows callers, their tiers and their exemptions, and treats strangers as the rule says', async () => {
    const tiers = { free: { rate: { limit: 1, per: '1m' } }, pro: { rate: { limit: 50, per: '1m' } } };
    const rule = (name) => ({ name, key: 'caller', onMissingKey: name, tiers, defaultTier: 'free', exempt: 'staff' });
    const { take } = await startApi({
      callers: { acme: { apiKeys: 'acme-key', tier: 'pro' }, staff: { apiKeys: 'staff-key' } },
      rules: ['address', 'deny', 'skip'].map(rule),
    });
    expect(await take({ rule: 'deny', caller: 'acme' })).toMatchObject({ remaining: 49 });
    expect(await take({ rule: 'deny', apiKey: 'acme-key' })).toMatchObject({ remaining: 48 });
    expect(await take({ rule: 'deny', caller: 'acme', tier: 'free' })).toMatchObject({ allowed: false, limit: 1 });
    expect(await take({ rule: 'deny', caller: 'staff' })).toMatchObject({ allowed: true, limit: null });
    // A caller's name is no key.
    const stranger = { apiKey: 'acme', key: '192.0.2.1' };
    expect(await take({ rule: 'deny', ...stranger })).toMatchObject({ allowed: false, reason: 'unknown-caller' });
    expect(await take({ rule: 'skip', ...stranger })).toMatchObject({ allowed: true, limitName: null });
    expect(await take({ rule: 'address', ...stranger })).toMatchObject({ allowed: true, limit: 1, remaining: 0 });
  });

  test('turns away those whom allow does not name', async () => {
    const { take } = await startApi({ rules: [{ ...SEARCH, allow: '10.0.0.0/8' }] });
    expect(await take({ rule: 'search', key: '10.1.2.3' })).toMatchObject({ allowed: true });
    expect(await take({ rule: 'search', key: '192.0.2.1' })).toMatchObject({ allowed: false, reason: 'forbidden' });
  });

  test('ignores match, so a rule can be kept from other listeners', async () => {
    const { take, urls } = await startApi({
      rules: [{ ...SEARCH, limit: 0, match: { except: '/**' } }],
      gateway: { listen: 0, routes: [{ upstream: await httpServer((_request, response) => response.end()) }] },
    });
    expect([(await take({ rule: 'search', key: 'a' })).allowed, (await call(urls.gateway)).status]).toEqual([
      false,
      200,
    ]);
  });

  test('holds a call for maxWait, and lets a dry run refuse nothing', async () => {
    const rules = [
      { ...SEARCH, maxWait: '1m' },
      { name: 'trial', limit: 0, per: '1m', dryRun: true },
    ];
    const { take, clock, service, heard } = await startApi({ rules });
    await take({ rule: 'search', key: 'a', cost: 2 });
    const held = take({ rule: ['search', 'trial'], key: 'a' });
    await eventually(() => expect(service.station.edition.rules.engine.waiting.waiters.size).toBe(1));
    await clock.advance('30s');
    expect(await held).toMatchObject({ allowed: true });
    expect(heard.ruling.at(-1)).toMatchObject({ rule: 'trial', outcome: 'would-refuse' });
  });

  test.each([
    [{}, 'rule is missing'],
    [{ rule: 'serch', key: 'a' }, 'did you mean search?'],
    [{ rule: 'search' }, 'key does not fit the limit "search": send one text'],
    [{ rule: 'search', key: '' }, 'key is not a key'],
    [{ rule: 'search', key: ['hunter2', 'b'] }, 'send one text'],
    [{ rule: 'llm', key: { tokens: 'hunter2' } }, 'key does not fit the limit "requests"'],
    [{ rule: 'llm', key: 'a', cost: { token: 1 } }, 'did you mean tokens?'],
    [{ rule: 'search', key: 'a', cost: -1 }, 'cost is -1'],
    [{ rule: 'search', key: 'a', costs: 1 }, 'did you mean cost?'],
    [{ rule: 'search', key: 'a', tier: 'pro' }, 'the rule has no tiers'],
    [{ rule: 'search', key: 'a', caller: 'hunter2' }, 'caller is no name'],
    [{ rule: 'jobs', key: 'a' }, 'use reserve and settle'],
    [{ rule: 'login', key: 'a' }, 'has chargeOn'],
  ])('refuses %j', async (body, words) => {
    const { take } = await startApi({ rules: [SEARCH, LLM, JOBS, { ...SEARCH, name: 'login', chargeOn: 401 }] });
    const { status, message } = await take(body);
    expect([status, message]).toEqual([400, expect.stringContaining(words)]);
    expect(message).not.toContain('hunter2');
  });
});

describe.each(['one process', ...(REDIS ? ['two processes on Redis'] : [])])('reservations in %s', (kind) => {
  /** `here` and `there` share nothing but the store and the time. */
  async function start(...rules) {
    const clock = manualClock(START);
    const policy = { rules, store: kind === 'one process' ? undefined : inRedis() };
    const here = await startApi(policy, clock);
    const there = policy.store ? await startApi(policy, clock) : here;
    const left = async () => (await here.take({ rule: 'llm', key: 'a', cost: { tokens: 1e9 } })).remaining;
    const reserve = async (tokens) => (await here.reserve({ rule: 'llm', key: 'a', cost: { tokens } })).reservation;
    const reserveJob = () => here.reserve({ rule: 'jobs', key: 'a' });
    return { here, there, clock, policy, left, reserve, reserveJob };
  }

  test('settling refunds, runs into debt, or keeps the charge', async () => {
    const { there, reserve, left } = await start(LLM);
    const [low, high, cancelled, kept] = [
      await reserve(3000),
      await reserve(3000),
      await reserve(3000),
      await reserve(500),
    ];
    const seen = [await left()];
    for (const [reservation, cost] of [[low, { tokens: 500 }], [high, { tokens: 4000 }], [cancelled, 0], [kept]]) {
      expect(await there.settle({ reservation, cost })).toEqual({ settled: true });
      seen.push(await left());
    }
    expect(seen).toEqual([500, 3000, 2000, 5000, 5000]);
  });

  test('of many calls to settle, only one counts', async () => {
    const { here, there, reserve, left } = await start(LLM);
    const [reservation] = [await reserve(1000), await reserve(5000)];
    expect(await there.settle({ reservation, cost: { tokns: 0 } })).toMatchObject({ status: 400 });
    const settle = (index) => (index % 2 ? here : there).settle({ reservation, cost: { tokens: 1500 } });
    const answers = await Promise.all(Array.from({ length: 20 }, (_, index) => settle(index)));
    for (let index = 0; index < 4; index++) answers.push(await settle(index));
    expect(answers.filter(({ error }) => error !== GONE.error)).toEqual([{ settled: true }]);
    expect(await left()).toBe(3500);
  });

  test('a reservation that was altered is worth nothing, however often it is sent', async () => {
    const { there, reserve, left } = await start(LLM);
    const [real] = [await reserve(10), await reserve(5000)];
    const altered = Buffer.from(Buffer.from(real, 'base64url').toString().replace('"cost":10,', '"cost":5000,'));
    for (let count = 0; count < 4; count++)
      expect(await there.settle({ reservation: altered.toString('base64url'), cost: 0 })).toMatchObject(GONE);
    expect(await there.settle({ reservation: real.slice(0, 50), cost: 0 })).toMatchObject({ status: 400 });
    expect(await left()).toBe(4990);
  });

  test('a reservation lasts for an hour', async () => {
    const { there, reserve, clock } = await start(LLM);
    const [early, late] = [await reserve(1), await reserve(1)];
    await clock.advance('59m');
    expect(await there.renew({ reservation: late })).toEqual({ renewWithinMs: null });
    expect(await there.settle({ reservation: early })).toEqual({ settled: true });
    await clock.advance('1m');
    expect(await there.settle({ reservation: late })).toMatchObject(GONE);
  });

  test('a slot is held until it is settled, and cannot be renewed after that', async () => {
    const { there, reserveJob } = await start(JOBS);
    const { reservation, renewWithinMs } = await reserveJob();
    expect(renewWithinMs).toBe(30_000);
    expect(await reserveJob()).toMatchObject({ reason: 'too-many-concurrent', reservation: null });
    await there.settle({ reservation });
    expect(await there.renew({ reservation })).toMatchObject(GONE);
    expect(await reserveJob()).toMatchObject({ allowed: true });
  });

  test('a slot expires unless it is renewed, and is not taken back from its next holder', async () => {
    const { there, clock, reserveJob } = await start(JOBS);
    const { reservation } = await reserveJob();
    for (let count = 0; count < 2; count++) {
      await clock.advance('29s');
      expect(await there.renew({ reservation })).toEqual({ renewWithinMs: 30_000 });
    }
    await clock.advance('29s');
    expect(await reserveJob()).toMatchObject({ allowed: false });
    await clock.advance('1s');
    expect(await reserveJob()).toMatchObject({ allowed: true });
    expect(await there.renew({ reservation })).toMatchObject(EXPIRED);
    expect(await there.settle({ reservation })).toEqual({ settled: true });
    expect(await reserveJob()).toMatchObject({ allowed: false });
  });

  test('a slot is renewed for up to maxHold, which may be many hours', async () => {
    const { there, clock, reserveJob } = await start({ ...JOBS, ttl: '2h', maxHold: '3h' });
    const { reservation } = await reserveJob();
    await clock.advance('90m');
    expect(await there.renew({ reservation })).toEqual({ renewWithinMs: 7_200_000 });
    await clock.advance('90m');
    expect(await there.renew({ reservation })).toMatchObject(EXPIRED);
    expect(await reserveJob()).toMatchObject({ allowed: true });
    expect(await there.renew({ reservation })).toMatchObject(EXPIRED);
  });

  test('renewals that race with settling leave no slot behind', async () => {
    const { here, there, reserveJob } = await start(JOBS);
    for (let round = 0; round < 25; round++) {
      const { allowed, reservation } = await reserveJob();
      expect(allowed).toBe(true);
      const renewals = (count) => Array.from({ length: count }, () => here.renew({ reservation }));
      await Promise.all([...renewals(round % 3), there.settle({ reservation }), ...renewals(2)]);
    }
  });

  test('status decides what chargeOn keeps', async () => {
    const { here, there } = await start({
      name: 'login',
      algorithm: 'sliding-log',
      limit: 2,
      per: '1h',
      chargeOn: 401,
    });
    const seen = [];
    for (const status of [200, 200, 401, undefined, 200]) {
      const { allowed, reservation } = await here.reserve({ rule: 'login', key: 'a' });
      if (allowed) await there.settle({ reservation, status });
      seen.push(allowed);
    }
    expect(seen).toEqual([true, true, true, true, false]);
  });

  test('a reservation outlives a reload, also of its rule', async () => {
    const { here, policy, reserve, left } = await start(LLM);
    const [first, second] = [await reserve(3000), await reserve(3000)];
    const reload = (...rules) => here.reload({ ...policy, api: { listen: 0 }, rules });
    await reload({ name: 'llm', limits: { tokens: { limit: 20_000, per: '1d' } } });
    await here.settle({ reservation: first, cost: { tokens: 0, requests: 0 } });
    expect(await left()).toBe(17_000);
    await reload(SEARCH);
    expect(await here.settle({ reservation: second, cost: { tokens: 0 } })).toEqual({ settled: true });
  });
});

describe.skipIf(!REDIS)('on Redis', () => {
  test('no key is stored or handed out in the clear, all expire, and settling leaves no marker', async () => {
    const store = inRedis();
    const { reserve, settle, heard } = await startApi({ store, rules: [LLM, JOBS] }, null);
    const { reservation } = await reserve({ rule: ['llm', 'jobs'], key: 'hunter2', cost: 100 });
    const keys = await redis.admin.keys(`${store.prefix}:*`);
    expect(keys.filter((key) => key.includes('reservation'))).not.toEqual([]);
    for (const key of keys) expect(await redis.admin.pttl(key)).not.toBe(-1);
    expect(JSON.stringify([keys, heard, Buffer.from(reservation, 'base64url').toString()])).not.toContain('hunter2');
    await settle({ reservation });
    expect(await redis.admin.keys(`${store.prefix}:*reservation*`)).toEqual([]);
  });

  test('through an outage, an old reservation waits to be settled and a new one is settled here', async () => {
    const own = await startRedis();
    onTestFinished(() => own.stop());
    const { take, reserve, settle } = await startApi({ store: { url: own.url, timeout: '1s' }, rules: [LLM] }, null);
    const ask = { rule: 'llm', key: 'a', cost: { tokens: 3000 } };
    const recovered = () => until(async () => !(await take({ ...ask, cost: 0 })).degraded);
    await recovered();
    const old = await reserve(ask);
    own.freeze();
    const meanwhile = await reserve(ask);
    expect([old.degraded, meanwhile.degraded]).toEqual([false, true]);
    expect(await settle({ reservation: old.reservation, cost: 0 })).toMatchObject({
      status: 503,
      error: 'store_unavailable',
    });
    expect(await settle({ reservation: meanwhile.reservation })).toEqual({ settled: true });
    own.thaw();
    await recovered();
    expect(await settle({ reservation: old.reservation, cost: 0 })).toEqual({ settled: true });
  });

  test('leases can be taken from, but not reserved', async () => {
    const { take, reserve } = await startApi({ store: inRedis({ mode: 'lease' }), rules: [SEARCH] });
    expect(await take({ rule: 'search', key: 'a' })).toMatchObject({ allowed: true });
    expect(await reserve({ rule: 'search', key: 'a' })).toMatchObject({
      status: 400,
      message: expect.stringContaining('lease'),
    });
  });
});

describe('the listener', () => {
  test('asks for its token, for POST, and for a small JSON body', async () => {
    const { urls } = await startApi({ api: { listen: 0, token: 'sixteen-characters' }, rules: [SEARCH] });
    const ask = { rule: 'search', key: 'a' };
    const trusted = { Authorization: 'Bearer sixteen-characters' };
    for (const headers of [{}, { Authorization: 'Bearer sixteen-characters2' }])
      expect(await apiClient(urls.api, headers).take(ask)).toMatchObject({ status: 401 });
    expect(await apiClient(urls.api, { ...trusted, 'Content-Type': 'text/plain' }).take(ask)).toMatchObject({
      status: 415,
    });
    expect(await apiClient(urls.api, trusted).take({ ...ask, key: 'a'.repeat(2 ** 16) })).toMatchObject({
      status: 413,
    });
    expect(await call(urls.api, { path: '/v1/take', headers: trusted })).toMatchObject({
      status: 405,
      headers: { allow: 'POST' },
    });
    expect(await call(urls.api, { path: '/take', headers: trusted })).toMatchObject({ status: 404 });
    expect(await apiClient(urls.api, trusted).take(ask)).toMatchObject({ remaining: 1 });
  });

  test("takes the OpenAPI file's examples", async () => {
    const api = await startApi({ rules: [SEARCH, LLM] });
    for (const name of ['take', 'reserve']) {
      const { example } = SPEC.paths[`/v1/${name}`].post.requestBody.content['application/json'];
      expect(await api[name](example)).toMatchObject({ allowed: true });
    }
  });

  test('refuses every body that the OpenAPI file does, and fails on none', async () => {
    const { send } = await startApi({ rules: [SEARCH, LLM, JOBS] });
    const or = (...usual) =>
      fc.oneof({ arbitrary: fc.constantFrom(...usual), weight: 4 }, fc.jsonValue({ maxDepth: 2 }));
    const fields = {
      rule: or('search', ['llm', 'jobs']),
      key: or('a', ['a'], 7),
      cost: or(1, { tokens: 5 }),
      apiKey: or('a'),
    };
    const statuses = new Set();
    for (const body of fc.sample(fc.record(fields, { requiredKeys: ['rule'] }), 300)) {
      const { status = 200, reservation } = await send('reserve')(body);
      statuses.add(status);
      if (requestFaults('reserve', body).length > 0) expect(status, JSON.stringify(body)).toBe(400);
      if (!reservation) continue;
      const [index] = fc.sample(fc.nat(reservation.length - 1), 1);
      const damaged = `${reservation.slice(0, index)}${reservation[index] === 'A' ? 'B' : 'A'}${reservation.slice(index + 1)}`;
      for (const name of ['renew', 'settle'])
        expect([400, 410]).toContain((await send(name)({ reservation: damaged })).status);
    }
    expect(statuses).toEqual(new Set([200, 400]));
  });
});
