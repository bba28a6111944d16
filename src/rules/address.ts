import ipaddr from 'ipaddr.js';
import { invalid } from '../base/errors.js';

type Parsed = ipaddr.IPv4 | ipaddr.IPv6;
type Range = [Parsed, number];

export const DEFAULT_IPV6_PREFIX = 56;

const MAX_ADDRESS_LENGTH = 100;
/** IPv4 as sockets and proxies write it, which is read here in a tenth of the library's time. */
const PLAIN_IPV4 = new RegExp(`^ ?(?:::ffff:)?${Array(4).fill('([1-9]?\\d|1\\d\\d|2[0-4]\\d|25[0-5])').join('\\.')}$`);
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
  /** Four for IPv4, and sixteen for IPv6. */
  readonly bytes: readonly number[];
  /** An IPv4 address, or the network that an IPv6 address is in. */
  readonly text: string;
  /** What it is counted under. */
  readonly key: string;
}

/** Drops a port, brackets and a zone, and reads an IPv4-mapped address as IPv4. */
export function parseAddress(written: string, ipv6Prefix: number): Address | undefined {
  const plain = PLAIN_IPV4.exec(written);
  if (plain !== null) return ipv4([Number(plain[1]), Number(plain[2]), Number(plain[3]), Number(plain[4])]);
  const parsed = written.length > MAX_ADDRESS_LENGTH ? undefined : parseBare(withoutPort(written.trim()));
  if (parsed === undefined) return undefined;
  return parsed instanceof ipaddr.IPv4
    ? ipv4(parsed.octets)
    : address(parsed.toByteArray(), networkOf(parsed, ipv6Prefix));
}

function ipv4(bytes: readonly number[]): Address {
  return address(bytes, `${bytes[0]}.${bytes[1]}.${bytes[2]}.${bytes[3]}`);
}

function address(bytes: readonly number[], text: string): Address {
  // Joining gives a flat string, which a store hashes and compares faster than a concatenation.
  return { bytes, text, key: ['ip', text].join(':') };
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
  if (!text.includes(':')) return ipaddr.IPv4.isValidFourPartDecimal(text) ? ipaddr.IPv4.parse(text) : undefined;
  if (!ipaddr.IPv6.isValid(text)) return undefined;
  const parsed = ipaddr.IPv6.parse(text);
  return parsed.isIPv4MappedAddress() ? parsed.toIPv4Address() : parsed;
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
  const ranges = texts.flatMap((text) => readRanges('range', text));
  const prefixes = new Set(ranges.map(([base, bits]) => prefixOf(base.toByteArray(), bits)));
  const lengthsOf = (kind: string): number[] => [
    ...new Set(ranges.filter(([base]) => base.kind() === kind).map(([, bits]) => bits)),
  ];
  const [ipv4Lengths, ipv6Lengths] = [lengthsOf('ipv4'), lengthsOf('ipv6')];
  return ({ bytes }) =>
    (bytes.length === 4 ? ipv4Lengths : ipv6Lengths).some((bits) => prefixes.has(prefixOf(bytes, bits)));
}

/** A value that is the same for two addresses just if they are of one kind and share their first `bits`. */
function prefixOf(bytes: readonly number[], bits: number): number | string {
  if (bytes.length === 4) return Math.floor(bytes.reduce((sum, byte) => sum * 256 + byte, 1) / 2 ** (32 - bits));
  return String.fromCharCode(
    bits,
    ...bytes.map((byte, i) => byte & ~(0xff >>> Math.min(8, Math.max(0, bits - 8 * i)))),
  );
}
