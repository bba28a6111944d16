import Koa from 'koa';
import { expect, test } from 'vitest';
import { rateLimit } from '../../../src/adapters/koa.js';
import { clientOf, withHeaders } from '../site.js';
import { listen } from './koa-front.js';

const HOURLY = { limit: 1, per: '1h' };
const serve = async (...middleware) =>
  clientOf(await listen(middleware.reduce((app, each) => app.use(each), new Koa())));
const before = (act) => (context, next) => {
  act(context);
  return next();
};

test('functions get the context, and rules the path as it was sent', async () => {
  const site = await serve(
    before((context) => Object.assign(context, { state: { user: context.query.user }, path: '/inner' })),
    rateLimit({ ...HOURLY, match: { path: '/api' }, key: ({ state }) => state.user }),
  );
  expect(await site.statuses('/api?user=ann', '/api?user=ann', '/api?user=bob')).toEqual([404, 429, 404]);
});

test('a thrown status keeps the headers, and counts for chargeOn', async () => {
  const roomy = rateLimit({ limit: 9, per: '1h' });
  const site = await serve(roomy, rateLimit({ ...HOURLY, chargeOn: 401 }), (context) =>
    context.throw(Number(context.query.status), { headers: { 'X-Own': 'kept' } }),
  );
  expect(await site.call({ path: '/?status=403' })).toMatchObject({
    status: 403,
    headers: { 'x-ratelimit-limit': '1', 'x-own': 'kept' },
  });
  expect(await site.statuses('/?status=401', '/?status=403')).toEqual([401, 429]);
});

test('earlier middleware sees a refusal as an ordinary response, and keeps its CORS headers', async () => {
  const site = await serve(
    async (context, next) => {
      context.set('Access-Control-Expose-Headers', 'ETag');
      await next();
      context.set('X-Seen', `${context.status} ${context.state.rateLimit.allowed}`);
    },
    rateLimit({ limit: 0, per: '1h' }),
  );
  const { headers } = await site.call(withHeaders({ Origin: 'https://app.example' }));
  expect(headers['x-seen']).toBe('429 false');
  expect(headers['access-control-expose-headers']).toMatch(/^ETag, X-RateLimit-Limit/);
});

test.each([
  ['leaves the body', () => {}, 'application/json', /^\{"error"/],
  ['sets text', (context) => Object.assign(context, { body: 'Slow down' }), 'text/plain; charset=utf-8', /^Slow down$/],
  ['sets an object', (context) => Object.assign(context, { body: { a: 1 } }), /^application\/json/, /^\{"a":1\}$/],
])('a refuse function that %s gives the right type', async (_what, refuse, type, body) => {
  const { status, headers, text } = await (await serve(rateLimit({ limit: 0, per: '1h', refuse }))).call();
  expect(status).toBe(429);
  expect(headers['content-type']).toMatch(type);
  expect(text).toMatch(body);
});
