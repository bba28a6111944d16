import ipaddr from 'ipaddr.js';
import { invalid } from '../base/errors.js';

type Parsed = ipaddr.IPv4 | ipaddr.IPv6;
type Range = [Parsed, number];

export const DEFAULT_IPV6_PREFIX = 56;

const MAX_ADDRESS_LENGTH = 100;
const NAMED_RANGES: ReadonlyMap<string, readonly string[]> = new Map([
  ['loopback', ['127.0.0.0/8', '::1/128']],
  [
    'private',
    [
      '10.0.0.0/8',
      '172.16.0.0/12',
      '192.168.0.0/16',
      '127.0.0.0/8',
      '169.254.0.0/16',
      '::1/128',
      'fc00::/7',
      'fe80::/10',
    ],
  ],
]);

export interface Address {
  readonly parsed: Parsed;
  /** An IPv4 address, or the network that an IPv6 address is in. */
  readonly text: string;
  /** What it is counted under. */
  readonly key: string;
}

/** Drops a port, brackets and a zone, and reads an IPv4-mapped address as IPv4. */
export function parseAddress(written: string, ipv6Prefix: number): Address | undefined {
  const parsed = written.length > MAX_ADDRESS_LENGTH ? undefined : parseBare(withoutPort(written.trim()));
  if (parsed === undefined) return undefined;
  const text = parsed instanceof ipaddr.IPv4 ? parsed.toString() : networkOf(parsed, ipv6Prefix);
  // Joining gives a flat string, which a store hashes and compares faster than a concatenation.
  return { parsed, text, key: ['ip', text].join(':') };
}

function networkOf({ parts }: ipaddr.IPv6, prefix: number): string {
  const network = parts.map((part, i) => part & ~(0xffff >>> Math.min(16, Math.max(0, prefix - 16 * i))));
  return `${new ipaddr.IPv6(network).toRFC5952String()}/${prefix}`;
}

function withoutPort(text: string): string {
  const [, bracketed, bare = bracketed ?? text] = /^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/.exec(text) ?? [];
  return bare.split('%', 1)[0] as string;
}

/** Refuses the octal, hexadecimal and short forms of IPv4, which mean different things to different programs. */
function parseBare(text: string): Parsed | undefined {
  const valid = text.includes(':') ? ipaddr.IPv6.isValid(text) : ipaddr.IPv4.isValidFourPartDecimal(text);
  return valid ? ipaddr.process(text) : undefined;
}

/** An address, a CIDR range, `private` or `loopback`. */
export function parseRanges(text: string): Range[] | undefined {
  const named = NAMED_RANGES.get(text.toLowerCase());
  if (named !== undefined) return named.map((range) => ipaddr.parseCIDR(range));
  const [, written = '', length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const parsed = parseBare(written);
  if (parsed === undefined) return undefined;
  const width = parsed.kind() === 'ipv4' ? 32 : 128;
  const mappedBits = written.includes(':') ? 128 - width : 0;
  const bits = length === undefined ? width : Number(length) - mappedBits;
  return bits >= 0 && bits <= width ? [[parsed, bits]] : undefined;
}

export function readRanges(field: string, text: string): Range[] {
  const ranges = parseRanges(text);
  if (ranges === undefined) throw invalid(field, text, 'use an address, a range such as 10.0.0.0/8, or private');
  return ranges;
}

/** Takes one look-up for each length of prefix, however many ranges there are. */
export function rangeTest(texts: readonly string[]): (address: Address) => boolean {
  const networks = { ipv4: new Map<number, Set<string>>(), ipv6: new Map<number, Set<string>>() };
  for (const [base, bits] of texts.flatMap((text) => readRanges('range', text))) {
    const byLength = networks[base.kind()];
    byLength.set(bits, (byLength.get(bits) ?? new Set<string>()).add(prefixOf(base, bits)));
  }
  const known = new WeakMap<Address, boolean>();
  return (address) => {
    const { parsed } = address;
    if (!known.has(address)) {
      known.set(
        address,
        [...networks[parsed.kind()]].some(([bits, prefixes]) => prefixes.has(prefixOf(parsed, bits))),
      );
    }
    return known.get(address) as boolean;
  };
}

function prefixOf(address: Parsed, bits: number): string {
  const bytes = address.toByteArray().map((byte, i) => byte & ~(0xff >>> Math.min(8, Math.max(0, bits - 8 * i))));
  return String.fromCharCode(...bytes);
}
