import { memoized } from '../base/memo.js';
import { type Address, parseAddress, rangeTest } from './address.js';
import type { RequestView } from './request.js';
import type { TrustedProxies } from './schema/settings.js';

const FORWARDED_FOR = 'x-forwarded-for';

type Source = Pick<RequestView, 'peer' | 'header' | 'forwardedClient'>;

/** Finds the client's address, believing forwarding headers only as far as the proxies are trusted. */
export class AddressReader {
  private readonly trust: TrustedProxies | undefined;
  private readonly isProxy: (address: Address) => boolean;
  private warn: ((message: string) => void) | undefined;
  /** Parsing costs more than the rest of a decision, and the same addresses keep coming. */
  private readonly parseText: (text: string) => Address | undefined;

  /** `warn` is called once at most. */
  constructor(trust: TrustedProxies | undefined, ipv6Prefix: number, warn: (message: string) => void) {
    const ranges = trust === undefined || Array.isArray(trust) ? (trust ?? []) : trust.from;
    this.trust = trust;
    this.isProxy = ranges === undefined ? () => true : rangeTest(ranges);
    this.parseText = memoized((text) => parseAddress(text, ipv6Prefix));
    this.warn = warn;
  }

  read(request: Source): Address | undefined {
    const { trust } = this;
    const forwarded = trust === undefined ? this.parse(request.forwardedClient?.()) : undefined;
    if (forwarded !== undefined) return forwarded;
    const peer = this.parse(request.peer);
    if (trust === undefined || !this.trusts(request)) {
      // With no peer there is nothing to share: counting by address fails, with the fix.
      if (this.warn && request.peer && request.header(FORWARDED_FOR) !== undefined) this.explain(request.peer);
      return peer;
    }
    const { header = FORWARDED_FOR, hops = undefined } = Array.isArray(trust) ? {} : { hops: 1, ...trust };
    const chain = request.header(header)?.split(',') ?? [];
    // Each proxy appends the address that it saw, so only the right end can be believed.
    let client = peer;
    for (let hop = 1; hop <= chain.length; hop++) {
      const earlier = this.parse(chain[chain.length - hop]);
      if (earlier === undefined) break;
      client = earlier;
      if (hops === undefined ? !this.isProxy(client) : hop === hops) break;
    }
    return client;
  }

  /** Whether the peer is a trusted proxy. One on a Unix socket, which has no address, is as near as loopback. */
  trusts(request: Source): boolean {
    const peer = this.trust && this.parse(request.peer ?? '127.0.0.1');
    return peer !== undefined && this.isProxy(peer);
  }

  parse(text: string | undefined): Address | undefined {
    return text === undefined ? undefined : this.parseText(text);
  }

  private explain(peer: string): void {
    this.warn?.(
      `Ignoring X-Forwarded-For from ${peer}, which is not a trusted proxy. ` +
        'If it is your proxy, add its address or range to trustedProxies; until then its clients share one limit.',
    );
    this.warn = undefined;
  }
}
