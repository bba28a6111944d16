import { expect, test } from 'vitest';
import { eventually, head, rawClient } from '../../support/http.js';
import { apiKey, hang, rule, startSite, watchedGate, withHeaders } from '../site.js';

const ONE_AT_A_TIME = { concurrency: 1, queue: 0 };
const statusOf = async ({ answer }) => (await answer).statusCode;

export function gates(front) {
  const behind = (gate, policy = {}) => startSite(front, { gate, rules: [], ...policy });

  test('sheds with 503 and Retry-After, which a listed origin can read', async () => {
    const site = await behind(ONE_AT_A_TIME, { cors: { origins: '*' }, rules: [rule({ limit: 9 })] });
    const held = await hang(site);
    const { status, headers, text } = await site.call(withHeaders({ Origin: 'https://app.example' }));
    expect([status, JSON.parse(text).error]).toEqual([503, 'overloaded']);
    expect(headers['retry-after']).toMatch(/^[1-9]\d*$/);
    expect(headers).toMatchObject({
      'access-control-allow-origin': '*',
      'access-control-expose-headers': 'Retry-After',
    });
    expect(headers).not.toHaveProperty('x-ratelimit-remaining');
    await held.end();
    expect(await site.statuses({}, {})).toEqual([200, 200]);
  });

  test('gives back the charges and slots of a request that it sheds', async () => {
    const rules = [rule({ limit: 2 }), { name: 'slots', algorithm: 'concurrent', limit: 2 }];
    const site = await behind(ONE_AT_A_TIME, { rules });
    const held = await hang(site);
    expect(await site.statuses({}, {}, {})).toEqual([503, 503, 503]);
    await held.end();
    expect(await site.statuses({}, {})).toEqual([200, 429]);
  });

  test('refuses a caller over its limit without troubling the gate', async () => {
    const { gate, asked } = watchedGate();
    const site = await behind(gate, { rules: [rule()] });
    expect([await site.statuses({}, {}), asked.length]).toEqual([[200, 429], 1]);
  });

  test('neither serves nor charges a client that leaves the queue', async () => {
    const site = await behind({ concurrency: 1 }, { rules: [rule({ limit: 2 })] });
    const held = await hang(site);
    await (await site.begin({ path: '/left' })).leave();
    const next = await site.begin({ path: '/next' });
    await held.end();
    expect([await statusOf(next), site.served, site.warnings]).toEqual([200, ['/', '/next'], []]);
  });

  test('sheds a request that has waited too long', async () => {
    const site = await behind({ concurrency: 1, maxWait: '1s' });
    await hang(site);
    const late = await site.begin();
    await site.clock.advance('1s');
    expect(await statusOf(late)).toBe(503);
  });

  test('serves by the priority that the policy gives', async () => {
    const site = await behind(
      { concurrency: 1 },
      {
        rules: [
          { name: 'reports', match: { path: '/report' }, priority: 'sheddable' },
          rule({ limit: 9, match: { path: '/pay' }, priority: 'critical' }),
        ],
      },
    );
    const held = await hang(site);
    const waiting = [];
    for (const path of ['/report', '/other', '/pay']) waiting.push(await site.begin({ path }));
    await held.end();
    await Promise.all(waiting.map(statusOf));
    expect(site.served).toEqual(['/', '/pay', '/other', '/report']);
  });

  test.each([
    ['a stranger who claims both', withHeaders({ Priority: 'u=0', 'X-Priority': 'critical', 'X-Caller': 'acme' }), {}],
    ['a made-up key', apiKey('acme'), {}],
    ['a known caller', apiKey('secret'), { priority: 'critical', caller: 'acme' }],
    [
      'the first rule over the rest',
      { ...apiKey('secret'), path: '/batch' },
      { priority: 'sheddable', caller: 'acme' },
    ],
    ['a stranger, by address', { path: '/batch' }, { priority: 'sheddable', caller: 'ip:127.0.0.1' }],
    ['a favoured path', { path: '/health/live' }, { priority: 'critical' }],
    ['a path that only looks favoured', { path: '/health/../export' }, {}],
    ['a dry run', { path: '/trial' }, {}],
  ])('knows the standing of %s', async (_who, request, standing) => {
    const { gate, asked } = watchedGate();
    const site = await behind(gate, {
      callers: { acme: { apiKeys: 'secret', priority: 'critical' } },
      rules: [
        { name: 'batch', match: { path: '/batch' }, priority: 'sheddable', caller: 'ip' },
        { name: 'health', match: { path: ['/health/**', '/batch'] }, priority: 'critical' },
        rule({ match: { path: '/trial' }, dryRun: true, priority: 'critical' }),
      ],
    });
    await site.call(request);
    expect(asked).toEqual([standing]);
  });

  test.each([
    [200, 'success'],
    [404, 'success'],
    [429, 'ignore'],
    [500, 'ignore'],
    [503, 'overload'],
    [504, 'overload'],
  ])('takes a %i for %s, once', async (status, outcome) => {
    const { gate, outcomes } = watchedGate();
    const site = await behind(gate);
    const request = await site.begin(withHeaders({ 'X-Status': status }));
    await request.answer;
    await request.leave();
    expect([outcomes, gate.stats().inFlight]).toEqual([[outcome], 0]);
  });

  test.each([
    [5, 20],
    [1000, 18],
  ])(
    'has a client that leaves after %i ms, where calls take 100, take a limit of 20 to %i',
    async (ms, concurrency) => {
      const { gate, outcomes, clock } = watchedGate({ concurrency: { algorithm: 'aimd', initial: 20, min: 1 } });
      const site = await startSite(front, { gate, rules: [] }, clock);
      for (let i = 0; i < 40; i++) {
        const permit = await gate.acquire();
        await clock.advance(100);
        permit.release('success');
      }
      const held = await hang(site);
      await clock.advance(ms);
      await held.leave();
      site.hanging[0].end();
      expect([outcomes, gate.stats()]).toMatchObject([['abandoned'], { concurrency, inFlight: 0 }]);
    },
  );

  test.each([
    ['an adaptive gate at its head', {}, ['success']],
    ['a fixed gate at its end', { concurrency: 5 }, []],
  ])('lets a long response out of %s', async (_when, options, atHead) => {
    const { gate, outcomes, clock } = watchedGate(options);
    const site = await startSite(front, { gate, rules: [] }, clock);
    const stream = await hang(site);
    site.hanging[0].write('data: first\n\n');
    await stream.answer;
    await clock.advance('1h');
    expect(outcomes).toEqual(atHead);
    await stream.leave();
    expect(outcomes).toEqual(['success']);
  });

  test('frees the permits of pipelined requests when their connection closes', async () => {
    const { gate } = watchedGate({ concurrency: 2 });
    const site = await behind(gate);
    const client = rawClient(site.url, head('GET /', 'X-Hang: 1').repeat(4));
    await eventually(() => expect(site.hanging).toHaveLength(2));
    client.socket.destroy();
    await eventually(() => expect(gate.stats()).toMatchObject({ inFlight: 0, queued: 0 }));
    expect(site.served).toHaveLength(2);
  });
}
