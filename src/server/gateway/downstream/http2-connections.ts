import { type IncomingHttpHeaders, METHODS, maxHeaderSize } from 'node:http';
import { createServer, type ServerHttp2Session, type ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { List } from '../../../base/list.js';
import type { DownstreamSettings } from '../../../policy/gateway-settings.js';
import type { Fields } from '../fields.js';
import { CONNECTION_WINDOW_BYTES, SESSION_OPTIONS, STREAM_WINDOW_BYTES } from '../http2-settings.js';
import { releaseStream } from '../release-stream.js';
import { ClientTimer } from './client-timer.js';
import type { ClientPeer, Downstream } from './downstream.js';
import { Http2Downstream } from './http2-downstream.js';

export const MAX_STREAMS = 1000;
/** A head that is a little too large gets a status. Node stops reading one of this size, and resets its stream. */
const MAX_READ_HEAD_BYTES = 4 * maxHeaderSize;

/** HTTP/2 allows any word as a method. A server that reads `post` as POST would get it past the rules for POST. */
const KNOWN_METHODS = new Set<unknown>(METHODS.filter((method) => method !== 'CONNECT'));

interface Connection {
  readonly socket: Socket;
  readonly session: ServerHttp2Session;
  /** A `Set` would do, but V8 keeps the former members of a busy one alive until the next full garbage collection. */
  readonly streams: List<Http2Downstream>;
  readonly timer: ClientTimer;
  requests: number;
}

/** The open HTTP/2 connections. The nghttp2 library inside Node bounds their resets, pings and invalid frames. */
export class Http2Connections {
  private readonly open = new Set<Connection>();
  private readonly handle: (client: Downstream) => void;
  /** This server never listens. It is given the connections that turn out to be HTTP/2. */
  private readonly server = createServer({
    ...SESSION_OPTIONS,
    settings: {
      maxConcurrentStreams: MAX_STREAMS,
      maxHeaderListSize: MAX_READ_HEAD_BYTES,
      initialWindowSize: STREAM_WINDOW_BYTES,
    },
  });

  constructor(handle: (client: Downstream) => void) {
    this.handle = handle;
  }

  add(socket: Socket, peer: ClientPeer): void {
    this.server.once('session', (session) => {
      const connection: Connection = { socket, session, streams: new List(), timer: new ClientTimer(), requests: 0 };
      this.open.add(connection);
      socket.once('close', () => this.open.delete(connection));
      session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
      session.on('stream', (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _flags: number, fields: Fields) =>
        this.accept(connection, peer, stream, headers, fields),
      );
    });
    // An HTTP/1.1 server lets a client close its half of a connection, but to HTTP/2 that means the client has left.
    socket.allowHalfOpen = false;
    this.server.emit('connection', socket);
  }

  /** Tells each client to open a new connection. The old one closes when its streams have ended. */
  retire(): void {
    for (const { session } of this.open) session.close();
  }

  sweep(now: number, settings: DownstreamSettings): void {
    for (const { socket, session, streams, timer, requests } of this.open) {
      let isWriting = false;
      for (const client of streams) {
        client.sweep(now, settings);
        isWriting ||= client.hasUnsentBytes;
      }
      if (isWriting && hasLostPeer(socket)) socket.destroy();
      const idleMs = timer.stalledMs(now, streams.first === undefined, requests);
      // A client has one more sweep in which to act on the GOAWAY that closing sends.
      if (session.closed && idleMs > 0 && socket.writableLength === 0) socket.destroy();
      else if (idleMs >= settings.idleMs) session.closed || session.destroyed ? socket.destroy() : session.close();
    }
  }

  private accept(
    connection: Connection,
    peer: ClientPeer,
    stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    fields: Fields,
  ): void {
    stream.on('error', ignore);
    // A request that was reset in the same packet is never seen by the rules or by an upstream.
    if (stream.closed || stream.destroyed) return;
    const client = new Http2Downstream(peer, stream, headers);
    connection.requests++;
    connection.streams.push(client);
    // Node ends the request's body even when the stream is reset, but it reports the reset first.
    stream.on('aborted', () => client.close());
    stream.on('close', () => {
      connection.streams.remove(client);
      client.close();
      releaseStream(stream);
    });
    const status = protocolErrorIn(headers, fields);
    if (status === undefined) this.handle(client);
    else client.send(status, []);
  }
}

/**
 * Node's HTTP/2 server reads nothing while a write is under way, and over TLS a write that a reset interrupts never
 * ends. No event then says that the client has left, so the kernel is asked. `remoteAddress` would give a cached answer.
 */
function hasLostPeer(socket: Socket): boolean {
  const { _handle: handle } = socket as { _handle?: { getpeername?(address: object): number } | null };
  return (handle?.getpeername?.({}) ?? 0) < 0;
}

/** Returns the status with which Node's HTTP/1.1 server would turn the same request away. */
function protocolErrorIn({ ':method': method, expect }: IncomingHttpHeaders, fields: Fields): number | undefined {
  let bytes = 0;
  for (const text of fields) bytes += text.length;
  if (bytes > maxHeaderSize) return 431;
  if (!KNOWN_METHODS.has(method)) return 400;
  return expect === undefined || expect.toLowerCase() === '100-continue' ? undefined : 417;
}

function ignore(): void {}
