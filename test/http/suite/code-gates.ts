import { expect, test } from 'vitest';
import { createGate, RejectedError } from '../../../src/index.js';
import { clientOf, watchedGate } from '../site.js';

export function codeGates(front) {
  const urlOf = (request) => front.read(request).url;
  const start = async (options, service = (_, response) => response.end()) =>
    clientOf(await front.mount([front.rateLimit(options)], service));

  test('gates, with no limit, only what match and skip leave in', async () => {
    const { gate, asked } = watchedGate();
    const site = await start({ gate, match: { path: '/api/**' }, skip: (request) => urlOf(request) === '/api/health' });
    expect([await site.statuses('/api/a', '/page', '/api/health'), asked.length]).toEqual([[200, 200, 200], 1]);
  });

  test('gates those who are exempt from the limit', async () => {
    const { gate, asked } = watchedGate();
    const site = await start({ gate, limit: 0, per: '1s', exempt: 'loopback' });
    expect([await site.statuses({}), asked.length]).toEqual([[200], 1]);
  });

  test('asks functions beside a policy before its rules', async () => {
    const { gate, asked } = watchedGate();
    const policy = { rules: [{ name: 'all', priority: 'sheddable' }] };
    const priority = async (request) => (urlOf(request) === '/pay' ? 'critical' : undefined);
    await (await start({ policy, gate, priority, caller: () => 7 })).statuses('/pay', '/other');
    expect(asked).toEqual([
      { priority: 'critical', caller: '7' },
      { priority: 'sheddable', caller: '7' },
    ]);
  });

  test("gives a function's mistake to the framework, and charges nothing", async () => {
    const site = await start({ gate: {}, limit: 1, per: '1h', priority: (request) => urlOf(request).slice(1) });
    expect((await site.call({ path: '/critcal' })).text).toContain('did you mean critical?');
    expect(await site.statuses('/normal', '/normal')).toEqual([200, 429]);
  });

  test('shares a gate with other work', async () => {
    const gate = createGate({ concurrency: 1, queue: 0 });
    const site = await start({ gate });
    expect([await gate.run(() => site.statuses({})), await site.statuses({})]).toEqual([[503], [200]]);
  });

  test('answers a RejectedError from the handler with 503 and its hint, which is overload to the gate', async () => {
    const { gate, outcomes } = watchedGate();
    const site = await start({ gate }, () => Promise.reject(new RejectedError('rate-limited', 2500)));
    const { status, headers } = await site.call();
    expect([status, headers['retry-after'], outcomes]).toEqual([503, '3', ['overload']]);
  });

  test('frees the slot and the permit of a handler that throws, once', async () => {
    const { gate, outcomes } = watchedGate({ concurrency: 1, queue: 0 });
    const site = await start({ gate, algorithm: 'concurrent', limit: 1 }, () => Promise.reject(new Error('broken')));
    expect([await site.statuses({}, {}), outcomes]).toEqual([
      [500, 500],
      ['ignore', 'ignore'],
    ]);
  });
}
