// Calendars, prices, stored records and the export.
import fc from 'fast-check';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { createLimiter } from '../../src/index.js';
import { boundariesAround, readAnchor } from '../../src/limiter/calendar.js';
import { parseUsedScope, usedScope } from '../../src/limiter/quotas/scopes.js';
import { prices } from '../../src/policy/llm-schema.js';
import { csvOf } from '../../src/report/csv.js';
import { costOf, NO_USAGE, PriceList } from '../../src/server/gateway/llm/usage.js';
import { readPostgresUrl } from '../../src/stores/postgres/url.js';
import { createStore } from '../../src/stores/records/index.js';
import { parseRecordKey, recordKey } from '../../src/stores/records/keys.js';
import { anyText, damage, holds, holdsOften, mutation, textOf, unlessRefused } from './support.js';

describe('an anchor', () => {
  const digits = (max, length) => fc.nat(max).map((number) => `${number}`.padStart(length, '0'));

  test('is read just if its day exists', () => {
    holds(digits(9999, 4), digits(13, 2), digits(32, 2), (year, month, day) => {
      const isLeap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
      const days = [0, 31, isLeap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0][Number(month)];
      const read = unlessRefused(() => readAnchor('anchor', `${year}-${month}-${day}`, 'UTC'));
      expect(read !== undefined).toBe(day >= 1 && day <= days);
    });
  });

  test("of any year starts each month at the first instant of its day, by Intl's calendar", () => {
    const zone = fc.constantFrom('UTC', 'America/Santiago', 'Asia/Beirut', 'Australia/Lord_Howe', 'Pacific/Kiritimati');
    // Go and .NET write the year 1 for a date that is not set.
    const year = fc.oneof(digits(9999, 4), fc.constant('0001'));
    return holdsOften(
      year,
      fc.integer({ min: 10, max: 31 }),
      zone,
      fc.integer({ min: 1.7e9, max: 2.1e9 }),
      (yyyy, day, timeZone, seconds) => {
        const [, from, to] = boundariesAround(
          1000 * seconds,
          'month',
          timeZone,
          readAnchor('anchor', `${yyyy}-01-${day}`, timeZone),
        );
        const dateAt = (time) => new Date(time).toLocaleDateString('sv', { timeZone }).split('-').map(Number);
        const [y, m, d] = dateAt(from);
        expect(d).toBe(Math.min(day, new Date(Date.UTC(y, m, 0)).getUTCDate()));
        expect(dateAt(from - 1)[2]).not.toBe(d);
        expect([from <= 1000 * seconds, 1000 * seconds < to, to - from < 32 * 86_400_000]).toEqual([true, true, true]);
      },
    );
  });
});

test('a price as it is written gives the cost that exact arithmetic does', () => {
  holds(fc.nat(999_999), fc.nat(1e7), (thousandths, input) => {
    const list = new PriceList(prices.parse({ 'm*': { input: (thousandths / 1000).toFixed(3) } }), 'openai');
    expect(costOf({ ...NO_USAGE, input }, 'price', list.find('model'))).toBe(
      Number(`${BigInt(thousandths) * BigInt(input)}e-9`),
    );
  });
});

test('a CSV has the same rows and columns to a reader of RFC 4180, and no formula', () => {
  const cell = fc.oneof(anyText, textOf(',', ';', '"', '=', '-', '@', '\t', ' ', '\u00a0', '0', "'"));
  holds(fc.array(fc.tuple(cell, cell), { maxLength: 3 }), (rows) => {
    const text = csvOf(['a', 'b'], rows);
    expect(text.startsWith('\ufeff')).toBe(Buffer.byteLength(text.slice(1)) >= text.length);
    const FIELD = /(?:"((?:[^"]|"")*)"|([^",\r\n]*))(,|\r\n)/gy;
    const fields = [...text.replace(/^\ufeff/, '').matchAll(FIELD)].slice(2);
    expect(fields.map(([, , , end]) => end)).toEqual(rows.flatMap(() => [',', '\r\n']));
    for (const [index, [, quoted, bare]] of fields.entries()) {
      const [read, written] = [bare ?? quoted.replaceAll('""', '"'), rows.flat()[index]];
      expect(read).not.toMatch(/^\s*[=+@-]/);
      if (/^[ -~]*$/.test(written)) expect(read.replace(/^'/, '')).toBe(written);
    }
  });
});

