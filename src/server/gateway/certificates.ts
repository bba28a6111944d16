import { X509Certificate } from 'node:crypto';
import { createSecureContext, type SecureContext, type SecureContextOptions } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { ListenerTls } from '../../policy/gateway-tls.js';

/** What the gateway shows to clients, and what it asks of them. */
export class Certificates {
  readonly main: SecureContextOptions;
  /** How it treats client certificates. A running server cannot change this. */
  readonly handshake: 'anonymous' | 'asks' | 'insists';
  private readonly config: ListenerTls;
  private readonly others: readonly { readonly names: X509Certificate; readonly context: SecureContext }[];

  constructor(config: ListenerTls) {
    const { cert, key, clientCa: ca, requireClientCert, others = [] } = config;
    this.config = config;
    this.main = { cert, key, ca };
    this.handshake = ca === undefined ? 'anonymous' : requireClientCert ? 'insists' : 'asks';
    this.others = others.map((other) => ({
      names: new X509Certificate(other.cert),
      context: createSecureContext({ ...other, ca }),
    }));
  }

  /** `undefined` leaves the main certificate in place. */
  otherFor(host: string): SecureContext | undefined {
    return this.others.find(({ names }) => names.checkHost(host) !== undefined)?.context;
  }

  equals(other: Certificates): boolean {
    return isDeepStrictEqual(this.config, other.config);
  }
}
