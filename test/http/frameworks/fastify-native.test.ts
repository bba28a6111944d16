import { once } from 'node:events';
import { connect } from 'node:http2';
import Fastify from 'fastify';
import { describe, expect, onTestFinished, test } from 'vitest';
import { clientAddress, rateLimit } from '../../../src/adapters/fastify.js';
import { createGate, memoryStore } from '../../../src/index.js';
import { eventually, head, rawClient } from '../../support/http.js';
import { clientOf, from, watchedGate, withHeaders } from '../site.js';
import { listen } from './fastify-front.js';

const hourly = (limit, fields = {}) => ({ limit, per: '1h', ...fields });
const own = (rateLimit) => ({ config: { rateLimit } });
const served = async () => 'served';
const serve = async (app) => clientOf(await listen(app));
const limited = async (options, app = Fastify()) => {
  await app.register(rateLimit, options);
  return app;
};

test('refuses before the body is read', async () => {
  const app = (await limited(hourly(0))).post('/', served);
  const client = rawClient(await listen(app), head('POST /', 'Content-Type: application/json', 'Content-Length: 900'));
  await eventually(() => expect(client.statuses()).toEqual([429]));
});

test('enforces allow with no limit beside it, also on a route with a rule of its own', async () => {
  const app = (await limited({ allow: '192.0.2.0/24' })).get('/', served).get('/a', own(hourly(9)), served);
  expect(await (await serve(app)).statuses('/', '/a')).toEqual([403, 403]);
});

test('counts a request for no route', async () => {
  expect(await (await serve(await limited(hourly(1)))).statuses('/a', '/b')).toEqual([404, 429]);
});

test("sends a refusal through the application's hooks, and adds to its CORS headers", async () => {
  const app = Fastify()
    .addHook('onRequest', async (_request, reply) => void reply.header('Access-Control-Expose-Headers', 'ETag'))
    .addHook('onSend', async (request, reply) => void reply.header('X-Reason', request.rateLimit.reason));
  const site = await serve(await limited(hourly(1, { cost: 2 }), app));
  const { headers } = await site.call(withHeaders({ Origin: 'https://app.example' }));
  expect(headers['x-reason']).toBe('cost-too-high');
  expect(headers['access-control-expose-headers']).toMatch(/^ETag, X-RateLimit-Limit/);
});

test.each([
  ['returns an object', async (_request, _reply, { error }) => ({ error })],
  ['sends one', (_request, reply, { error }) => reply.send({ error })],
  ['sends one later', (_request, reply, { error }) => void setImmediate(() => reply.send({ error }))],
])('takes a refuse function that %s', async (_how, refuse) => {
  const site = await serve((await limited(hourly(0, { refuse }))).get('/', served));
  expect(await site.call()).toMatchObject({ status: 429, text: '{"error":"rate_limit_exceeded"}' });
});

