import { describe, expect, test } from 'vitest';
import { gatewayFor, imported, SOMEWHERE } from './support.js';

const limiter = (args = {}) => ({
  name: 'RequestRateLimiter',
  args: {
    'redis-rate-limiter.replenishRate': 2,
    'redis-rate-limiter.burstCapacity': 3,
    'key-resolver': '#{@ipKeyResolver}',
    ...args,
  },
});
const route = (id, fields = {}) => ({ id, uri: 'http://shop', predicates: [`Path=/${id}/**`], ...fields });
const file = (routes, others = {}) => ({ 'spring.cloud.gateway.routes': routes, ...others });
const only = (fields, options) => imported('spring', file([route('a', fields)]), options);

describe('files', () => {
  test('quotes in .properties, which Spring would keep, are named', () => {
    const text =
      'spring.redis.host="cache"\nroutes[0].filters[0].name=RequestRateLimiter\nroutes[0].filters[0].args.replenishRate=1';
    expect(() => imported('spring', text)).toThrow(/:1:1: spring.redis.host is .*the quotes are part of the value/);
  });

  test('.properties gives what YAML does', () => {
    const properties = String.raw`# The gateway
spring.cloud.gateway.routes[0].id=a
spring.cloud.gateway.routes[0].uri : http\://shop
spring.cloud.gateway.routes[0].predicates[0]=Path=\
    /\u0061/**
spring.cloud.gateway.routes[0].filters[0].name RequestRateLimiter
spring.cloud.gateway.routes[0].filters[0].args.keyResolver=#{@ipKeyResolver}
spring.cloud.gateway.routes[0].filters[0].args.redis-rate-limiter.replenish-rate=2
spring.cloud.gateway.routes[0].filters[0].args[redisRateLimiter].burst_capacity=3`;
    expect(imported('spring', properties.replaceAll('\n', '\r\n')).yaml).toBe(only({ filters: [limiter()] }).yaml);
  });

  test('the active profile adds to mappings and replaces lists', () => {
    const text = `spring.profiles.active: \${PROFILE:dev}
spring.cloud.gateway.routes: [{ id: a, uri: "\${to}" }, { id: b, uri: "\${to}" }]
to: http://base
---
spring.config.activate.on-profile: dev
to: http://dev
---
spring.profiles: "prod & !eu"
spring.cloud.gateway.routes: [{ id: c, uri: "\${to}" }]`;
    const under = (profiles) => {
      const { routes, notes } = imported('spring', text, { env: { SPRING_PROFILES_ACTIVE: profiles } });
      return [
        Object.values(routes).map(({ name, upstream }) => `${name} ${upstream[0].url}`),
        notes.match(/(?<=the profile )[^.]+/g),
      ];
    };
    expect(under()).toEqual([['a http://dev', 'b http://dev'], ['prod & !eu']]);
    expect(under('prod')).toEqual([['c http://base'], ['dev']]);
    expect(under('prod,eu')[0]).toEqual(['a http://base', 'b http://base']);
  });

  test('placeholders for Redis and upstreams stay variables', () => {
    const redis = { host: '${REDIS_HOST:cache}', password: '${REDIS_PASSWORD}', 'ssl.enabled': true };
    const source = file(
      [
        route('a', {
          uri: '${SHOP:http://shop}',
          filters: [limiter({ 'redis-rate-limiter.burstCapacity': '${BURST:9}' })],
        }),
      ],
      { 'spring.data.redis': redis },
    );
    const { policy, routes, yaml } = imported('spring', source, {
      env: { REDIS_PASSWORD: 'hunter2', SHOP: 'http://other' },
    });
    expect(policy).toMatchObject({
      store: { url: 'rediss://cache:6379', password: 'hunter2' },
      rules: [{ burst: 9, onStoreFailure: 'allow' }],
    });
    expect([routes.a.upstream[0].url, yaml.includes('hunter2')]).toEqual(['http://other', false]);
  });

  test('placeholders in a circle end', () => {
    expect(
      imported('spring', file([route('a', { uri: '${x}' })], { x: '${y}${y}', y: '${x}${x}' })).routes.a.access,
    ).toBe('closed');
  });
});

