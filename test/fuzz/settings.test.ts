// The small languages of a policy's values.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatDuration, parseDuration } from '../../src/base/duration.js';
import { readListen } from '../../src/base/listen.js';
import { formatSize, readSize } from '../../src/policy/size.js';
import { fillVariables } from '../../src/policy/variables.js';
import { anyText, holds, textOf } from './support.js';

describe('a duration', () => {
  const UNITS = { ms: 1, s: 1000, Seconds: 1000, m: 60_000, min: 60_000, h: 3_600_000, days: 86_400_000 };
  const gap = fc.constantFrom('', ' ');
  const term = fc
    .tuple(fc.nat(9999), gap, fc.constantFrom(...Object.keys(UNITS)), gap)
    .map(([tenths, before, unit, after]) => ({
      text: `${tenths / 10}${before}${unit}${after}`,
      tenthsOfMs: tenths * UNITS[unit],
    }));
  const terms = fc.array(term, { minLength: 1, maxLength: 4 });
  const write = (some) => some.map(({ text }) => text).join('');

  test('is exactly the sum of its terms', () => {
    holds(terms, (some) => {
      expect(parseDuration(write(some))).toBe(some.reduce((sum, { tenthsOfMs }) => sum + tenthsOfMs, 0) / 10);
    });
  });

  test('is refused whole for one stray character, wherever that is', () => {
    holds(terms.map(write), fc.nat(), fc.constantFrom(...'-+,_/:x\0٣'), (text, place, stray) => {
      const at = place % (text.length + 1);
      expect(parseDuration(text.slice(0, at) + stray + text.slice(at))).toBeUndefined();
    });
  });

  test('reads back as it is written', () => {
    holds(fc.nat(36_000), fc.constantFrom(...Object.values(UNITS)), (count, unit) => {
      expect(parseDuration(formatDuration(count * unit))).toBe(count * unit);
    });
  });
});

test('a size reads back as it is written, and any other text is a size or a clear error', () => {
  holds(fc.nat(1e6), fc.constantFrom(1, 1e3, 2 ** 10, 1e6, 2 ** 20, 2 ** 30), (count, unit) => {
    expect(readSize('maxBody', formatSize(count * unit))).toBe(count * unit);
  });
  holds(textOf('1', '0', '.', '-', 'e', ' ', 'k', 'i', 'B'), (text) => {
    const read = () => readSize('maxBody', text);
    if (/^\d+(\.\d+)? *(ki?B|B)?$/.test(text)) expect(Number.isInteger(read())).toBe(true);
    else expect(read).toThrow(/^maxBody is /);
  });
});

test('a listen address is a host and a port that exists', () => {
  const hosts = fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain());
  holds(hosts, fc.nat(99_999), (host, port) => {
    const read = () => readListen('listen', `${host.includes(':') ? `[${host}]` : host}:${port}`);
    if (port < 2 ** 16) expect(read()).toEqual({ host, port });
    else expect(read).toThrow(/^listen is /);
  });
});

test("a variable's value is taken as it is, and is never filled in turn", () => {
  const value = fc.oneof(anyText, textOf('$', '{', '}', 'A', '&', "'", '1'));
  holds(textOf('a', '{', '}', ':-'), value, (around, A) => {
    expect(fillVariables(`${around}\${A}${around}$\${A}`, { A }, expect.unreachable)).toBe(
      `${around}${A}${around}\${A}`,
    );
  });
});
