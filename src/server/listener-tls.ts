import { X509Certificate } from 'node:crypto';
import { createServer, type RequestListener, type Server, type ServerOptions } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { createSecureContext, type SecureContext, type TlsOptions, type Server as TlsServer } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { OptionError } from '../base/errors.js';
import type { ListenerTlsConfig } from '../policy/tls-schema.js';
import { connectionRetirer } from './retire-connections.js';

interface NamedCertificate {
  readonly names: X509Certificate;
  readonly context: SecureContext;
}

/** Holds the certificates that one section's ports show to clients, and replaces them on a reload. */
export class ListenerTls {
  private readonly section: string;
  private readonly servers: TlsServer[] = [];
  private readonly retirers: (() => void)[] = [];
  private config: ListenerTlsConfig | undefined;
  private others: readonly NamedCertificate[];

  /** With no `config`, the servers are plain. */
  constructor(section: string, config: ListenerTlsConfig | undefined) {
    this.section = section;
    this.config = config;
    this.others = otherCertificates(config);
  }

  get isOn(): boolean {
    return this.config !== undefined;
  }

  /** Creates a server by one of the two functions, as the section has `tls` or not. */
  createServer<Plain, Secure extends TlsServer>(
    plain: () => Plain,
    secure: (options: TlsOptions) => Secure,
  ): Plain | Secure {
    if (this.config === undefined) return plain();
    const { cert, key, clientCa: ca, requireClientCert = false } = this.config;
    const server = secure({
      cert,
      key,
      ca,
      requestCert: ca !== undefined,
      rejectUnauthorized: requireClientCert,
      SNICallback: (host, use) => use(null, this.others.find(({ names }) => names.checkHost(host))?.context),
    });
    this.servers.push(server);
    return server;
  }

  /** Whoever gives no `handle` takes care of the server's connections, and must call `onNewClientCa`. */
  createHttpServer(options: ServerOptions & TlsOptions, handle?: RequestListener): Server {
    const server = this.createServer(
      () => createServer(options, handle),
      (tls) => createHttpsServer({ ...options, ...tls }, handle),
    );
    if (handle !== undefined && this.config?.clientCa !== undefined) this.onNewClientCa(connectionRetirer(server));
    return server;
  }

  /** A certificate is checked only when its connection opens, so the open ones must end when the authorities change. */
  onNewClientCa(retireConnections: () => void): void {
    this.retirers.push(retireConnections);
  }

  /** Returns a function that switches to `next`. */
  prepare(next: ListenerTlsConfig | undefined): () => void {
    const old = this.config;
    if (clientAuthOf(old) !== clientAuthOf(next)) {
      const field = `${this.section}.tls`;
      throw new OptionError(`turning ${field}, its clientCa or its requireClientCert on or off needs a restart`);
    }
    if (next === undefined || isDeepStrictEqual(old, next)) return () => {};
    const others = otherCertificates(next);
    return () => {
      this.config = next;
      this.others = others;
      for (const server of this.servers) server.setSecureContext({ cert: next.cert, key: next.key, ca: next.clientCa });
      if (next.clientCa !== old?.clientCa) for (const retire of this.retirers) retire();
    };
  }
}

function otherCertificates(config: ListenerTlsConfig | undefined): NamedCertificate[] {
  return (config?.others ?? []).map((other) => ({
    names: new X509Certificate(other.cert),
    context: createSecureContext({ ...other, ca: config?.clientCa }),
  }));
}

/** Says how client certificates are treated, which a running server cannot change. */
function clientAuthOf(config: ListenerTlsConfig | undefined): 'none' | 'optional' | 'required' | undefined {
  if (config === undefined) return undefined;
  return config.clientCa === undefined ? 'none' : config.requireClientCert ? 'required' : 'optional';
}
