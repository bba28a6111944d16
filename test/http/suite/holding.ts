import { expect, test } from 'vitest';
import { eventually } from '../../support/http.js';
import { rule, startSite, withHeaders } from '../site.js';

export function holding(front) {
  const under = (...rules) => startSite(front, { rules });
  const statusOf = async ({ answer }) => (await answer).statusCode;

  test.each([
    ['maxWait', rule({ per: '1s', maxWait: '2s' })],
    ["a leaky bucket's queue", rule({ algorithm: 'leaky-bucket', per: '1s', queue: 2 })],
  ])('holds requests in order within %s, and refuses the rest at once', async (_within, holder) => {
    const site = await under(holder);
    expect(await site.statuses('/0')).toEqual([200]);
    const held = [await site.begin({ path: '/1' }), await site.begin({ path: '/2' })];
    await site.clock.advance(0);
    expect(await site.statuses('/3')).toEqual([429]);
    await site.clock.advance(999);
    expect(site.served).toEqual(['/0']);
    await site.clock.advance(1);
    expect([await statusOf(held[0]), site.served]).toEqual([200, ['/0', '/1']]);
    await site.clock.advance('1s');
    expect([await statusOf(held[1]), site.served]).toEqual([200, ['/0', '/1', '/2']]);
  });

  test.each([
    ['maxWait', rule({ per: '1s', maxWait: '5s' })],
    ['a leaky bucket', rule({ algorithm: 'leaky-bucket', per: '1s', queue: 2 })],
  ])('neither serves nor charges a client that leaves while %s holds it', async (_what, holder) => {
    const site = await under(holder);
    await site.call({ path: '/first' });
    await (await site.begin({ path: '/left' })).leave();
    await site.clock.advance('1s');
    expect(await site.statuses('/next')).toEqual([200]);
    expect([site.served, site.warnings]).toEqual([['/first', '/next'], []]);
  });

  test('holds for the shortest maxWait among the rules', async () => {
    const site = await under(rule({ per: '10s', maxWait: '1m' }), rule({ name: 'hasty', limit: 9, maxWait: '1s' }));
    expect(await site.statuses({}, {})).toEqual([200, 429]);
  });

  test('refuses at once for a rule with no maxWait, and holds for the others', async () => {
    const site = await under(rule({ per: '1s', maxWait: '1m' }), rule({ name: 'strict', limit: 2 }));
    await site.call();
    const held = await site.begin();
    await site.clock.advance('1s');
    expect([await statusOf(held), ...(await site.statuses({}))]).toEqual([200, 429]);
  });

  test('holds a request until a slot is free, or its time is up', async () => {
    const site = await under({ name: 'slots', algorithm: 'concurrent', limit: 1, maxWait: '5s' });
    await site.begin(withHeaders({ 'X-Hang': 1 }));
    await eventually(() => expect(site.hanging).toHaveLength(1));
    const late = await site.begin();
    await site.clock.advance('5s');
    expect(await statusOf(late)).toBe(429);
    const lucky = await site.begin();
    site.hanging[0].end();
    expect(await statusOf(lucky)).toBe(200);
  });
}
