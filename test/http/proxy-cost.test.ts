// An upstream's word on what a request really cost.
import { describe, expect, test } from 'vitest';
import { eventually, httpServer, open } from '../support/http.js';
import { startProxy } from './proxy-support.js';
import { rule, withHeaders } from './site.js';

const tokens = { limit: 10_000, per: '1h', cost: 3000 };

/** The upstream reports the cost and the status that the request names. */
async function start(costHeader, rules) {
  const upstream = await httpServer(({ url, headers }, response) => {
    const cost = headers['x-say'] === undefined ? {} : { 'X-Cost': headers['x-say'] };
    response.writeHead(Number(headers['x-status'] ?? 200), url === '/trailer' ? {} : cost).write('body');
    response.addTrailers(url === '/trailer' ? cost : {});
    if (url !== '/hang') response.end();
  });
  const proxy = await startProxy({ upstream, costHeader }, { rules });
  /** What is left once this request has made its own reservation. */
  const remaining = async (options) => Number((await proxy.call(options)).headers['x-ratelimit-remaining']);
  return { ...proxy, remaining };
}

const saying = (cost, options, more) => withHeaders({ 'X-Say': cost, ...more }, options);

describe('the cost header', () => {
  test.each([
    ['less', saying('500'), 6500],
    ['more', saying('4000.5'), 2999],
    ['a figure with an exponent', saying('1.5e+03'), 5500],
    ['nothing at all', saying('0'), 7000],
    ['less, in a trailer', saying('500', { path: '/trailer' }), 6500],
    ['what was reserved, if it is missing', {}, 4000],
  ])('charges %s', async (_what, request, left) => {
    const proxy = await start('X-Cost', [rule(tokens)]);
    expect([await proxy.remaining(request), await proxy.remaining(), proxy.warnings]).toEqual([7000, left, []]);
  });

  test.each(['-5', 'many', '1e999', '', '1, 2'])('of %j is reported, and the reservation stands', async (cost) => {
    const proxy = await start('X-Cost', [rule(tokens)]);
    await proxy.call(saying(cost));
    expect([await proxy.remaining(), proxy.warnings[0].message]).toEqual([4000, expect.stringContaining('x-cost')]);
  });

  test('leaves a debt after an overrun', async () => {
    const proxy = await start('X-Cost', [rule(tokens)]);
    await proxy.call(saying('17000'));
    expect(await proxy.call()).toMatchObject({ status: 429, headers: { 'retry-after': '3600' } });
  });

  test('by limit name leaves the other limits alone', async () => {
    const limits = { tokens, requests: { limit: 4, per: '1h' } };
    const proxy = await start({ tokens: 'X-Cost' }, [{ name: 'llm', limits }]);
    expect(await proxy.statuses(...Array(5).fill(saying('100')))).toEqual([200, 200, 200, 200, 429]);
  });

  test('charges nothing for a status that chargeOn leaves out', async () => {
    const proxy = await start('X-Cost', [rule({ ...tokens, chargeOn: '2xx' })]);
    await proxy.statuses(saying('500', {}, { 'X-Status': 500 }), saying('200'));
    expect(await proxy.remaining()).toBe(6800);
  });

  test('frees no slot before the body ends, and counts though the client leaves', async () => {
    const limits = { tokens, open: { algorithm: 'concurrent', limit: 1 } };
    const proxy = await start('X-Cost', [{ name: 'llm', limits }]);
    const outgoing = open(proxy.url, saying('9000', { path: '/hang' })).end();
    await new Promise((resolve) => outgoing.on('response', resolve));
    expect((await proxy.call()).headers['x-ratelimit-limit']).toBe('1');
    outgoing.destroy();
    await eventually(async () => expect(await proxy.remaining()).toBe(1000));
  });
});
