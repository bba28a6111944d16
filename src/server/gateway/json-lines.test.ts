import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonLines } from './json-lines.js';

test('writes lines that parse to the values that it was given', () => {
  const text = fc.oneof(fc.string(), fc.string({ unit: 'binary' }), fc.constantFrom('\ud800', 'é'.repeat(70_000)));
  const record = fc.record({ text: fc.option(text, { nil: undefined }), tenths: fc.nat(), other: fc.array(text) });
  const lines = new JsonLines();
  fc.assert(
    fc.property(fc.array(record), (records) => {
      for (const { text, tenths, other } of records) {
        lines.decimal('{"ms":', tenths / 10 + 0.01).string(',"text":', text);
        lines.json(',"other":', other).ascii('}\n');
      }
      const written = `${lines.take()}`.split('\n').slice(0, -1);
      expect(written.map((line) => JSON.parse(line))).toEqual(
        records.map(({ text, tenths, other }) => ({ ms: tenths / 10, text, other })),
      );
    }),
    { seed: 1, numRuns: 30 },
  );
});
