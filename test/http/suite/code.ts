import { describe, expect, test } from 'vitest';
import { manualClock, memoryStore } from '../../../src/index.js';
import { apiKey, bearer, clientOf, START, times, withHeaders } from '../site.js';

const HOURLY = { limit: 1, per: '1h' };
const user = (name) => withHeaders({ user: name });
const sayServed = (_request, response) => response.end('served');

export function code(front) {
  const create = (options) => front.rateLimit({ clock: manualClock(START), ...options });
  const mount = async (limits, service = sayServed) => clientOf(await front.mount(limits, service));
  const start = (options, service) => mount([create(options)], service);

  describe.each([
    ['plain', (compute) => (request) => compute(front.read(request))],
    ['async', (compute) => async (request) => compute(front.read(request))],
  ])('%s functions', (_kind, as) => {
    test('give the key, or none', async () => {
      const site = await start({ ...HOURLY, key: as((request) => request.headers.user) });
      expect(await site.statuses(user('a'), user('a'), user('ip:127.0.0.1'), {}, {})).toEqual([
        200, 429, 200, 200, 429,
      ]);
    });

    test('give the cost', async () => {
      const site = await start({ limit: 10, per: '1h', cost: as((request) => Number(request.url.slice(1))) });
      expect(await site.statuses('/8', '/5', '/1', '/1', '/1')).toEqual([200, 429, 200, 200, 429]);
    });

    test('give a cost per limit', async () => {
      const limits = { calls: { limit: 3, per: '1h' }, tokens: { limit: 100, per: '1h' } };
      const site = await start({ limits, cost: as(() => ({ tokens: 50 })) });
      expect(await site.statuses(...times(3))).toEqual([200, 200, 429]);
    });

    test('give the tier', async () => {
      const tiers = { free: { rate: HOURLY }, pro: { rate: { limit: 2, per: '1h' } } };
      const site = await start({ tiers, defaultTier: 'free', tier: as((request) => request.headers.user) });
      expect(await site.statuses({}, {}, user('pro'), user('pro'), user('gold'))).toEqual([200, 429, 200, 429, 500]);
    });

    test('give the limits, whose counters outlast a change', async () => {
      const site = await start({
        limits: as((request) => ({ rate: { limit: Number(request.url.slice(1)), per: '1h' } })),
      });
      await site.call({ path: '/100' });
      expect((await site.call({ path: '/10' })).headers['x-ratelimit-remaining']).toBe('8');
      expect((await site.call({ path: '/-1' })).text).toMatch(/^limits\.rate\.limit is -1: /);
    });

    test('skip a request', async () => {
      const site = await start({ ...HOURLY, skip: as((request) => request.url === '/health') });
      expect(await site.statuses('/health', '/', '/', '/health')).toEqual([200, 200, 429, 200]);
    });

    test.each(['key', 'cost', 'skip'])('send an error in %s to the framework, with nothing charged', async (field) => {
      const failing = as((request) => {
        if (request.url === '/error') throw new Error('no database');
        if (request.url === '/nothing') throw undefined;
        return { key: 'a', cost: 1, skip: false }[field];
      });
      const site = await start({
        policy: {
          rules: [
            { name: 'first', ...HOURLY },
            { name: 'second', ...HOURLY, [field]: failing },
          ],
        },
      });
      expect(await site.call({ path: '/error' })).toMatchObject({ status: 500, text: 'no database' });
      expect(await site.statuses('/nothing', '/', '/')).toEqual([500, 200, 429]);
    });
  });

  test.each([
    [{ key: () => ({ token: 'hunter2' }) }, /^key is an object: return a string/],
    [{ cost: () => NaN }, /^cost is NaN: /],
    [{ cost: () => undefined }, /^cost is missing: /],
  ])('takes a wrong result for an error (%#)', async (fields, message) => {
    const site = await start({ ...HOURLY, ...fields });
    expect(await site.call()).toMatchObject({ status: 500, text: expect.stringMatching(message) });
  });

  describe('request.rateLimit', () => {
    const running = (options, act) =>
      start(options, async (request, response) =>
        response.end(JSON.stringify(await act(request.rateLimit, request.url))),
      );

    test('is the decision', async () => {
      const site = await running({ name: 'api', limit: 2, per: '1m' }, (info) => info);
      expect(JSON.parse((await site.call()).text)).toEqual({
        ...{ allowed: true, rule: 'api', limitName: 'api', limit: 2, remaining: 1 },
        ...{ resetMs: 30_000, retryAfterMs: 0, delayMs: 0, degraded: false },
      });
    });

    test('settles the real cost, once', async () => {
      const site = await running({ limit: 100, per: '1h', cost: 30 }, async ({ settle, cancel }) => {
        await settle(5);
        await cancel();
      });
      await site.call();
      expect((await site.call()).headers['x-ratelimit-remaining']).toBe('65');
    });

    test('cancels', async () => {
      const site = await running(HOURLY, (info, path) => path === '/free' && info.cancel());
      expect(await site.statuses('/free', '/free', '/', '/free')).toEqual([200, 200, 200, 429]);
    });

    test("resets the caller's usage, but not what everyone shares", async () => {
      const limits = { own: { limit: 2, per: '1h' }, all: { limit: 5, per: '1h', key: 'global' } };
      const site = await running({ limits }, (info, path) => path === '/in' && info.reset());
      expect(await site.statuses('/', '/in', '/', '/in', '/', '/')).toEqual([200, 200, 200, 200, 200, 429]);
    });
  });

  test('tells of the tightest limit where several middleware follow each other', async () => {
    const site = await mount([3, 100, 50].map((limit) => create({ limit, per: '1h' })));
    expect((await site.call()).headers).toMatchObject({ 'x-ratelimit-limit': '3', 'x-ratelimit-remaining': '2' });
  });

  test('keeps unnamed middleware apart in one store', async () => {
    const store = memoryStore();
    const [first, second] = [await start({ ...HOURLY, store }), await start({ ...HOURLY, store })];
    expect([...(await first.statuses({})), ...(await second.statuses({}, {}))]).toEqual([200, 200, 429]);
  });

  test('announces decisions, with dry runs apart', async () => {
    const limit = create({
      policy: {
        rules: [
          { name: 'real', limit: 9, per: '1h' },
          { name: 'trial', ...HOURLY, dryRun: true },
        ],
      },
    });
    const events = [];
    limit.on('decision', ({ rule, key, allowed, dryRun }) => events.push([rule, key, allowed, dryRun].join(' ')));
    await (await mount([limit])).statuses({}, {});
    expect(events.toSorted()).toEqual([
      ...times(2, 'real ip:127.0.0.1 true false'),
      'trial ip:127.0.0.1 false true',
      'trial ip:127.0.0.1 true true',
    ]);
  });

  test("shows no credential in the store's export or in an event", async () => {
    const store = memoryStore();
    const keys = ['caller', 'header:X-API-Key', 'header:Authorization', 'query:key', 'param:key', () => 'hunter2'];
    const rules = keys.map((key, index) => ({ name: `${index}`, ...HOURLY, ban: '1h', key, match: { path: '/:key' } }));
    const limit = create({ policy: { store, callers: { acme: { apiKeys: 'hunter2' } }, rules } });
    const events = [];
    limit.on('decision', (event) => events.push(event));
    const request = {
      path: '/hunter2?key=hunter2',
      headers: { ...apiKey('hunter2').headers, ...bearer('hunter2').headers },
    };
    expect(await (await mount([limit])).statuses(request, request)).toEqual([200, 429]);
    expect(store.size).toBe(2 * keys.length);
    expect(JSON.stringify([store.export(), events])).not.toMatch(/hunter2|"ip:/);
  });
}
