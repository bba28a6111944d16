import { BlockList } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAddress, parseRanges, rangeTest } from './address.js';

test.each([
  [' 192.0.2.1 ', '192.0.2.1'],
  ['192.0.2.1:80', '192.0.2.1'],
  ['::ffff:192.0.2.1', '192.0.2.1'],
  ['[2001:DB8:0:1ff::1]:443', '2001:db8:0:100::/56'],
  ['fe80::1%eth0', 'fe80::/56'],
  ...['', 'unknown', '010.0.0.1', '0x7f.0.0.1', '127.1', '2130706433', '256.0.0.1', '1::2::3'].map((junk) => [
    junk,
    undefined,
  ]),
])('reads %j as %s', (written, text) => {
  expect(parseAddress(written, 56)?.text).toBe(text);
});

test('two IPv6 addresses share a key exactly if they share the prefix', () => {
  const write = (bits) => bits.toString(16).match(/.{4}/g).join(':');
  const global = fc.bigInt({ min: 2n << 124n, max: (3n << 124n) - 1n });
  fc.assert(
    fc.property(
      global,
      fc.integer({ min: 16, max: 128 }),
      fc.integer({ min: 8, max: 127 }),
      (bits, prefix, flipped) => {
        const [one, other] = [bits, bits ^ (1n << BigInt(127 - flipped))].map((each) =>
          parseAddress(write(each), prefix),
        );
        expect(one.key === other.key).toBe(flipped >= prefix);
      },
    ),
  );
});

test("a range holds what Node's BlockList says it does", () => {
  fc.assert(
    fc.property(fc.ipV4(), fc.integer({ min: 0, max: 32 }), fc.ipV4(), (base, bits, other) => {
      const list = new BlockList();
      list.addSubnet(base, bits);
      for (const address of [base, other])
        expect(rangeTest([`${base}/${bits}`])(parseAddress(address, 56))).toBe(list.check(address));
    }),
  );
});

test.each(['10.0.0.0/33', '10.0.0.0/', '10/8', '::/129', '::ffff:10.0.0.0/8', 'constructor'])(
  '%s is no range',
  (text) => {
    expect(parseRanges(text)).toBeUndefined();
  },
);
