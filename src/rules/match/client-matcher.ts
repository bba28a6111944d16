import { parseRanges, rangeTest } from '../identify/address.js';
import type { Identity } from '../identify/identity.js';
import { nameTest } from './matcher.js';

export type ClientIdentity = Pick<Identity, 'caller' | 'address'>;
export type ClientMatcher = (client: ClientIdentity) => boolean;

/** Returns a test for whether a request comes from one of these addresses, ranges or callers. */
export function clientMatcher(entries: readonly string[]): ClientMatcher {
  const ranges = entries.filter((entry) => parseRanges(entry) !== undefined);
  const hasAddress = ranges.length === 0 ? undefined : rangeTest(ranges);
  const hasName = ranges.length === entries.length ? undefined : nameTest(entries);
  return (client) =>
    (hasName?.(client.caller?.name) ?? false) ||
    (hasAddress !== undefined && client.address !== undefined && hasAddress(client.address));
}