describe("a route's options", () => {
  test("take the place of the plugin's limits, and false lifts them", async () => {
    const app = (await limited(hourly(1))).get('/', served).get('/roomy', own(hourly(2)), served);
    const site = await serve(app.get('/health', own(false), served));
    expect(await site.statuses('/roomy', '/roomy', '/roomy', '/', '/', '/health')).toEqual([
      200, 200, 429, 200, 429, 200,
    ]);
  });

  test('need no limit beside them, and take over its key and settings', async () => {
    const app = await limited({ key: 'header:user', headers: 'draft-8' });
    const site = await serve(app.get('/', served).get('/a', own(hourly(1)), served));
    const as = (user) => withHeaders({ user }, { path: '/a' });
    expect(await site.statuses('/', '/', as('ann'), as('ann'))).toEqual([200, 200, 200, 429]);
    expect((await site.call(as('bob'))).headers.ratelimit).toMatch(/^"GET \/a";r=0/);
  });

  test("take over a policy's settings and store, and share its gate", async () => {
    const store = memoryStore();
    const policy = { store, trustedProxies: 'loopback', gate: { concurrency: 1, queue: 0 }, rules: [] };
    const app = (await limited({ policy })).get('/a', own(hourly(1)), served);
    const site = await serve(app.get('/', async () => site.statuses('/a')));
    const via = (address) => ({ ...from(address), path: '/a' });
    expect(await site.statuses(via('192.0.2.1'), via('192.0.2.1'), via('192.0.2.2'))).toEqual([200, 429, 200]);
    expect([store.size, (await site.call()).text]).toEqual([2, '[503]']);
  });

  test('are charged together with the rules of a policy, which they cannot lift', async () => {
    const rules = [
      { name: 'all', ...hourly(3) },
      { name: 'office', match: { path: '/admin' }, allow: '192.0.2.0/24' },
    ];
    const app = (await limited({ policy: { rules } })).get('/a', own(hourly(1)), served);
    const site = await serve(app.get('/b', own(hourly(9)), served).get('/admin', own(hourly(9)), served));
    expect(await site.statuses('/admin', '/a', '/a', '/nowhere', '/b', '/b')).toEqual([403, 200, 429, 404, 200, 429]);
  });

  test('count per route, with HEAD and a final slash as one, unless they have a name', async () => {
    const [each, named] = [own(hourly(2)), own(hourly(1, { name: 'pair' }))];
    const app = await limited({});
    await app.register(async (scope) => scope.get('/', each, served), { prefix: '/a' });
    const site = await serve(app.all('/b', each, served).get('/c', named, served).get('/d', named, served));
    const heads = ['/a/', '/a', '/a/'].map((path) => ({ method: 'HEAD', path }));
    expect(await site.statuses('/a', ...heads, '/a/', '/b', '/c', '/d')).toEqual([
      200, 200, 429, 429, 429, 200, 200, 429,
    ]);
  });

  test.each(['preParsing', 'preValidation', 'preHandler'])(
    "may decide in %s, after the route's own hook",
    async (hook) => {
      const signIn = async (request) => void Object.assign(request.params, { user: request.query.user });
      const options = { ...own(hourly(1, { hook, key: ({ params }) => params.user })), [hook]: signIn };
      const site = await serve((await limited(hourly(0))).post('/', options, async ({ body }) => body));
      const as = (user) =>
        withHeaders({ 'Content-Type': 'text/plain' }, { method: 'POST', path: `/?user=${user}`, body: user });
      expect((await site.call(as('ann'))).text).toBe('ann');
      expect(await site.statuses(as('ann'), as('bob'))).toEqual([429, 200]);
    },
  );

  test('may give only a priority', async () => {
    const { gate, asked } = watchedGate();
    const app = await limited(hourly(0, { gate, key: 'ip' }));
    const site = await serve(app.get('/', own({ priority: 'critical' }), served));
    expect([await site.statuses({}), asked]).toEqual([[200], [{ priority: 'critical' }]]);
  });

  test('hold though the plugin was not awaited', async () => {
    const app = Fastify();
    app.register(rateLimit, hourly(9));
    app.get('/', own(hourly(1)), served).get('/late', own(hourly(1, { hook: 'preHandler' })), served);
    const site = await serve(app);
    expect(await site.statuses({}, { method: 'HEAD' })).toEqual([200, 429]);
    expect(await site.call({ path: '/late' })).toMatchObject({ status: 500, text: expect.stringContaining('await') });
  });

  test('stand in for the nearest registration only, which covers only its scope', async () => {
    const app = (await limited(hourly(5))).get('/', served);
    await app.register(async (scope) => {
      await scope.register(rateLimit, hourly(0));
      scope.get('/a', own(hourly(2)), served).get('/b', served);
    });
    expect(await (await serve(app)).statuses('/b', '/a', '/a', '/a', '/', '/')).toEqual([429, 200, 200, 429, 200, 429]);
  });

  test.each([
    [{ limit: 1 }, 'GET /a: per is missing'],
    [{}, 'GET /a: limit is missing'],
    [true, 'GET /a: rateLimit is true'],
    [{ policy: { rules: [] } }, 'and no policy'],
    [hourly(1, { hook: 'onSend' }), 'hook is "onSend"'],
    [hourly(1, { refuse: 'no' }), 'refuse is "no": use a function'],
  ])('are refused at once if they are %o', async (options, message) => {
    const app = await limited({ gate: createGate() });
    expect(() => app.get('/a', own(options), served)).toThrow(message);
  });

  test('have their decisions announced, whenever the listener came', async () => {
    const [app, rules] = [await limited(hourly(9)), []];
    app.get('/a', own(hourly(1)), served).rateLimit.on('decision', ({ rule }) => rules.push(rule));
    await (await serve(app.get('/b', own(hourly(1)), served))).statuses('/a', '/b', '/c');
    expect(rules).toEqual(['GET /a', 'GET /b', 'default']);
  });
});

test.each([
  [{ max: 100 }, 'max is not a field here'],
  [{ per: '1m' }, 'limit is missing'],
  [{ trustedProxies: '0.0.0.0/0' }, 'trustedProxies is'],
])('refuses to start with %o', async (options, message) => {
  await expect(limited(options)).rejects.toThrow(message);
});

test('works under fastify.inject, with slots and a gate', async () => {
  const app = await limited({ algorithm: 'concurrent', limit: 1, maxWait: '1m', gate: { concurrency: 1 } });
  app.get('/', async (request) => clientAddress(request));
  const responses = await Promise.all([1, 2, 3].map(() => app.inject({ url: '/', remoteAddress: '192.0.2.1' })));
  expect(responses.map(({ body }) => body)).toEqual(['192.0.2.1', '192.0.2.1', '192.0.2.1']);
});

test('over HTTP/2, matches the host, and frees the slot and the permit of a stream that is cancelled', async () => {
  const { gate, outcomes } = watchedGate();
  const rule = { algorithm: 'concurrent', limit: 1, gate, match: { host: 'api.test' } };
  const app = (await limited(rule, Fastify({ http2: true })))
    .get('/', served)
    .get('/hang', () => new Promise(() => {}));
  const session = connect(await listen(app)).on('error', () => {});
  onTestFinished(() => session.destroy());
  const send = (path) => session.request({ ':path': path, ':authority': 'api.test' }).resume();
  const status = async () => (await once(send('/'), 'response'))[0][':status'];
  const hanging = send('/hang');
  await eventually(() => expect(gate.stats().inFlight).toBe(1));
  expect(await status()).toBe(429);
  hanging.destroy();
  await eventually(() => expect(outcomes).toEqual(['abandoned']));
  expect([await status(), outcomes]).toEqual([200, ['abandoned', 'success']]);
});
