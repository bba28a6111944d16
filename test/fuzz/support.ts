import fc from 'fast-check';

export const holds = (...parts) => fc.assert(fc.property(...parts), { numRuns: 1000 });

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
