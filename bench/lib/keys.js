export const KEY_SHAPES = {
  address: (n) => `10.${n >> 16}.${(n >> 8) & 255}.${n & 255}`,
  uuid: (n) => `${(Math.imul(n, 2654435761) >>> 0).toString(16).padStart(8, '0')}-5c1e-4b7a-9d3f-0a1b2c3d4e5f`,
};

/** Flat strings, as a parser would make them. */
export function makeKeys(count, shape = 'address') {
  return Array.from({ length: count }, (_, n) => Buffer.from(KEY_SHAPES[shape](n)).toString());
}

/** A fixed pseudo-random order in which to visit `count` keys. Its length is a power of two. */
export function makeOrder(count) {
  let state = 1;
  return Int32Array.from({ length: 1 << 22 }, () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * count);
  });
}
