import { memoized } from '../../base/memo.js';
import type { RequestView } from '../request/view.js';
import type { TrustedProxies } from '../schema/settings.js';
import { type Address, type Grouping, parseAddress, rangeTest } from './address.js';
import { addressesIn } from './forwarding-headers.js';

const FORWARDED_FOR = 'x-forwarded-for';

type AddressSource = Pick<RequestView, 'peer' | 'header' | 'forwardedClient'>;

export interface AddressSettings extends Grouping {
  readonly trustedProxies?: TrustedProxies | undefined;
}

/** Lambda and Cloudflare report the client as the peer, and put it first in the header too, so nothing is ignored. */
function namesOthers(forwardedFor: string | undefined, peer: string): boolean {
  return forwardedFor !== undefined && addressesIn(FORWARDED_FOR, forwardedFor)[0] !== peer;
}

/** Finds the client's address, and uses forwarding headers only as far as the proxies are trusted. */
export class AddressReader {
  private readonly trustsProxies: boolean;
  private readonly header: string;
  /** It is missing if the chain is followed for as long as its addresses are proxies. */
  private readonly hops: number | undefined;
  private readonly isProxy: (address: Address) => boolean;
  private warn: ((message: string) => void) | undefined;
  /** Parsing costs more than the rest of a decision, and the same addresses keep coming. */
  private readonly parseText: (text: string) => Address | undefined;

  /** `warn` is called once at most. */
  constructor({ trustedProxies: trust, ipv6Prefix, nat64Prefixes }: AddressSettings, warn: (message: string) => void) {
    const chain = Array.isArray(trust) ? undefined : trust;
    const ranges = Array.isArray(trust) ? trust : chain?.from;
    this.trustsProxies = trust !== undefined;
    this.header = chain?.header ?? FORWARDED_FOR;
    this.hops = chain && (chain.hops ?? 1);
    this.isProxy = ranges === undefined ? () => true : rangeTest(ranges);
    this.parseText = memoized((text) => parseAddress(text, { ipv6Prefix, nat64Prefixes }));
    this.warn = warn;
  }

  read(request: AddressSource): Address | undefined {
    const { header, hops } = this;
    const forwarded = this.trustsProxies ? undefined : this.parse(request.forwardedClient?.());
    if (forwarded !== undefined) return forwarded;
    const peer = this.parse(request.peer);
    if (!this.trusts(request)) {
      // With no peer, a warning is needless: counting by address then throws an error that gives the fix.
      if (this.warn && request.peer && namesOthers(request.header(FORWARDED_FOR), request.peer)) {
        this.warnOnce(
          `Ignoring X-Forwarded-For from ${request.peer}, which is not a trusted proxy. ` +
            'If it is your proxy, add its address or range to trustedProxies; until then its clients share one limit.',
        );
      }
      return peer;
    }
    const chain = addressesIn(header, request.header(header));
    if (chain.length === 0 && this.warn && header === FORWARDED_FOR && request.header('forwarded') !== undefined) {
      this.warnOnce(
        'A trusted proxy sent Forwarded and no X-Forwarded-For. If that is how it names its clients, ' +
          'set trustedProxies to { header: Forwarded }; until then they share one limit.',
      );
    }
    // Each proxy appends the address that it saw, so only the right end can be trusted.
    let client = peer;
    for (let hop = 1; hop <= chain.length; hop++) {
      const earlier = this.parse(chain[chain.length - hop]);
      if (earlier === undefined) {
        if (hop === 1)
          this.warnOnce(`A trusted proxy's ${header} does not end in an address, so it is counted as the client.`);
        // The client is unknown. It is counted with its proxy, but is in none of the ranges that the proxy is in.
        return client && { ...client, bytes: [] };
      }
      client = earlier;
      if (hops === undefined ? !this.isProxy(client) : hop === hops) break;
    }
    return client;
  }

  /** Says whether the peer is a trusted proxy. A peer on a Unix socket has no address, and counts as loopback. */
  trusts(request: AddressSource): boolean {
    const peer = this.trustsProxies ? this.parse(request.peer ?? '127.0.0.1') : undefined;
    return peer !== undefined && this.isProxy(peer);
  }

  parse(text: string | undefined): Address | undefined {
    return text === undefined ? undefined : this.parseText(text);
  }

  private warnOnce(message: string): void {
    this.warn?.(message);
    this.warn = undefined;
  }
}
