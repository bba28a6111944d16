import { expect, test } from 'vitest';
import { apiKey, from, startSite, times } from '../site.js';

const hourly = (limit, fields = {}) => ({ limit, per: '1h', ...fields });
const monthly = (limit, fields = {}) => ({ algorithm: 'quota', limit, per: 'month', ...fields });
const retryAfter = async (site, request) => Number((await site.call(request)).headers['retry-after']);
const HALF_A_DAY = 43_200;

export function plans(front) {
  test('gives each caller its tier, and the default to those who have none', async () => {
    const site = await startSite(front, {
      callers: { acme: { apiKeys: 'pro', tier: 'pro' }, hobby: { apiKeys: 'plain' } },
      rules: [
        {
          name: 'api',
          key: 'caller',
          defaultTier: 'free',
          tiers: { free: { rate: hourly(1) }, pro: { rate: hourly(3) } },
        },
      ],
    });
    expect(await site.statuses(...times(4, apiKey('pro')))).toEqual([200, 200, 200, 429]);
    expect(await site.statuses(...times(2, apiKey('plain')), ...times(2, apiKey('made-up')))).toEqual([
      200, 429, 200, 429,
    ]);
  });

  test("puts a caller's own limits in place of its tier's, and keeps the rest", async () => {
    const site = await startSite(front, {
      callers: { acme: { apiKeys: 'own', limits: { rate: hourly(100) } }, hobby: { apiKeys: 'plain' } },
      rules: [{ name: 'api', key: 'caller', limits: { rate: hourly(2, { cost: 2 }), monthly: monthly(3) } }],
    });
    expect(await site.statuses(...times(3, apiKey('own')), ...times(2, apiKey('plain')))).toEqual([
      200, 200, 200, 200, 429,
    ]);
    expect(JSON.parse((await site.call(apiKey('own'))).text).error).toBe('quota_exceeded');
  });

  test.each([
    ['the rule', { key: 'caller', limits: { monthly: monthly(1) } }],
    ['the limit', { limits: { monthly: monthly(1, { key: 'caller' }) } }],
  ])("starts a caller's quota on its anchor where %s is keyed by caller", async (_where, fields) => {
    const site = await startSite(front, {
      callers: { acme: { apiKeys: 'anchored', anchor: '2026-03-02' }, hobby: { apiKeys: 'plain' } },
      rules: [{ name: 'api', ...fields }],
    });
    expect(await site.statuses(apiKey('anchored'), apiKey('plain'))).toEqual([200, 200]);
    expect([await retryAfter(site, apiKey('anchored')), await retryAfter(site, apiKey('plain'))]).toEqual([
      3 * HALF_A_DAY,
      HALF_A_DAY,
    ]);
    await site.clock.advance('12h');
    expect(await site.statuses(apiKey('anchored'), apiKey('plain'))).toEqual([429, 200]);
  });

  test("does not move a quota that everyone shares to one caller's anchor", async () => {
    const site = await startSite(front, {
      callers: { acme: { apiKeys: 'anchored', anchor: '2026-03-02' } },
      rules: [{ name: 'api', key: 'caller', limits: { own: monthly(9), all: monthly(1, { key: 'global' }) } }],
    });
    expect(await site.statuses(apiKey('anchored'))).toEqual([200]);
    expect([await retryAfter(site, apiKey('anchored')), await retryAfter(site, {})]).toEqual([HALF_A_DAY, HALF_A_DAY]);
  });

  test('counts each limit by its own key', async () => {
    const site = await startSite(front, {
      trustedProxies: 'loopback',
      rules: [{ name: 'api', limits: { each: hourly(1), all: hourly(2, { key: 'global' }) } }],
    });
    expect(await site.statuses(...[1, 1, 2, 3].map((n) => from(`192.0.2.${n}`)))).toEqual([200, 429, 200, 429]);
  });
}
