import { parseRanges, rangeTest } from './address.js';
import { nameTest } from './matcher.js';
import type { Visit } from './visit.js';

export type PartyTest = (visit: Pick<Visit, 'caller' | 'address'>) => boolean;

/** A test for whether a request comes from one of these addresses, ranges or callers. */
export function partyTest(entries: readonly string[]): PartyTest {
  const ranges = entries.filter((entry) => parseRanges(entry) !== undefined);
  const hasAddress = ranges.length === 0 ? undefined : rangeTest(ranges);
  const hasName = ranges.length === entries.length ? undefined : nameTest(entries);
  return (visit) =>
    (hasName?.(visit.caller?.name) ?? false) ||
    (hasAddress !== undefined && visit.address !== undefined && hasAddress(visit.address));
}
