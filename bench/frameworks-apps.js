// One hello-world route in each framework. Each gives its contenders, which make a node:http server from
// `{ limit, store, redis, name }`, or from nothing for an app with no limiter.
//
// Every limiter has its defaults: by address, with its own headers and refusal. `headers` only sets the three
// X-RateLimit headers, in the framework's way, which is the least that any of them can cost.
import { createServer } from 'node:http';
import { createRequire } from 'node:module';

const HELLO = { hello: 'world' };
const HOUR = 3_600_000;
const FIGURES = [
  ['x-ratelimit-limit', '1000000'],
  ['x-ratelimit-remaining', '999999'],
  ['x-ratelimit-reset', '1800000000'],
];

export const FRAMEWORKS = {
  Fastify: fastify,
  Koa: koa,
  Hono: hono,
  'Nest on Express': () => nest('express', 'ExpressAdapter'),
  'Nest on Fastify': () => nest('fastify', 'FastifyAdapter'),
};

const ours = async (entry) => (await import(`../dist/adapters/${entry}.js`)).rateLimit;
const rule = ({ limit, store, name }) => ({ name, limit, per: HOUR, store });

async function fastify() {
  const { default: Fastify } = await import('fastify');
  const serve = (prepare) => async (terms) => {
    const app = Fastify();
    if (terms) await prepare(app, terms);
    await app.get('/', async () => HELLO).ready();
    return app.server;
  };
  return {
    headgate: serve(async (app, terms) => app.register(await ours('fastify'), rule(terms))),
    '@fastify/rate-limit': serve((app, { limit, redis, name }) =>
      app.register(import('@fastify/rate-limit'), { max: limit, timeWindow: HOUR, redis, nameSpace: name }),
    ),
    headers: serve((app) =>
      app.addHook('onRequest', (_request, reply, done) => {
        for (const [name, value] of FIGURES) reply.header(name, value);
        done();
      }),
    ),
  };
}

async function koa() {
  const [{ default: Koa }, { default: peer }] = await Promise.all([import('koa'), import('koa-ratelimit')]);
  const serve = (make) => async (terms) => {
    const app = new Koa();
    if (terms) app.use(await make(terms));
    app.use((context) => {
      context.body = HELLO;
    });
    return createServer(app.callback());
  };
  return {
    headgate: serve(async (terms) => (await ours('koa'))(rule(terms))),
    'koa-ratelimit': serve(({ limit, redis, name }) =>
      peer({ driver: redis ? 'redis' : 'memory', db: redis ?? new Map(), max: limit, duration: HOUR, namespace: name }),
    ),
    headers: serve(() => (context, next) => {
      for (const [name, value] of FIGURES) context.res.setHeader(name, value);
      return next();
    }),
  };
}

async function hono() {
  const [{ Hono }, { createAdaptorServer }, { getConnInfo }, { rateLimiter, RedisStore }] = await Promise.all(
    ['hono', '@hono/node-server', '@hono/node-server/conninfo', 'hono-rate-limiter'].map((name) => import(name)),
  );
  const serve = (make) => async (terms) => {
    const app = new Hono();
    if (terms) app.use(await make(terms));
    return createAdaptorServer(app.get('/', (context) => context.json(HELLO)));
  };
  const clientOf = (redis) => ({
    scriptLoad: (script) => redis.script('LOAD', script),
    evalsha: (sha, keys, args) => redis.evalsha(sha, keys.length, ...keys, ...args),
  });
  return {
    headgate: serve(async (terms) => (await ours('hono'))(rule(terms))),
    'hono-rate-limiter': serve(({ limit, redis, name }) =>
      rateLimiter({
        limit,
        windowMs: HOUR,
        keyGenerator: (context) => getConnInfo(context).remote.address,
        store: redis && new RedisStore({ client: clientOf(redis), prefix: name }),
      }),
    ),
    headers: serve(() => (context, next) => {
      for (const [name, value] of FIGURES) context.header(name, value);
      return next();
    }),
  };
}

async function nest(platform, adapterName) {
  // Nest knows its own exceptions by their class, so each limiter runs on the copy of Nest that it imports.
  const serve = (from, make) => async (terms) => {
    const [common, core, adapters] = await Promise.all(
      ['common', 'core', `platform-${platform}`].map((name) => import(createRequire(from).resolve(`@nestjs/${name}`))),
    );
    class Hello {
      hello() {
        return HELLO;
      }
    }
    common.Get()(Hello.prototype, 'hello', Object.getOwnPropertyDescriptor(Hello.prototype, 'hello'));
    common.Controller()(Hello);
    class Root {}
    common.Module({ controllers: [Hello], ...(terms && (await make(terms, core))) })(Root);
    const adapter = new adapters[adapterName]();
    const app = await (await core.NestFactory.create(Root, adapter, { logger: false })).init();
    await adapter.getInstance().ready?.();
    return app.getHttpServer();
  };
  const headersGuard = {
    canActivate(context) {
      for (const [name, value] of FIGURES) context.getArgByIndex(1).header(name, value);
      return true;
    },
  };
  return {
    headgate: serve(new URL('..', import.meta.url), async (terms) => ({
      imports: [(await ours('nest/index'))(rule(terms))],
    })),
    '@nestjs/throttler': serve(import.meta.url, async ({ limit, redis, name }, { APP_GUARD }) => {
      const { ThrottlerModule, ThrottlerGuard } = await import('@nestjs/throttler');
      const { ThrottlerStorageRedisService } = await import('@nest-lab/throttler-storage-redis');
      // Its keys are made of the controller's name, which is the same in every app here.
      const storage = redis && new ThrottlerStorageRedisService(redis.duplicate({ keyPrefix: name }));
      return {
        imports: [ThrottlerModule.forRoot({ throttlers: [{ limit, ttl: HOUR }], storage })],
        providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
      };
    }),
    headers: serve(import.meta.url, (_terms, { APP_GUARD }) => ({
      providers: [{ provide: APP_GUARD, useValue: headersGuard }],
    })),
  };
}
