// What is particular to handlers of the standard Request, which can be called with no server.
import { setImmediate as turn } from 'node:timers/promises';
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { HTTPException } from 'hono/http-exception';
import { describe, expect, test } from 'vitest';
import { clientAddress, rateLimit } from '../../../src/adapters/fetch.js';
import { rateLimit as honoRateLimit } from '../../../src/adapters/hono.js';
import { createGate, memoryStore, RejectedError } from '../../../src/index.js';
import { eventually } from '../../support/http.js';
import { watchWarnings } from '../middleware.js';
import { clientOf, withHeaders } from '../site.js';
import { nodeServer, standardServer } from './web-fronts.js';

const HOURLY = { limit: 1, per: '1h' };
const SLOT = { algorithm: 'concurrent', limit: 1, key: 'global' };
const request = (init) => new Request('http://test/', init);
const served = () => new Response('served');
const endless = (cancel) =>
  new Response(new ReadableStream({ pull: (sink) => sink.enqueue(new Uint8Array(1)), cancel }));

/** A store far away, whose corrections take until `arrive`. */
function distantStore() {
  const [inner, travelling] = [memoryStore(), []];
  const run = async (operation) => {
    if (operation.kind === 'adjust') await new Promise((resolve) => travelling.push(resolve));
    return inner.run(operation);
  };
  const arrive = async () => {
    await eventually(() => expect(travelling).toHaveLength(1));
    travelling.pop()();
  };
  return { store: { shared: false, run }, arrive };
}

async function isPending(promise) {
  for (let i = 0; i < 5; i++) await turn();
  return Promise.race([promise.then(() => false), turn(true)]);
}

const inHono = (options, handler) =>
  new Hono()
    .onError((error) => new Response(error.message, { status: 500 }))
    .use(honoRateLimit(options))
    .all('*', handler).fetch;
const inFetch = (options, handler) => {
  const limited = rateLimit(options, handler);
  return (...args) => limited(...args).catch((error) => new Response(error.message, { status: 500 }));
};

describe.each([
  ['fetch', inFetch],
  ['Hono', inHono],
])('%s', (_name, wrap) => {
  test('with no client address, fails with the fix, whatever the headers claim', async () => {
    const warnings = watchWarnings();
    const claimed = request({ headers: { 'X-Forwarded-For': '192.0.2.1' } });
    const response = await wrap(HOURLY, served)(claimed, { server: 'a binding', incoming: 1 });
    expect([response.status, await response.text()]).toEqual([
      500,
      expect.stringMatching(/trustedProxies.*or set key/),
    ]);
    expect((await wrap({ ...HOURLY, key: () => 'ann' }, served)(claimed)).status).toBe(200);
    expect(warnings).toEqual([]);
  });

  test("counts by the platform's header once told of it, and fails where that is missing", async () => {
    const handle = wrap({ ...HOURLY, trustedProxies: { header: 'X-Real-IP' } }, served);
    const statuses = [];
    for (const address of ['192.0.2.1', '192.0.2.1', '192.0.2.2', '']) {
      statuses.push((await handle(request({ headers: { 'X-Real-IP': address } }))).status);
    }
    expect(statuses).toEqual([200, 429, 200, 500]);
  });

  test.each([
    ['a slot', SLOT, served],
    ['a slot, with no body', SLOT, () => new Response(null, { status: 204 })],
    ['a slot, after an error', SLOT, () => Promise.reject(new Error('broken'))],
    ['a refund', { ...HOURLY, key: 'global', chargeOn: 401 }, served],
  ])('does not end the response until the store has %s', async (_what, rule, handler) => {
    const { store, arrive } = distantStore();
    const text = Promise.resolve(wrap({ ...rule, store }, handler)(request())).then((response) => response.text());
    expect(await isPending(text)).toBe(true);
    await arrive();
    await text;
  });

  test('does not shed a request until the store has its refund', async () => {
    const { store, arrive } = distantStore();
    const gate = createGate({ concurrency: 1, queue: 0 });
    await gate.acquire();
    const response = wrap({ ...HOURLY, key: 'global', store, gate }, served)(request());
    expect(await isPending(response)).toBe(true);
    await arrive();
    expect((await response).status).toBe(503);
  });

  test("leaves the store's work to the runtime's waitUntil, if there is one", async () => {
    const { store, arrive } = distantStore();
    const context = {
      works: [],
      waitUntil(work) {
        this.works.push(work);
      },
    };
    expect(await (await wrap({ ...SLOT, store }, served)(request(), {}, context)).text()).toBe('served');
    expect(await isPending(context.works[0])).toBe(true);
    await arrive();
    await context.works[0];
  });

  test('frees the slot if waitUntil throws', async () => {
    const errors = [new Error('out of scope')];
    const waitUntil = () => {
      if (errors.length > 0) throw errors.pop();
    };
    const handle = wrap({ ...SLOT, waitUntil }, served);
    expect([(await handle(request())).status, (await handle(request())).status]).toEqual([500, 200]);
  });

  test('holds a slot while a body streams, and passes a cancel on', async () => {
    const reasons = [];
    const handle = wrap(SLOT, () => endless((reason) => reasons.push(reason)));
    const { body } = await handle(request());
    expect((await handle(request())).status).toBe(429);
    await body.cancel('enough');
    expect([(await handle(request())).status, reasons]).toEqual([200, ['enough']]);
  });

  test('frees the slot of a body that breaks, which stays broken', async () => {
    const handle = wrap(SLOT, () => new Response(new ReadableStream({ pull: () => Promise.reject(new Error('cut')) })));
    await expect((await handle(request())).text()).rejects.toThrow('cut');
    expect((await handle(request())).status).toBe(200);
  });

  test.each([
    ['a short body', served, {}],
    ['the answer to HEAD', endless, { method: 'HEAD' }],
  ])('frees the slot of %s that nobody reads', async (_what, handler, init) => {
    const handle = wrap(SLOT, () => handler());
    const kept = await handle(request(init));
    await turn();
    expect([kept.status, (await handle(request())).status]).toEqual([200, 200]);
  });

  test('frees the slot of a stream that is thrown away', async () => {
    const handle = wrap(SLOT, () => endless());
    await handle(request());
    await eventually(async () => {
      globalThis.gc();
      expect((await handle(request())).status).toBe(200);
    });
  });

  test('adds the headers to a response whose own cannot change', async () => {
    const { status, headers } = await wrap({ ...HOURLY, key: 'global' }, () => Response.redirect('http://test/next'))(
      request(),
    );
    expect([status, headers.get('location'), headers.get('x-ratelimit-limit')]).toEqual([302, 'http://test/next', '1']);
  });

  test('sends the standard refusal if refuse returns nothing', async () => {
    const response = await wrap({ limit: 0, per: '1h', key: 'global', refuse: () => {} }, served)(request());
    expect([response.status, (await response.json()).error]).toEqual([429, 'rate_limit_exceeded']);
  });
});

