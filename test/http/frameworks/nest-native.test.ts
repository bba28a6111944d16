import { Catch, Controller, ForbiddenException, Get, Module, UseFilters, UseGuards } from '@nestjs/common';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { describe, expect, test } from 'vitest';
import {
  RateLimit,
  RateLimitDecision,
  RateLimitException,
  RateLimitGuard,
  RateLimitModule,
  SkipRateLimit,
} from '../../../src/adapters/nest/index.js';
import { clientOf, withHeaders } from '../site.js';
import { decorate, onExpress, onFastify, startNest } from './nest-fronts.js';

const hourly = (limit, fields = {}) => ({ limit, per: '1h', ...fields });

/** A controller called Pets, with a route for each of `routes`, which lists its decorators. */
function controller(prefix, routes, decorators = []) {
  class Pets {}
  const names = Object.keys(routes);
  for (const name of names) Object.assign(Pets.prototype, { [name]: (decision) => ({ rule: decision?.rule }) });
  const each = (listOf) => Object.fromEntries(names.map((name) => [name, listOf(name)]));
  const methods = each((name) => [Get(name), ...routes[name]]);
  return decorate(
    Pets,
    [Controller(prefix), ...decorators],
    methods,
    each(() => [RateLimitDecision()]),
  );
}

describe.each([
  ['Express', onExpress],
  ['Fastify', onFastify],
])('on %s', (_platform, { Adapter }) => {
  async function start(module, ...controllers) {
    const feature = decorate(class {}, [Module({ controllers })]);
    const { app, url } = await startNest(new Adapter(), { imports: [module, feature] });
    return { app, ...clientOf(url) };
  }
  const under = (options, ...controllers) => start(RateLimitModule.forRoot(options), ...controllers);

  test("a handler's decorator comes before its controller's, and that before the module's", async () => {
    const site = await under(
      hourly(1),
      controller('plain', { a: [], b: [] }),
      controller('own', { a: [], b: [], c: [RateLimit(hourly(1))], d: [SkipRateLimit()] }, [RateLimit(hourly(2))]),
      controller('free', { a: [], b: [RateLimit(hourly(0))] }, [SkipRateLimit()]),
    );
    expect(await site.statuses('/plain/a', '/plain/b', '/free/a', '/free/b')).toEqual([200, 429, 200, 429]);
    expect(await site.statuses('/own/a', '/own/b', '/own/a', '/own/d')).toEqual([200, 200, 429, 200]);
    expect(await site.statuses('/own/c', '/own/c')).toEqual([200, 429]);
  });

  test('names rules after their handlers, keeps namesakes apart, and announces their decisions', async () => {
    const [first, second] = ['v1', 'v2'].map((prefix) => controller(prefix, { find: [RateLimit(hourly(1))] }));
    const [site, heard] = [await under(undefined, first, second), []];
    site.app.get(RateLimitGuard).on('decision', ({ rule }) => heard.push(rule));
    expect((await site.call({ path: '/v2/find' })).text).toBe('{"rule":"Pets.find#2"}');
    expect([await site.statuses('/v1/find'), heard]).toEqual([[200], ['Pets.find#2', 'Pets.find']]);
  });

  test('counts once where the guard is also placed by hand', async () => {
    const site = await under(hourly(2), controller('', { a: [UseGuards(RateLimitGuard)] }));
    expect(await site.statuses('/a', '/a', '/a')).toEqual([200, 200, 429]);
  });

  test("may come after the application's own guard", async () => {
    const signIn = {
      canActivate(context) {
        const request = context.switchToHttp().getRequest();
        request.user = request.headers.user;
        return true;
      },
    };
    const routes = { a: [UseGuards(signIn, RateLimitGuard)], b: [] };
    const site = await under(hourly(1, { globalGuard: false, key: ({ user }) => user }), controller('', routes));
    const as = (user) => withHeaders({ user }, { path: '/a' });
    expect(await site.statuses(as('ann'), as('ann'), as('bob'), '/b', '/b')).toEqual([200, 429, 200, 200, 200]);
  });

  test('takes its options from a provider', async () => {
    const config = decorate(class {}, [Module({ providers: [{ provide: 'limit', useValue: 1 }], exports: ['limit'] })]);
    const useFactory = async (limit) => hourly(limit);
    const module = RateLimitModule.forRootAsync({ imports: [config], inject: ['limit'], useFactory });
    expect(await (await start(module, controller('', { a: [] }))).statuses('/a', '/a')).toEqual([200, 429]);
  });

  test('refuses through exception filters, with the headers set', async () => {
    class Filter {
      catch(exception, host) {
        host.getArgByIndex(1).status(exception.getStatus()).send(`Filtered: ${exception.message}`);
      }
    }
    const refuse = () => Promise.reject(new ForbiddenException());
    const routes = {
      a: [UseFilters(decorate(Filter, [Catch(RateLimitException)]))],
      b: [RateLimit(hourly(0, { refuse }))],
    };
    const site = await under(hourly(0), controller('', routes));
    expect(await site.call({ path: '/a' })).toMatchObject({
      status: 429,
      headers: { 'x-ratelimit-limit': '0' },
      text: 'Filtered: Too many requests.',
    });
    expect([await site.statuses('/b'), Error.stackTraceLimit > 0]).toEqual([[403], true]);
  });

  test.each([
    [{ limit: 1 }, 'Pets.a: per is missing'],
    [undefined, 'Pets.a: rateLimit is null'],
  ])('does not start with @RateLimit(%o)', async (options, message) => {
    await expect(under({}, controller('', { a: [RateLimit(options)] }))).rejects.toThrow(message);
  });

  test('leaves other transports alone, unless a decorator has promised a limit there', async () => {
    const Pets = controller('', { a: [], b: [RateLimit(hourly(1))] });
    const guard = (await under(hourly(0))).app.get(RateLimitGuard);
    const contextOf = (name) =>
      Object.assign(new ExecutionContextHost([], Pets, Pets.prototype[name]), { getType: () => 'rpc' });
    expect(guard.canActivate(contextOf('a'))).toBe(true);
    expect(() => guard.canActivate(contextOf('b'))).toThrow('is for HTTP routes, and this is rpc');
  });
});
