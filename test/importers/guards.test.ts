// A request that the original kept out must not get in through a neighbouring route.
import { describe, expect, test } from 'vitest';
import { gatewayFor, imported, SOMEWHERE } from './support.js';

describe('Kong', () => {
  const file = (open, plugin) => ({
    _format_version: '3.0',
    services: [
      {
        url: 'http://shop',
        routes: [
          { name: 'profiles', paths: [open], strip_path: false },
          { name: 'rest', paths: ['/'], strip_path: false, plugins: plugin && [{ name: plugin }] },
        ],
      },
    ],
  });

  test.each([
    ['/users/', 'jwt', 403],
    ['/users/', 'key-auth', 401],
    ['~/users/.*', 'jwt', 403],
  ])('an open %s does not take /users from a route with %s', async (open, plugin, status) => {
    const { ask } = await gatewayFor('kong', file(open, plugin));
    const paths = ['/users', '/USERS/ann', '/users/', '/users/ann'];
    expect(await Promise.all(paths.map((path) => ask(path)))).toEqual([status, status, '/users/', '/users/ann']);
  });

  test('a key is kept from the upstream on just the routes that hide their credentials', async () => {
    const routes = [true, false].map((hides) => ({
      paths: [`/${hides}`],
      plugins: [{ name: 'key-auth', config: { hide_credentials: hides } }],
    }));
    const consumers = [{ username: 'ann', keyauth_credentials: [{ key: 'k' }] }];
    const { ask, notes } = await gatewayFor('kong', { services: [{ url: 'http://shop', routes }], consumers });
    expect([await ask('/true?apikey=k&a=1'), await ask('/false?apikey=k')]).toEqual(['/?a=1', '/?apikey=k']);
    expect(notes).not.toContain('hide_credentials');
  });

  test('a guarded /users/ is not given up to an open route', async () => {
    const routes = [
      { paths: ['/users/'], methods: ['GET', 'POST'], plugins: [{ name: 'key-auth' }] },
      { paths: ['/users'], methods: ['POST'], plugins: [{ name: 'jwt' }] },
      { paths: ['/'] },
    ];
    const { ask } = await gatewayFor('kong', { services: [{ url: 'http://shop', routes }] });
    expect(await ask('/users/')).toBe(401);
  });

  test('a regular expression may take a path with or without its final slash', async () => {
    expect(await (await gatewayFor('kong', file('~/users(/|$)', 'jwt'))).ask('/users')).toBe('/users');
  });
});

describe('Spring', () => {
  test('a final slash is optional just where it was', async () => {
    const routes = ['/a', '/b,false', '/c/'].map((path) => ({ uri: 'http://shop', predicates: [`Path=${path}`] }));
    const { ask } = await gatewayFor('spring', routes);
    const answers = await Promise.all(['/a', '/a/', '/A', '/b', '/b/', '/c/', '/c'].map((path) => ask(path)));
    expect(answers).toEqual(['/a', '/a/', 404, '/b', 404, '/c/', 404]);
  });

  test.each([
    [{ uri: 'no://op', filters: ['SetStatus=403'] }],
    [{ uri: 'http://shop', filters: ['SetStatus=NOT_FOUND'] }],
    [{ uri: 'forward:/denied' }],
  ])('a route that blocks a path by %j is closed, whatever --upstream says', async (fields) => {
    const routes = [
      { id: 'internal', predicates: ['Path=/api/internal/**'], ...fields },
      { id: 'api', uri: 'lb://api', predicates: ['Path=/api/**'], filters: ['SetStatus=202'] },
    ];
    const { ask } = await gatewayFor('spring', { 'spring.cloud.gateway.routes': routes }, { upstream: SOMEWHERE });
    expect([await ask('/api/internal/keys'), await ask('/api/a')]).toEqual([403, '/api/a']);
  });

  test.each(['requiresAuth', 'roles', 'public'])('metadata.%s on one route shows that code guards some', (name) => {
    const route = (id, metadata) => ({ id, uri: 'http://shop', predicates: [`Path=/${id}`], metadata });
    const { routes } = imported('spring', [route('a', { [name]: true }), route('b')]);
    expect([routes.a.access, routes.b.access]).toEqual(['closed', 'closed']);
  });
});

describe('AWS', () => {
  test('a path that a mock answered does not fall to a greedy one', async () => {
    const by = (type) => ({ 'x-amazon-apigateway-integration': { type, uri: 'http://shop/{proxy}' } });
    const paths = {
      '/api/admin': { get: by('mock'), options: by('mock') },
      '/health': { get: by('mock') },
      '/api/{proxy+}': { 'x-amazon-apigateway-any-method': by('http_proxy') },
    };
    const { ask } = await gatewayFor('aws', {
      Api: { Type: 'AWS::ApiGateway::RestApi', Properties: { Body: { paths } } },
    });
    const lines = ['/api/admin', 'OPTIONS /api/admin', '/health', '/api/a'];
    expect(await Promise.all(lines.map((line) => ask(line)))).toEqual([403, '/admin', 404, '/a']);
  });
});
