// Access logs, in the stock formats and in those that --format describes.
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readChunks } from '../../src/replay/logs/chunks.js';
import { parseTime } from '../../src/replay/logs/time.js';
import { CLF, PEER, parse, REQUEST, SAMPLES } from '../replay/samples.js';
import { chunking, damage, holds, holdsOften, textOf, unlessRefused } from './support.js';

test('a damaged line of any format is a sound request, or is skipped', () => {
  const lines = Object.values(SAMPLES).map(([line]) => (typeof line === 'string' ? line : JSON.stringify(line)));
  return holdsOften(fc.constantFrom(...lines), damage, (line, harm) => {
    const entry = parse(`${harm(Buffer.from(line))}`);
    if (typeof entry === 'string') return;
    expect([Number.isInteger(entry.time), entry.durationMs >= -1, entry.method !== '']).toEqual([true, true, true]);
    expect(entry.peer + entry.method + entry.target + entry.headers).not.toContain('\n');
  });
});

const FIELDS = [
  ['$remote_addr', '%h', PEER],
  ['[$time_local]', '%t', `[${CLF}]`],
  ['"$request"', '"%r"', '"POST /a?b=1 HTTP/1.1"'],
  ['$status', '%>s', '401'],
  ['$body_bytes_sent', '%b', '5'],
  ['"$http_user_agent"', '"%{User-Agent}i"', '"a \\"b\\" | 10.0.0.1"'],
];

test("fields in any order are read by nginx's format and by Apache's", () =>
  holdsOften(
    fc.shuffledSubarray(FIELDS, { minLength: FIELDS.length }),
    fc.constantFrom(' ', '\t', '|', ' - ', ';'),
    (fields, gap) => {
      const [nginx, apache, line] = [0, 1, 2].map((at) => fields.map((field) => field[at]).join(gap));
      for (const format of [nginx, apache])
        expect(parse(line, { formats: [format] })).toMatchObject({ ...REQUEST, 'user-agent': 'a "b" | 10.0.0.1' });
    },
  ));

test('any --format or --field is used, or is a clear error', () => {
  const rest = textOf(
    '$',
    '%',
    '{',
    '}',
    '"',
    "'",
    '\\',
    '(',
    '[',
    ' ',
    't',
    'i',
    '%{constructor}T',
    '%{%Y}t',
    '$request',
    '$constructor',
    '$uri',
  );
  const field = textOf('header:', 'duration:', 'constructor', '__proto__', 'time', 'address', '=', '.', 's');
  return holdsOften(
    fc.constantFrom('$remote_addr $msec ', '%h %t ', '#Fields: c-ip date time '),
    rest,
    field,
    (start, more, text) => {
      for (const options of [{ formats: [start + more] }, { fields: [text] }])
        expect(unlessRefused(() => parse('{"a":1}', options)) ?? 'no time').toMatch(/^no (time|address)$/);
    },
  );
});

test('an instant is the same in every notation', () => {
  holds(fc.integer({ min: 1e9, max: 2e9 }), fc.integer({ min: -48, max: 56 }), (seconds, quarters) => {
    const local = new Date(1000 * seconds + quarters * 900_000);
    const zone = (quarters < 0 ? '-' : '+') + new Date(Math.abs(quarters) * 900_000).toISOString().slice(11, 16);
    const [, day, month, year, clock] = local.toUTCString().split(' ');
    const notations = [
      `${day}/${month}/${year}:${clock} ${zone.replace(':', '')}`,
      local.toISOString().replace('Z', zone),
      local.toISOString().replace('T', ' ').replace('.000Z', `,000000 ${zone}`),
      ...['', '.000', '000', '000000', '000000000'].map((zeros) => `${seconds}${zeros}`),
    ];
    expect(notations.map(parseTime)).toEqual(notations.map(() => 1000 * seconds));
  });
});

test('chunks hold whole lines and every byte, however the log arrives', () =>
  holdsOften(
    fc.array(textOf('a', 'é', ' '), { maxLength: 20, size: 'max' }),
    fc.boolean(),
    chunking,
    async (lines, isZipped, split) => {
      const text = lines.map((line) => `${line}\r\n`).join('');
      const chunks = [];
      for await (const chunk of readChunks(
        Readable.from(split(isZipped ? gzipSync(text) : Buffer.from(text))),
        20,
        () => {},
      ))
        chunks.push(`${chunk}`);
      expect([chunks.join(''), chunks.every((chunk) => chunk.endsWith('\n'))]).toEqual([text, true]);
    },
  ));
