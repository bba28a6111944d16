import { expect, test } from 'vitest';
import { refusalFor } from './refusal.js';
import { responseHeaders } from './response-headers.js';

const allowed = { allowed: true, limitName: 'api', limit: 20, remaining: 7, resetMs: 11_001, retryAfterMs: 0 };
const denied = { ...allowed, allowed: false, reason: 'rate-limited', remaining: 0, retryAfterMs: 1001 };

test('times are rounded up, and a refusal resets when it may be retried', () => {
  expect(responseHeaders(allowed, { now: 1_000_000 })).toEqual({
    'X-RateLimit-Limit': '20',
    'X-RateLimit-Remaining': '7',
    'X-RateLimit-Reset': '1012',
  });
  expect(responseHeaders(denied, { now: 1_000_000 })).toMatchObject({
    'Retry-After': '2',
    'X-RateLimit-Reset': '1002',
  });
});

test.each([
  [{ limit: 20, per: 60_000 }, '"api";q=20;w=60'],
  [{ limit: 5, per: 500 }, '"api";q=10;w=1'],
  [{ limit: 2.5, per: 1000 }, '"api";q=2;w=1'],
  [{ limit: 3, per: undefined }, '"api";q=3;qu="concurrent-requests"'],
])('draft-8 describes %j as %s', (allowance, expected) => {
  expect(responseHeaders(allowed, { headers: 'draft-8', allowance })['RateLimit-Policy']).toBe(expected);
});

test("a limit's name cannot break out of its string", () => {
  expect(responseHeaders({ ...allowed, limitName: 'é"\\\r\n' }, { headers: 'draft-8' })).toEqual({
    RateLimit: '"?\\"\\\\??";r=7;t=12',
  });
});

test('a misspelt style throws', () => {
  expect(() => responseHeaders(allowed, { headers: 'draft7' })).toThrow('headers is "draft7": did you mean draft-7?');
});

test.each([
  ...['rate-limited', 'too-many-concurrent', 'banned', 'cost-too-high'].map((reason) => [
    reason,
    429,
    'rate_limit_exceeded',
  ]),
  ['quota-exceeded', 429, 'quota_exceeded'],
  ['store-unavailable', 503, 'store_unavailable'],
  ['overloaded', 503, 'overloaded'],
  ['closed', 503, 'overloaded'],
])('%s is answered with %i and %s', (reason, status, error) => {
  const refusal = refusalFor(reason, 1500);
  expect([refusal.status, JSON.parse(refusal.body)]).toEqual([
    status,
    { error, message: expect.stringMatching(/ after 2 seconds\.$/) },
  ]);
});
