import { type ClientHttp2Session, connect as connectHttp2 } from 'node:http2';
import { connect as connectTcp, isIP, type LookupFunction, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import type { RouteSettings } from '../../../policy/gateway-settings.js';
import {
  CONNECTION_WINDOW_BYTES,
  MAX_RESPONSE_HEAD_BYTES,
  SESSION_OPTIONS,
  STREAM_WINDOW_BYTES,
} from '../http2-settings.js';
import { Http2Call, type StreamOwner } from './http2-call.js';
import type { CallListener, ConnectionPool, FailureKind, UpstreamCall, UpstreamRequest } from './transport.js';

/** A connection carries at most this many streams, however many more the server would allow. */
const MAX_STREAMS = 1000;
/**
 * Servers drop a connection on which many streams are reset, with everyone's calls on it. So a connection takes no new
 * streams after this many have been cancelled.
 */
const MAX_CANCELLED = 100;
/** Stream numbers run out after 2^30 requests. */
const MAX_REQUESTS = 2 ** 29;
/** An HTTP/2 server gives notice before it closes a connection, so an idle one can safely be kept for long. */
const DEFAULT_KEEP_ALIVE_MS = 60_000;
const TCP_KEEP_ALIVE_MS = 60_000;

const OPTIONS = {
  ...SESSION_OPTIONS,
  settings: { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES, maxHeaderListSize: MAX_RESPONSE_HEAD_BYTES },
};

/** The HTTP/2 connections to one server. It opens another when those that it has are full. */
export class Http2Pool implements ConnectionPool {
  private readonly origin: string;
  private readonly lookup: LookupFunction | undefined;
  private readonly settings: RouteSettings;
  private connections: Http2Connection[] = [];
  /** A new connection is expected to allow as many streams as the last one did. */
  private maxStreams = 100;
  private isRetired = false;

  constructor(origin: string, lookup: LookupFunction | undefined, settings: RouteSettings) {
    this.origin = origin;
    this.lookup = lookup;
    this.settings = settings;
  }

  send(request: UpstreamRequest, listener: CallListener): UpstreamCall {
    const call = new Http2Call(request, listener);
    this.assign(call);
    return call;
  }

  retire(): void {
    this.isRetired = true;
    for (const connection of this.connections) connection.retire();
  }

  private assign(call: Http2Call): void {
    const { keepAliveMs = DEFAULT_KEEP_ALIVE_MS } = this.settings;
    const connection = this.connections.find(hasRoom) ?? this.open(keepAliveMs);
    connection.add(call);
    if (this.isRetired || keepAliveMs === 0) connection.retire();
  }

  private open(keepAliveMs: number): Http2Connection {
    const { connectMs } = this.settings;
    const connection = new Http2Connection(this.origin, this.connect(), this.maxStreams, connectMs, keepAliveMs);
    connection.onReady = (maxStreams, surplus) => {
      this.maxStreams = maxStreams;
      for (const call of surplus) this.assign(call);
    };
    this.connections = [...this.connections.filter(({ isUsable }) => isUsable), connection];
    return connection;
  }

  private connect(): Socket {
    const url = new URL(this.origin);
    const host = urlToHttpOptions(url).hostname as string;
    if (url.protocol === 'http:') return connectTcp({ host, lookup: this.lookup, port: Number(url.port || 80) });
    const { verify = true, servername = isIP(host) ? '' : host, ...credentials } = this.settings.config.tls ?? {};
    const tls = { ...credentials, servername, rejectUnauthorized: verify, ALPNProtocols: ['h2'] };
    return connectTls({ ...tls, host, lookup: this.lookup, port: Number(url.port || 443) });
  }
}

function hasRoom(connection: Http2Connection): boolean {
  return connection.isUsable && connection.load < connection.maxStreams;
}

/**
 * One HTTP/2 connection. Its calls wait for the server's settings, so that none is sent to a server that speaks
 * another protocol, or beyond the number of streams that the server allows.
 */
class Http2Connection implements StreamOwner {
  readonly session: ClientHttp2Session;
  /** This counts the calls that are waiting or under way. */
  load = 0;
  maxStreams: number;
  /** This is given the waiting calls that the server has no room for. */
  onReady: ((maxStreams: number, surplus: readonly Http2Call[]) => void) | undefined = undefined;
  private readonly socket: Socket;
  private readonly keepAliveMs: number;
  /** The list is dropped when the connection is ready, or has failed. */
  private waiting: Http2Call[] | undefined = [];
  /** This times the connecting at first, and after that each idle spell. */
  private timer: NodeJS.Timeout;
  private requests = 0;
  private cancelled = 0;
  private isRetired = false;

  constructor(origin: string, socket: Socket, maxStreams: number, connectMs: number, keepAliveMs: number) {
    this.socket = socket.setKeepAlive(true, TCP_KEEP_ALIVE_MS);
    this.maxStreams = maxStreams;
    this.keepAliveMs = keepAliveMs;
    this.timer = setTimeout(() => this.fail('timeout', new Error(`No connection after ${connectMs} ms`)), connectMs);
    this.session = connectHttp2(origin, { ...OPTIONS, createConnection: () => socket })
      .on('remoteSettings', ({ maxConcurrentStreams = MAX_STREAMS }) => this.receiveSettings(maxConcurrentStreams))
      .on('error', (error) => this.fail('broken', isProtocolError(error) ? notHttp2() : error))
      .on('close', () => this.fail('broken', notHttp2()));
  }

  get isUsable(): boolean {
    return !this.isRetired && !this.session.closed && !this.session.destroyed;
  }

  add(call: Http2Call): void {
    this.load++;
    if (++this.requests >= MAX_REQUESTS) this.retire();
    if (this.waiting === undefined) this.start(call);
    else this.waiting.push(call);
  }

  /** Takes no more calls, and closes when those that it has are over. */
  retire(): void {
    this.isRetired = true;
    if (this.load === 0) this.close();
  }

  streamClosed(): void {
    if (--this.load > 0) return;
    if (this.isUsable) this.timer.refresh();
    else this.close();
  }

  streamCancelled(): void {
    if (++this.cancelled >= MAX_CANCELLED) this.retire();
  }

  /** The connection may be dead without a word, and would then swallow every later request too. */
  streamTimedOut(): void {
    this.retire();
  }

  private start(call: Http2Call): void {
    if (!call.start(this)) this.streamClosed();
  }

  private receiveSettings(maxStreams: number): void {
    const { waiting } = this;
    // A server that allows no streams for now gets one, which waits or is refused, so that connections do not multiply.
    this.maxStreams = Math.max(1, Math.min(maxStreams, MAX_STREAMS));
    if (waiting === undefined || this.session.destroyed) return;
    this.waiting = undefined;
    this.session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.load === 0 && this.retire(), this.keepAliveMs).unref();
    const surplus = waiting.splice(this.maxStreams);
    this.load -= surplus.length;
    for (const call of waiting) this.start(call);
    this.onReady?.(this.maxStreams, surplus);
  }

  /** Fails the calls that are still waiting. Those that have a stream hear of the failure from that. */
  private fail(kind: FailureKind, error: Error): void {
    const { waiting = [] } = this;
    this.waiting = undefined;
    this.isRetired = true;
    clearTimeout(this.timer);
    this.socket.destroy();
    for (const call of waiting) call.fail(kind, error);
  }

  /** A dead connection would never finish closing, so the socket does not wait for the server. */
  private close(): void {
    clearTimeout(this.timer);
    this.session.destroy();
    setImmediate(() => this.socket.destroy());
  }
}

function isProtocolError({ code }: NodeJS.ErrnoException): boolean {
  return code?.startsWith('ERR_HTTP2') ?? false;
}

function notHttp2(): Error {
  return new Error('It did not answer in HTTP/2');
}
