import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { createLimiter, responseHeaders } from '../index.js';
import { readRemaining } from './allowances.js';
import { readRetryAfter } from './retry-after.js';

const NOW = Date.UTC(2027, 0, 1, 9, 59, 30);
const reader = (headers) => (name) => new Headers(headers).get(name);
const figures = (headers) =>
  readRemaining(reader(headers), NOW).map(({ remaining, resetMs, countsRequests }) => [
    remaining,
    resetMs,
    countsRequests,
  ]);

describe('Retry-After', () => {
  it.each([
    ['3', 3000],
    ['0', 0],
    ['1.5', 1500],
    ['Fri, 01 Jan 2027 10:00:00 GMT', 30_000],
    ['Friday, 01-Jan-27 10:00:00 GMT', 30_000],
    ['Fri Jan  1 10:00:00 2027', 30_000],
    ['Fri, 01 Jan 2027 09:00:00 GMT', 0],
    ...['-3', 'soon', '', '1e3', '0x10', '5 apples', 'March 7', 'Fri, 01 Foo 2027 10:00:00 GMT', 'Infinity'].map(
      (junk) => [junk, undefined],
    ),
  ])('reads %j as %s', (text, ms) => expect(readRetryAfter(reader({ 'retry-after': text }), NOW)).toBe(ms));

  it('prefers retry-after-ms, unless that is junk', () => {
    expect(readRetryAfter(reader({ 'retry-after': '2', 'retry-after-ms': '1250.5' }), NOW)).toBe(1250.5);
    expect(readRetryAfter(reader({ 'retry-after': '2', 'retry-after-ms': 'x' }), NOW)).toBe(2000);
  });

  it('reads a date on the server’s clock, if ours is off', () => {
    const headers = { 'retry-after': 'Fri, 01 Jan 2027 08:00:20 GMT', date: 'Fri, 01 Jan 2027 08:00:00 GMT' };
    expect(readRetryAfter(reader(headers), NOW)).toBe(20_000);
  });
});

describe('what is left', () => {
  const epoch = NOW / 1000;
  it.each([
    ['draft 6', { 'RateLimit-Remaining': '7', 'RateLimit-Reset': '12' }],
    ['draft 7', { RateLimit: 'limit=20, remaining=7, reset=12' }],
    ['draft 8', { RateLimit: '"api";r=7;t=12;pk=:YWJj:' }],
    ['draft 12', { RateLimit: 'Api;a=7;w=12;c=1' }],
    ['GitHub', { 'x-ratelimit-remaining': '7', 'x-ratelimit-reset': `${epoch + 12}` }],
    [
      'Discord',
      { 'X-RateLimit-Remaining': '7', 'X-RateLimit-Reset': `${epoch + 99.5}`, 'X-RateLimit-Reset-After': '12.0' },
    ],
    ['a delay', { 'X-RateLimit-Remaining': '7', 'X-RateLimit-Reset': '12' }],
    ['epoch milliseconds', { 'X-RateLimit-Remaining': '7', 'X-RateLimit-Reset': `${NOW + 12_000}` }],
    ['a date', { 'X-RateLimit-Remaining': '7', 'X-RateLimit-Reset': 'Fri, 01 Jan 2027 09:59:42 GMT' }],
    ['OpenAI', { 'x-ratelimit-remaining-requests': '7', 'x-ratelimit-reset-requests': '0m12s' }],
    [
      'Anthropic',
      { 'anthropic-ratelimit-requests-remaining': '7', 'anthropic-ratelimit-requests-reset': '2027-01-01T09:59:42Z' },
    ],
    [
      'a good field beside a bad one',
      { RateLimit: '"api;r=', 'X-RateLimit-Remaining': '7', 'X-RateLimit-Reset': '12' },
    ],
  ])('is read from %s', (_, headers) => expect(figures(headers)).toEqual([[7, 12_000, true]]));

  it('is read for each of several limits, in its own unit', () => {
    expect(
      figures({
        RateLimit: '"a";r=1;t=2, "b";r=900, "c";r=0',
        'RateLimit-Policy': '"B";q=1000;qu="content-bytes", "c";q=1;qu="concurrent-requests"',
      }),
    ).toEqual([
      [1, 2000, true],
      [900, undefined, false],
    ]);
    expect(figures({ 'x-ratelimit-remaining-tokens': '149984', 'x-ratelimit-reset-tokens': '20ms' })).toEqual([
      [149_984, 20, false],
    ]);
  });

  it.each([
    { RateLimit: '"api";r=-1' },
    { RateLimit: '"api";r="7"' },
    { RateLimit: 'remaining=x' },
    { 'X-RateLimit-Remaining': '-1' },
    { 'X-RateLimit-Remaining': '7', Age: '30' },
  ])('is not read from %j', (headers) => expect(figures(headers)).toEqual([]));

  it.each(['x-ratelimit', 'draft-6', 'draft-7', 'draft-8'])('is read from what Headgate writes as %s', (style) => {
    const decision = createLimiter({ limit: 10, per: '1m' }).takeSync('k', { cost: 3 });
    expect(figures(responseHeaders(decision, { headers: style, now: NOW }))).toEqual([[7, 18_000, true]]);
  });

  it('is never negative or NaN, whatever the headers hold', () => {
    const pieces = fc.constantFrom(
      '1',
      '9999999999',
      '-',
      '.',
      '"a"',
      ';r=',
      ';t=',
      ', ',
      's',
      'ms',
      'remaining=',
      '2027-13-01T00:00:00Z',
      'é',
    );
    const text = fc.oneof(
      fc.string(),
      fc.array(pieces, { maxLength: 6 }).map((parts) => parts.join('')),
    );
    const property = fc.property(fc.func(fc.option(text)), (header) => {
      const read = [
        readRetryAfter(header, NOW),
        ...readRemaining(header, NOW).flatMap(({ remaining, resetMs }) => [remaining, resetMs]),
      ];
      for (const figure of read) expect(figure ?? 0).toBeGreaterThanOrEqual(0);
    });
    fc.assert(property, { numRuns: 2000 });
  });
});