describe('fetch alone', () => {
  test('passes on `this` and further arguments, and leaves the body unread', async () => {
    const server = {
      name: 'server',
      fetch: rateLimit({ ...HOURLY, key: 'global' }, async function (request, { params }) {
        return Response.json([this.name, params, await request.text()]);
      }),
    };
    const response = await server.fetch(request({ method: 'POST', body: 'sent' }), { params: 7 });
    expect(await response.json()).toEqual(['server', 7, 'sent']);
  });

  test('keeps the charge of a handler that throws, whose status is for the runtime to say', async () => {
    const handle = inFetch({ ...HOURLY, key: 'global', chargeOn: 401 }, () => Promise.reject(new Error('who?')));
    expect([(await handle(request())).status, (await handle(request())).status]).toEqual([500, 429]);
  });

  test('does not pile up headers on a response that is sent again', async () => {
    const empty = new Response(null, { status: 204 });
    const handle = rateLimit({ limit: 9, per: '1h', key: 'global' }, () => empty);
    for (let i = 0; i < 3; i++) await handle(request({ headers: { Origin: 'https://app.example' } }));
    expect(empty.headers.get('access-control-expose-headers').split(', ')).toHaveLength(3);
  });

  test('wants a handler', () => {
    expect(() => rateLimit(HOURLY)).toThrow('handler is missing');
  });

  test('clientAddress reads what the runtime gives', () => {
    const connection = { remoteAddr: { hostname: '2001:db8::1' } };
    expect([clientAddress(request(), { connection }), clientAddress(request())]).toEqual(['2001:db8::/56', undefined]);
  });
});

// Last, since Hono's server puts its own Response in place of the standard one.
describe.each([
  ['with the standard objects alone', standardServer],
  ['on Node', nodeServer],
])('Hono %s', (_where, { listen }) => {
  const serve = async (app) => clientOf(await listen(app.fetch));

  test("gives functions the context, and keeps other middleware's headers", async () => {
    const app = new Hono().use(cors({ exposeHeaders: ['ETag'] })).use((context, next) => {
      context.set('user', context.req.query('user'));
      context.header('X-Request-Id', '7');
      return next();
    });
    const limit = honoRateLimit({ ...HOURLY, key: (context) => context.get('user') });
    const site = await serve(app.get('/', limit, (context) => context.text('served')));
    const fromPage = withHeaders({ Origin: 'https://app.example' }, { path: '/?user=ann' });
    for (const status of [200, 429]) {
      const exposed = expect.stringMatching(/^ETag, (Retry-After, )?X-RateLimit-Limit, [\w-]+, [\w-]+$/);
      expect(await site.call(fromPage)).toMatchObject({
        status,
        headers: { 'x-request-id': '7', 'x-ratelimit-limit': '1', 'access-control-expose-headers': exposed },
      });
    }
    expect(await site.call({ path: '/?user=ann' })).toMatchObject({ status: 429, headers: { 'x-request-id': '7' } });
    expect(await site.statuses('/?user=bob')).toEqual([200]);
  });

  test('counts a thrown status for chargeOn, and a request for no route', async () => {
    const app = new Hono().use(honoRateLimit({ limit: 2, per: '1h', chargeOn: '4xx' }));
    const site = await serve(app.get('/', served).get('/login', () => Promise.reject(new HTTPException(401))));
    expect(await site.statuses('/', '/login', '/', '/nowhere', '/')).toEqual([200, 401, 200, 404, 429]);
  });

  test('leaves a RejectedError to an onError that knows it', async () => {
    const app = new Hono().onError((_error, context) => context.text('later', 429)).use(honoRateLimit(HOURLY));
    const site = await serve(app.get('/', () => Promise.reject(new RejectedError('overloaded', 1))));
    expect(await site.call()).toMatchObject({ status: 429, text: 'later' });
  });
});
