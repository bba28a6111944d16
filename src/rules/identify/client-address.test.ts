import { expect, test } from 'vitest';
import { readRateLimitOptions } from '../schema/policy.js';
import { AddressReader } from './client-address.js';

test('trusts one hop if `hops` is given as undefined, as from a variable that is not set', () => {
  const trustedProxies = { header: 'X-Forwarded-For', hops: undefined };
  const reader = new AddressReader(readRateLimitOptions({ limit: 1, per: '1s', trustedProxies }), () => {});
  const header = (name) => (name === 'x-forwarded-for' ? '198.51.100.1, 192.0.2.1' : undefined);
  expect(reader.read({ peer: '10.0.0.1', header }).text).toBe('192.0.2.1');
});
