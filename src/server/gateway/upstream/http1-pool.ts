import type { LookupFunction } from 'node:net';
import { buildConnector, type Client } from 'undici';
import type { Clock } from '../../../base/clock.js';
import type { RouteSettings } from '../../../policy/gateway-settings.js';
import { MAX_RESPONSE_HEAD_BYTES } from '../http2-settings.js';
import { failureKindOf, Http1Connection } from './http1-connection.js';
import type { CallListener, ConnectionPool, UpstreamCall, UpstreamRequest } from './transport.js';

/** Beyond this number, connections that a peak left behind are closed at once, and not when they time out. */
const MAX_IDLE = 4096;
/** A connection is kept this long when neither the policy nor the upstream names a time. */
const DEFAULT_KEEP_ALIVE_MS = 4000;
/** A connection is closed this long before the time in its `Keep-Alive` header. */
const KEEP_ALIVE_MARGIN_MS = 1000;
/** Servers count their idle timeouts in seconds, so a connection is taken to last this long unless one has not. */
const SAFE_IDLE_MS = 750;
/** A connection that closes sooner than this was not closed for being idle. */
const MIN_IDLE_TIMEOUT_MS = 50;

/**
 * The HTTP/1.1 connections to one server.
 *
 * A request that is sent just as the server closes an idle connection is lost. So a request that cannot be sent
 * twice never gets a connection that may be near the server's idle timeout.
 */
export class Http1Pool implements ConnectionPool {
  private readonly origin: string;
  private readonly clock: Clock;
  private readonly options: Client.Options;
  private readonly connect: buildConnector.connector;
  private readonly isKeepAliveSet: boolean;
  /** It is a stack, so that spare connections time out. Undici's own pool searches all of them for each request. */
  private readonly idle: Http1Connection[] = [];
  /** This is the shortest idle time after which the server has closed a connection. */
  private idleTimeoutMs = Infinity;
  private isRetired = false;

  constructor(origin: string, lookup: LookupFunction | undefined, settings: RouteSettings, clock: Clock) {
    const { config, connectMs, keepAliveMs } = settings;
    const { verify = true, servername, ...credentials } = config.tls ?? {};
    const connect = buildConnector({ ...credentials, lookup, rejectUnauthorized: verify, timeout: connectMs });
    this.origin = origin;
    this.clock = clock;
    this.isKeepAliveSet = keepAliveMs !== undefined;
    // Undici would ask for the name in the Host header, which with `preserveHost` is the client's to choose.
    this.connect = (target, callback) => connect({ ...target, servername }, callback);
    this.options = {
      maxHeaderSize: MAX_RESPONSE_HEAD_BYTES,
      keepAliveTimeoutThreshold: KEEP_ALIVE_MARGIN_MS,
      ...keepAliveOptions(keepAliveMs),
    };
  }

  send(request: UpstreamRequest, listener: CallListener): UpstreamCall {
    return (this.takeIdle(request.connection) ?? this.open()).send(request, listener);
  }

  retire(): void {
    this.isRetired = true;
    for (const { client } of this.idle.splice(0)) void client.close();
  }

  private takeIdle(wanted: UpstreamRequest['connection']): Http1Connection | undefined {
    const connection = wanted === 'new' ? undefined : this.idle.pop();
    if (connection === undefined) return undefined;
    const idleMs = this.clock.now() - connection.idleSince;
    // This connection has outlived what looked like a timeout, so that was something else, such as a restart.
    if (idleMs > 2 * this.idleTimeoutMs) this.idleTimeoutMs = Infinity;
    if (wanted === 'any' || idleMs < this.safeIdleMs(connection)) {
      connection.reusedAfterMs = idleMs;
      return connection;
    }
    // It is closed, because a server with one thread would wait on it and leave the new connection unserved.
    void connection.client.destroy();
    return undefined;
  }

  private open(): Http1Connection {
    const connection = new Http1Connection(this.origin, this.options, this.connect, (free) => this.giveBack(free));
    connection.client.on('disconnect', (_origin, _targets, error) => this.disconnected(connection, error));
    return connection;
  }

  private giveBack(connection: Http1Connection): void {
    connection.idleSince = this.clock.now();
    if (this.isRetired || this.idle.length >= MAX_IDLE) void connection.client.close();
    else this.idle.push(connection);
  }

  private safeIdleMs({ announcesTimeout }: Http1Connection): number {
    return Math.min(this.idleTimeoutMs / 2, announcesTimeout || this.isKeepAliveSet ? Infinity : SAFE_IDLE_MS);
  }

  private disconnected(connection: Http1Connection, error: Error): void {
    const index = this.idle.indexOf(connection);
    const idleMs = index === -1 ? (connection.reusedAfterMs ?? 0) : this.clock.now() - connection.idleSince;
    if (index !== -1) this.idle.splice(index, 1);
    // If a request is waiting to be sent, undici connects again for it.
    connection.reusedAfterMs = undefined;
    if (failureKindOf(error) === 'lost' && idleMs >= MIN_IDLE_TIMEOUT_MS) {
      this.idleTimeoutMs = Math.min(this.idleTimeoutMs, idleMs);
    }
  }
}

function keepAliveOptions(keepAliveMs: number | undefined): Client.Options {
  if (keepAliveMs === undefined) return { keepAliveTimeout: DEFAULT_KEEP_ALIVE_MS };
  return keepAliveMs === 0 ? { pipelining: 0 } : { keepAliveTimeout: keepAliveMs, keepAliveMaxTimeout: keepAliveMs };
}
