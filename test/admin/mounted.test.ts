// These tests mount headgate/admin in a user's app.
import express from 'express';
import Fastify from 'fastify';
import { expect, onTestFinished, test, vi } from 'vitest';
import { rateLimit } from '../../src/adapters/express.js';
import { rateLimit as fastifyRateLimit } from '../../src/adapters/fastify.js';
import { createAdmin } from '../../src/admin/index.js';
import { createGate, createLimiter, manualClock } from '../../src/index.js';
import { call, httpServer } from '../support/http.js';
import { adminAt, START, TOKEN, withToken } from './support.js';

function adminOf(options) {
  const admin = createAdmin(options);
  onTestFinished(admin.close);
  return admin;
}

test('under a path in Express, after its body parser and an open CORS policy', async () => {
  const clock = manualClock(START);
  const limit = rateLimit({ limit: 1, per: '1h', key: (request) => request.get('user'), clock });
  const app = express()
    .use(express.json(), (_request, response, next) => response.set('Access-Control-Allow-Origin', '*') && next())
    .use('/ops/limits', adminOf({ middleware: { api: limit }, gates: { db: createGate() }, token: TOKEN, clock }))
    .use(limit, (_request, response) => response.end());
  const url = await httpServer(app);
  const admin = adminAt(url, withToken(), '/ops/limits');
  const send = async () => (await call(url, { headers: { user: 'ann' } })).status;
  expect([await send(), await send()]).toEqual([200, 429]);
  await clock.advance('1s');
  expect(await admin.overview()).toMatchObject({
    rules: [{ name: 'api', flow: { refused: { total: 1 } } }],
    gates: [{ name: 'db' }],
    stores: [{ name: 'api', keys: 1 }],
  });
  expect(await admin.post('reset', { rule: 'api', key: 'ann' })).toMatchObject({ counters: [{ used: 0 }] });
  expect(await send()).toBe(200);
  expect(await admin.metrics()).toHaveProperty(['rule_decisions_total{rule="api",outcome="allowed"}'], 2);
  await admin.post('ban', { key: '127.0.0.1', duration: '1h' });
  expect((await call(url, { headers: { user: 'bob' } })).status).toBe(429);
  const policy = await admin.get('/api/policy');
  expect(JSON.parse(policy.text).text).toBe('Rule api\n  api: 1 per hour.');
  expect(policy.headers).not.toHaveProperty('access-control-allow-origin');
});

test.each([
  { limit: 9, per: '1h', name: 'app', match: { path: '/' } },
  { policy: { rules: [{ limit: 9, per: '1h', name: 'app', match: { path: '/' } }] } },
])('in Fastify, with a route that has a rule of its own: %#', async (options) => {
  const app = Fastify();
  onTestFinished(() => app.close());
  await app.register(fastifyRateLimit, options);
  const admin = adminOf({ middleware: { app: app.rateLimit }, token: TOKEN, path: '/admin' });
  app.all('/admin/*', { config: { rateLimit: false } }, (request, reply) =>
    admin(Object.assign(request.raw, { body: request.body }), reply.hijack().raw),
  );
  app.get('/login', { config: { rateLimit: { limit: 1, per: '1h', algorithm: 'sliding-log' } } }, () => 'ok');
  const url = await app.listen({ port: 0, host: '127.0.0.1' });
  await call(url, { path: '/login' });
  const usage = await adminAt(url, withToken(), '/admin').usage(undefined, '127.0.0.1');
  expect(usage).toEqual(['app ip:127.0.0.1 0', 'GET /login ip:127.0.0.1 1']);
});

test('limits that a function gives are known once they have been used', async () => {
  const limit = rateLimit({ limits: () => ({ rate: { limit: 5, per: '1h' } }), clock: manualClock(START) });
  const url = await httpServer(express().use(limit, (_request, response) => response.end()));
  const admin = adminAt(await httpServer(adminOf({ middleware: { api: limit }, token: TOKEN })), withToken());
  expect((await admin.post('inspect', { rule: 'api', key: '127.0.0.1' })).message).toContain('has counted a request');
  await call(url);
  expect(await admin.usage('api', '127.0.0.1')).toEqual(['rate ip:127.0.0.1 1']);
});