describe('a PostgreSQL URL', () => {
  const part = fc
    .oneof(fc.string({ minLength: 1, unit: 'grapheme' }), textOf('@', ':', '/', '?', '#', '%', ',', 'a'))
    .filter(Boolean);

  test('names what node-postgres reads from it', () => {
    holds(
      part,
      part,
      fc.oneof(fc.domain(), fc.ipV4()),
      fc.integer({ min: 1, max: 65_535 }),
      (user, secret, host, port) => {
        const url = `postgres://${encodeURIComponent(user)}:${encodeURIComponent(secret)}@${host}:${port}/db`;
        const theirs = new pg.Client(url);
        expect(readPostgresUrl('url', url)).toMatchObject({
          servers: [{ host: theirs.host, port: theirs.port }],
          username: theirs.user,
          password: theirs.password,
          database: theirs.database,
        });
      },
    );
  });

  test('that is damaged has a server, or is a clear error', () => {
    holds(damage, (harm) => {
      const url = `${harm(Buffer.from('postgres://ann:p%40ss@[::1]:5432,b:5433/db?sslmode=require&schema=a'))}`;
      expect(unlessRefused(() => readPostgresUrl('url', url))?.servers).not.toEqual([]);
    });
  });
});

describe('a record in a database', () => {
  test('has a key that gives back its own, or is shortened, and that any database can hold', () => {
    holds(fc.oneof(anyText, textOf('%', '0041', '*', ':', ' ', 'a'.repeat(60))), (key) => {
      const text = recordKey({ limit: { scope: 'app/a' }, key });
      expect(text).toMatch(/^[!-}]{1,255}$/);
      if (text.length < 'app/a:'.length + 127) expect(parseRecordKey(text)).toEqual(['app/a', key]);
    });
  });

  test('of usage gives back its period and allowance', () => {
    holds(fc.double({ min: 0, noNaN: true }), fc.nat(), fc.nat(366), (allowance, seconds, days) => {
      const span = { date: '2027-01-01', from: 1000 * seconds, to: 1000 * seconds + days * 86_400_000 };
      const scope = { ...span, quota: 'rule/a/b', allowance };
      expect(parseUsedScope(usedScope(scope))).toEqual(scope);
    });
  });

  const limits = {
    bucket: { limit: 5, per: '1h', ban: ['1m', '1h'] },
    log: { algorithm: 'sliding-log', limit: 5, per: '1h' },
    counter: { algorithm: 'sliding-counter', limit: 5, per: '1h' },
    quota: { algorithm: 'quota', limit: 5, per: 'month' },
  };

  test('that is damaged still gives decisions, and not an outage', () =>
    holdsOften(fc.nat(), mutation(fc.jsonValue({ maxDepth: 1 })), async (place, change) => {
      const records = new Map();
      const store = createStore(
        {
          read: async (keys) => ({
            now: Date.UTC(2027, 0, 10),
            records: keys.flatMap((key) => records.get(key) ?? []),
          }),
          write: async (changes) => changes.every(({ key, value }) => records.set(key, { key, value })),
        },
        { timeout: '30s' },
      );
      const limiter = createLimiter({ namespace: 'app', limits, store });
      await limiter.take('ann');
      const keys = [...records.keys()].filter((key) => key.endsWith(':ann'));
      const record = records.get(keys[place % keys.length]);
      record.value = JSON.stringify(change(JSON.parse(record.value)));
      const { degraded, remaining, retryAfterMs } = await limiter.take('ann');
      await store.close();
      expect([degraded, remaining >= 0, retryAfterMs >= 0]).toEqual([false, true, true]);
    }));
});
