import { expect, it } from 'vitest';
import { formatDuration, parseDuration, readDuration } from './duration.js';

it.each([
  ['500ms', 500],
  ['1.1s', 1100],
  ['.5s', 500],
  ['15m', 900_000],
  [' 1 Hour ', 3_600_000],
  ['1h 30m', 5_400_000],
  ['30d', 2_592_000_000],
  ['2 weeks', 1_209_600_000],
  ['minute', 60_000],
  ['0s', 0],
  [1.5, 1.5],
])('reads %j as %d ms', (value, ms) => {
  expect(parseDuration(value)).toBe(ms);
});

it.each([
  '',
  '100',
  '1M',
  '1 month',
  '-1s',
  '1s!',
  '1e3s',
  '1,5s',
  '1h30',
  '99999d',
  '1s'.repeat(40),
  -1,
  NaN,
  Infinity,
  null,
  {},
])('refuses %j', (value) => {
  expect(() => readDuration('per', value)).toThrow(/^per is .*: use a duration with its unit/);
});

it.each([
  [90_000, '90 seconds'],
  [3_600_000, '1 hour'],
  [1500, '1500 milliseconds'],
  [0, '0 milliseconds'],
])('writes %d as %s', (ms, text) => {
  expect(formatDuration(ms)).toBe(text);
  expect(parseDuration(text)).toBe(ms);
});
