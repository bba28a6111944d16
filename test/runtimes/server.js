// A service for Bun and Deno to run, on the built package. It prints its port.
import { createChannel, createGate, createLimiter } from 'headgate';
import { rateLimit } from 'headgate/fetch';
import { rateLimit as honoRateLimit } from 'headgate/hono';
import { redisStore } from 'headgate/redis';
import { Hono } from 'hono';

const { Bun, Deno } = globalThis;
const ONCE = { limit: 1, per: '1h' };
const SLOT = { algorithm: 'concurrent', limit: 1 };

const served = () => new Response('served');
const beginning = () => new ReadableStream({ start: (stream) => stream.enqueue(new TextEncoder().encode('begun')) });

/** Streams or hangs for ever if asked to. */
function obedient(request) {
  const { search } = new URL(request.url);
  if (search === '?hang') return new Promise(() => {});
  if (search === '?blob') return new Response(new Blob(['picture'], { type: 'image/png' }));
  return search === '?stream' ? new Response(beginning()) : served();
}

async function core() {
  const limiter = createLimiter({ limit: 2, per: '1h' });
  const taken = [await limiter.take('a'), limiter.takeSync('a'), await limiter.take('a')];
  const paced = createLimiter({ limit: 1, per: '10ms' }).wrap((value) => value, { key: 'a' });
  const channel = createChannel({ capacity: 1 });
  const sent = Promise.all([1, 2].map(async (value) => channel.send(await paced(value)))).then(() => channel.close());
  const received = [];
  for await (const value of channel) received.push(await createGate().run(() => value));
  await sent;
  return Response.json({ allowed: taken.map(({ allowed }) => allowed), received });
}

function upgrade(request, server) {
  if (Bun) return server.upgrade(request) ? undefined : served();
  const { socket, response } = Deno.upgradeWebSocket(request);
  socket.onopen = () => socket.send('open');
  return response;
}

const routes = {
  core,
  once: rateLimit(ONCE, (request) => Response.json(request.rateLimit)),
  slot: rateLimit(SLOT, obedient),
  gate: rateLimit({ gate: { concurrency: 1, queue: 0 } }, obedient),
  redirect: rateLimit(ONCE, () => Response.redirect('http://test/next')),
  socket: rateLimit({ limits: { slot: SLOT, rate: { limit: 2, per: '1h' } } }, upgrade),
  hono: new Hono().use(honoRateLimit(ONCE)).get('/hono', (context) => context.text('served')).fetch,
  'hono-slot': new Hono().use(honoRateLimit(SLOT)).get('/hono-slot', (context) => obedient(context.req.raw)).fetch,
  plain: served,
};
const [url] = Deno?.args ?? Bun.argv.slice(2);
if (url) {
  const shared = {
    ...ONCE,
    name: Bun ? 'bun' : 'deno',
    key: 'header:user',
    store: redisStore({ url, timeout: '30s' }),
  };
  routes.redis = rateLimit({ ...shared, onStoreFailure: 'deny' }, served);
}

const fetch = (request, ...rest) => routes[new URL(request.url).pathname.slice(1)](request, ...rest);
const address = { hostname: '127.0.0.1', port: 0 };
if (Deno) Deno.serve({ ...address, onListen: ({ port }) => console.log(`${port}`) }, fetch);
else console.log(`${Bun.serve({ ...address, fetch, websocket: { open: (socket) => socket.send('open') } }).port}`);