describe('routes', () => {
  test('order comes first, and only the route that wins counts', async () => {
    const routes = [
      route('a', { filters: [limiter()] }),
      route('b', { order: -1, predicates: [{ name: 'Path', args: { patterns: ['/a/{id}/free'] } }, 'Method=GET'] }),
    ];
    const { admitted } = await gatewayFor('spring', file(routes));
    expect([await admitted('/a/1/free', {}, 10), await admitted('POST /a/1/free')]).toEqual([10, 3]);
  });

  test.each([
    [['StripPrefix=2'], '/c'],
    [['StripPrefix=1', 'PrefixPath=/v1'], '/v1/b/c'],
    [['PrefixPath=/v1/x', 'StripPrefix=1'], '/x/a/b/c'],
    [['RewritePath=/a/(?<segment>.*), /$\\{segment}'], '/b/c'],
    [['RewritePath=/a(?<segment>/?.*), /api${segment}'], '/api/b/c'],
    [[{ name: 'RewritePath', args: { regexp: '^/a/(.*)', replacement: '/v2/$1' } }], '/v2/b/c'],
    [['RewritePath=/a/(?<x>.*)/c, /$\\{x}'], 403],
    [['RewritePath=/other/(?<x>.*), /v/$\\{x}'], 403],
  ])('%j turns /a/b/c into %s', async (filters, answer) => {
    expect(await (await gatewayFor('spring', file([route('a', { filters })]))).ask('/a/b/c')).toBe(answer);
  });

  test('SetPath, hosts, headers and weights', () => {
    const { routes } = only({
      predicates: ['Path=/red/{x}', 'Host=**.shop.test', 'Header=X-Env, beta|dev.*'],
      filters: ['SetPath=/v1/{x}'],
    });
    expect(routes.a).toMatchObject({
      stripPrefix: 1,
      addPrefix: '/v1',
      host: ['*.shop.test', 'shop.test'],
      header: { 'x-env': ['beta', 'dev*'] },
    });
    const share = (id, weight) => route(id, { uri: `http://${id}`, predicates: [`Weight=g, ${weight}`] });
    expect(imported('spring', file([share('a', 8), share('b', 2)])).routes.a.upstream).toEqual([
      { url: 'http://a', weight: 8 },
      { url: 'http://b', weight: 2 },
    ]);
  });

  test.each([
    [{ filters: ['AuthenticationFilter'] }],
    [{ filters: ['TokenRelay='] }],
    [{ predicates: ['RemoteAddr=10.0.0.0/8'] }],
    [{ predicates: ['Header=X-Secret, \\d+'] }],
    [{ predicates: ['Host=${SECRET}'] }],
    [{ predicates: ['Method=FETCH'] }],
    [{ filters: [limiter({ 'key-resolver': null })] }],
    [{ filters: [limiter({ 'key-resolver': '#{@principalNameKeyResolver}' })] }],
  ])('%j closes its route', (fields) => {
    const { routes, notes } = only(fields);
    expect([routes.a.access, notes.includes('Closed: ')]).toEqual(['closed', true]);
  });

  test.each(['spring.security.user.name', 'jwt.secret', 'app.auth.public-paths'])('%s closes every route', (name) => {
    expect(imported('spring', file([route('a')], { [name]: 'x' }), { key: 'ip' }).routes.a.access).toBe('closed');
  });
});

describe('limiters', () => {
  const ruleOf = (args, options) => only({ filters: [limiter(args)] }, options).policy.rules[0];

  test('--key says what a resolver gives, and a request without it is refused or skipped', () => {
    const user = { 'key-resolver': '#{@userKeyResolver}' };
    expect(ruleOf(user, { key: ['userKeyResolver=header:X-User,ip', 'global'] })).toMatchObject({
      key: ['header:x-user', 'ip'],
      onMissingKey: 'deny',
    });
    expect(ruleOf({ ...user, denyEmptyKey: false }, { key: 'query:user' }).onMissingKey).toBe('skip');
    expect(only({ filters: [limiter(user)] }).notes).toContain('Give --key userKeyResolver=KEY');
  });

  test.each([
    [{ 'redis-rate-limiter.burstCapacity': 0 }, [0, 0]],
    [{ 'redis-rate-limiter.burstCapacity': 1 }, [1, 1]],
    [
      {
        'redis-rate-limiter.replenishRate': 1,
        'redis-rate-limiter.burstCapacity': 120,
        'redis-rate-limiter.requestedTokens': 30,
      },
      [4, 2],
    ],
  ])('%j admits %j at once and a minute later', async (args, counts) => {
    const { admitted, clock } = await gatewayFor('spring', file([route('a', { filters: [limiter(args)] })]));
    const first = await admitted('/a');
    await clock.advance(60_000);
    expect([first, await admitted('/a')]).toEqual(counts);
  });

  test('Bucket4j, and a rate that only code has', () => {
    const filter = (args) => ({ name: 'RequestRateLimiter', args: { keyResolver: '#{@ip}', ...args } });
    const bucket = { 'bucket4j-rate-limiter': { capacity: 20, refillTokens: 10, refillPeriod: 'PT1M' } };
    expect(only({ filters: [filter(bucket)] }).policy.rules).toMatchObject([{ limit: 10, per: '1m', burst: 20 }]);
    expect(only({ filters: [filter({ rateLimiter: '#{@own}' })] }).notes).toContain('whose rate is set in code');
  });

  test('default filters with no routes are for every request', async () => {
    const { admitted } = await gatewayFor(
      'spring',
      { 'spring.cloud.gateway.default-filters': [limiter()] },
      { upstream: SOMEWHERE },
    );
    expect(await admitted('/any')).toBe(3);
  });
});
