import type { IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import type { DownstreamSettings } from '../../../policy/gateway-settings.js';
import { cutOff } from '../../port-binding.js';
import { ClientTimer } from './client-timer.js';
import type { ClientPeer } from './downstream.js';
import { Http1Downstream, type RequestMode } from './http1-downstream.js';

/** A connection may have this many requests behind the one that is being answered, much as HTTP/2 bounds streams. */
const MAX_PIPELINED = 1000;

interface Connection {
  readonly peer: ClientPeer;
  readonly timer: ClientTimer;
  /** This is the latest request, until its response has been sent. */
  latest: Http1Downstream | undefined;
  /** This is the latest request with a body, which may still be arriving after the response has been sent. */
  upload: Http1Downstream | undefined;
  /** This counts the requests whose responses are waiting for their turn. */
  pipelined: number;
  isRetired: boolean;
}

/** The open HTTP/1.1 connections. It closes those whose clients are idle, stuck in a body, or not reading. */
export class Http1Connections {
  private readonly open = new Map<Socket, Connection>();

  add(socket: Socket, peer: ClientPeer): void {
    const timer = new ClientTimer();
    const connection: Connection = {
      peer,
      timer,
      latest: undefined,
      upload: undefined,
      pipelined: 0,
      isRetired: false,
    };
    this.open.set(socket, connection);
    // Node calls this after a connection's last response.
    socket.destroySoon = () => closeAfter(connection.upload?.response.req, socket);
    socket.once('close', () => this.open.delete(socket));
  }

  /** Returns `undefined` if the request's connection has closed, or is cut off for pipelining too deeply. */
  accept(request: IncomingMessage, response: ServerResponse, mode: RequestMode): Http1Downstream | undefined {
    const connection = this.open.get(request.socket);
    if (connection === undefined) return undefined;
    if (response.socket === null) {
      if (++connection.pipelined > MAX_PIPELINED) return void cutOff(request.socket);
      response.once('socket', () => connection.pipelined--);
    }
    const client = new Http1Downstream(connection.peer, request, response, mode);
    connection.latest = client;
    if (client.body !== undefined) connection.upload = client;
    if (connection.isRetired) client.isLast = true;
    return client;
  }

  /** Makes each open connection end with its next response, so that no client sends into a closing connection. */
  retire(): void {
    for (const connection of this.open.values()) {
      connection.isRetired = true;
      if (connection.latest !== undefined) connection.latest.isLast = true;
    }
  }

  sweep(now: number, { idleMs, requestMs }: DownstreamSettings): void {
    for (const [socket, connection] of this.open) {
      if (connection.latest?.response.writableFinished) connection.latest = undefined;
      if (connection.upload?.response.req.complete) connection.upload = undefined;
      const { latest, upload, timer } = connection;
      timer.checkBody(upload?.body, requestMs);
      const unread = socket.writableLength;
      // While the client has something to read, sending more does not count as progress.
      const progress = socket.bytesWritten - unread + (unread > 0 ? 0 : socket.bytesRead);
      const isWaiting = unread > 0 || latest === undefined || upload?.body?.isAwaited === true;
      const stalledMs = timer.stalledMs(now, isWaiting, progress);
      if (latest !== undefined) {
        if (stalledMs >= idleMs) cutOff(socket);
      } else if (stalledMs >= idleMs || (connection.isRetired && stalledMs > 0)) socket.destroy();
    }
  }
}

/**
 * To close with bytes unread is a reset, which can destroy the response before the client has read it. So the rest of
 * an upload is read and discarded first, within the client's timeouts.
 */
function closeAfter(upload: IncomingMessage | undefined, socket: Socket): void {
  const close = (): void => Socket.prototype.destroySoon.call(socket);
  if (upload === undefined || upload.complete) close();
  else {
    socket.end();
    upload.once('end', close).resume();
  }
}
