import fc from 'fast-check';
import { expect, it } from 'vitest';
import { boundariesAround, readAnchor } from './calendar.js';

it.each([
  ['a short day', 'day', 'Europe/Berlin', undefined, '2027-03-27T23:00Z', '2027-03-28T22:00Z'],
  ['a long day', 'day', 'Europe/Berlin', undefined, '2027-10-30T22:00Z', '2027-10-31T23:00Z'],
  ['a skipped midnight', 'day', 'America/Sao_Paulo', undefined, '2018-11-04T03:00Z', '2018-11-05T02:00Z'],
  ['a repeated last hour', 'day', 'America/Sao_Paulo', undefined, '2018-02-17T02:00Z', '2018-02-18T03:00Z'],
  ['a repeated midnight', 'day', 'America/Havana', undefined, '2023-11-05T04:00Z', '2023-11-06T05:00Z'],
  ['the eve of a skipped day', 'day', 'Pacific/Apia', undefined, '2011-12-29T10:00Z', '2011-12-30T10:00Z'],
  ['an odd offset', 'month', 'Asia/Kathmandu', undefined, '2027-01-31T18:15Z', '2027-02-28T18:15Z'],
  ['a week from Monday', 'week', 'UTC', undefined, '2026-12-28T00:00Z', '2027-01-04T00:00Z'],
  ['a week from a Friday', 'week', 'UTC', '2027-01-01', '2027-01-08T00:00Z', '2027-01-15T00:00Z'],
  ['a cycle from the 31st', 'month', 'UTC', '2027-01-31', '2027-02-28T00:00Z', '2027-03-31T00:00Z'],
  ['a cycle before its anchor', 'month', 'UTC', '2030-05-31', '2028-02-29T00:00Z', '2028-03-31T00:00Z'],
  ['a year from a leap day', 'year', 'UTC', '2024-02-29', '2027-02-28T00:00Z', '2028-02-29T00:00Z'],
  [
    'an anchor that is an instant',
    'month',
    'Asia/Tokyo',
    '2027-01-14T20:00:00Z',
    '2027-02-14T15:00Z',
    '2027-03-14T15:00Z',
  ],
])('bounds %s', (_name, period, zone, anchorText, from, until) => {
  const anchor = anchorText && readAnchor('anchor', anchorText, zone);
  const expected = [Date.parse(from), Date.parse(until)];
  for (const now of [expected[0], expected[1] - 1]) {
    expect(boundariesAround(now, period, zone, anchor).slice(1, 3)).toEqual(expected);
  }
});

it('starts a day where the local date changes, in every zone', () => {
  const now = fc.integer({ min: Date.UTC(2012, 0), max: Date.UTC(2040, 0) });
  const property = fc.property(fc.constantFrom(...Intl.supportedValuesOf('timeZone')), now, (timeZone, time) => {
    const dateAt = new Intl.DateTimeFormat('en', { timeZone }).format;
    const [, start, end] = boundariesAround(time, 'day', timeZone);
    expect([start - 1, start, end - 1, end].map((at) => dateAt(at) === dateAt(time))).toEqual([
      false,
      true,
      true,
      false,
    ]);
  });
  fc.assert(property, { numRuns: 300 });
});

it.each(['2027-02-30', '2027-13-01', '31/01/2027', '2027-01-31T10:00', 1_800_000_000_000, new Date(NaN)])(
  'refuses the anchor %s',
  (anchor) => {
    expect(() => readAnchor('anchor', anchor, 'UTC')).toThrow('use a date such as 2027-01-31');
  },
);
