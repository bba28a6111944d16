import fc from 'fast-check';
import { expect } from 'vitest';
import { OptionError } from '../../src/base/errors.js';
import { PolicyError } from '../../src/policy/policy-error.js';

/** `FUZZ_SCALE=100 SEED=2` tries a hundred times as many cases, and other ones. */
export const runs = (count) => ({ numRuns: count * Number(process.env.FUZZ_SCALE ?? 1) });

export const holds = (...parts) => fc.assert(fc.property(...parts), runs(1000));

/** This is for properties whose cases are slow, or that wait. */
export const holdsOften = (...parts) =>
  fc.assert(
    fc.asyncProperty(...parts.slice(0, -1), async (...values) => parts.at(-1)(...values)),
    runs(150),
  );

export const textOf = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), maxLength: 8 });

/** With line ends, quotes and lone surrogates. */
export const anyText = fc.oneof(fc.string({ unit: 'binary' }), textOf('\n', '\r', '"', '\\', '\ud800', '\udc00', 'a'));

/** One that survives JSON. */
export const figure = fc.double({ noNaN: true, noDefaultInfinity: true }).map((number) => number + 0);

/** A function that changes some bytes, by a flip, a cut or an insertion. */
export const damage = fc
  .tuple(fc.constantFrom('flip', 'cut', 'insert'), fc.nat(), fc.integer({ min: 1, max: 255 }))
  .map(([how, place, byte]) => (bytes) => {
    const at = place % bytes.length;
    if (how === 'flip') return Buffer.from(bytes.with(at, bytes[at] ^ byte));
    if (how === 'cut') return bytes.subarray(0, at);
    return Buffer.concat([bytes.subarray(0, at), Buffer.of(byte), bytes.subarray(at)]);
  });

/** A function that splits text or bytes at a few places, or everywhere. */
export const chunking = fc.option(fc.array(fc.nat(), { maxLength: 8 })).map((places) => (whole) => {
  const cuts =
    places?.map((place) => place % (whole.length + 1)) ?? Array.from({ length: whole.length }, (_, at) => at);
  const ends = [...new Set([0, ...cuts, whole.length])].sort((a, b) => a - b);
  return ends.slice(1).map((end, index) => whole.slice(ends[index], end));
});

/** A function that puts any value in the place of one part of a document, or removes that part. */
export const mutation = (values) =>
  fc.tuple(fc.nat(), fc.option(values, { nil: undefined })).map(([place, value]) => (document) => {
    const copy = structuredClone(document);
    const placesIn = (node) =>
      Object.entries(node).flatMap(([name, child]) => [
        [node, name],
        ...(child instanceof Object ? placesIn(child) : []),
      ]);
    const places = placesIn(copy);
    const [node, name] = places[place % places.length];
    node[name] = value;
    return copy;
  });

/** Returns what `read` gives, or `undefined` if it throws one of Headgate's own errors. Any other error fails the test. */
export function unlessRefused(read) {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof OptionError || error instanceof PolicyError)) throw error;
    expect(error.message).not.toMatch(/\[object Object\]|: undefined/);
    return undefined;
  }
}