test.each([
  [false, expect.stringMatching(/^key#[\w-]{22}$/)],
  [true, 'sk-live'],
])("with showKeys %s, a limiter's callers are listed, reset and banned", async (showKeys, shown) => {
  const clock = manualClock(START);
  const limiter = createLimiter({ limit: 1, per: '1h', clock });
  const url = await httpServer(adminOf({ limiters: { jobs: limiter }, token: TOKEN, showKeys, clock }));
  const admin = adminAt(url, withToken());
  for (let count = 0; count < 3; count++) await limiter.take('sk-live');
  await clock.advance('1s');
  const { callers, requests } = await admin.overview();
  expect([callers.refused.callers, requests.refused.total]).toEqual([
    [{ rule: 'jobs', limit: 'jobs', reason: 'rate-limited', key: shown, count: 2 }],
    2,
  ]);
  const [{ key }] = callers.refused.callers;
  expect(await admin.post('ban', { key, duration: '2h' })).toMatchObject({ counters: [{ key, bannedMs: 7_200_000 }] });
  expect(await limiter.take('sk-live')).toMatchObject({ reason: 'banned' });
  expect(await admin.bans()).toEqual([`${key} jobs`]);
  expect(await admin.post('ban', { key: 'sk-other', duration: '2h' })).toMatchObject({ status: 400 });
  await admin.post('reset', { key: 'sk-live' });
  expect(await limiter.take('sk-live')).toMatchObject({ allowed: true });
});

test('authorize lets in on true alone, and not from another origin even then', async () => {
  const error = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => error.mockRestore());
  const url = await httpServer(adminOf({ authorize: async ({ headers }) => JSON.parse(headers.cookie) }));
  const status = async (headers, path = '/api/policy') => (await call(url, { path, headers })).status;
  expect(await status({ Cookie: 'true' })).toBe(200);
  expect(await status({ Cookie: '"yes"' })).toBe(403);
  expect(await status({ Cookie: 'false' }, '/')).toBe(403);
  expect(await status({ Cookie: 'true', Origin: 'https://other.example' })).toBe(403);
  expect([await status({}), error.mock.calls.length]).toEqual([500, 1]);
});

test('close stops the recording', async () => {
  const limiter = createLimiter({ limit: 1, per: '1h' });
  const admin = createAdmin({ limiters: { jobs: limiter }, token: TOKEN });
  admin.close();
  await limiter.take('key');
  const metrics = await adminAt(await httpServer(admin), withToken()).metrics();
  expect(metrics['limiter_decisions_total{limiter="jobs",outcome="allowed"}']).toBe(0);
});

test.each([
  [{}, 'needs one of token and authorize'],
  [{ token: undefined }, 'needs one of token and authorize'],
  [{ token: TOKEN, authorize: () => true }, 'needs one of token and authorize'],
  [{ token: '' }, 'token is not valid: use 16 or more'],
  [{ authorize: true }, 'authorize is true: use a function'],
  [{ token: TOKEN, path: 'admin' }, 'path is "admin": use one such as /admin'],
  [{ token: TOKEN, limiter: {} }, 'did you mean limiters?'],
  [
    {
      token: TOKEN,
      middleware: { a: rateLimit({ limit: 1, per: 1 }) },
      limiters: { a: createLimiter({ limit: 1, per: 1 }) },
    },
    'limiters.a has the name of a rule',
  ],
])('a wrong option is named: %#', (options, message) => {
  expect(() => createAdmin(options)).toThrow(message);
});

test('an app bans, unbans and resets by calls of its own', async () => {
  const limit = rateLimit({ name: 'api', limit: 1, per: '1h' });
  const admin = adminOf({ middleware: { default: limit }, token: TOKEN });
  const url = await httpServer(express().use(limit, (_request, response) => response.end()));
  const send = async () => (await call(url)).status;
  const key = '127.0.0.1';
  await admin.ban({ rule: '*', key, duration: '1h' });
  expect(await send()).toBe(429);
  await admin.unban({ key });
  expect([await send(), await send()]).toEqual([200, 429]);
  await admin.reset({ rule: 'api', key });
  expect(await send()).toBe(200);
});
