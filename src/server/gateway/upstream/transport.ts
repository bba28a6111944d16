// This is all that the rest of the gateway knows of the protocol that an upstream speaks.
import type { Buffer } from 'node:buffer';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import type { Fields } from '../fields.js';

export interface UpstreamRequest {
  readonly method: string;
  readonly path: string;
  /** Names are in lower case. Without a `host` among them, the upstream's own is sent. */
  readonly fields: Fields;
  readonly body: Buffer | Readable | undefined;
  readonly opensWebSocket: boolean;
  /**
   * This says which connection the request may get. One that can be retried takes `any`. One that cannot takes a `safe`
   * one, which the upstream is not about to close for being idle. A retry takes a `new` one.
   */
  readonly connection: 'any' | 'safe' | 'new';
  readonly responseMs: number;
  readonly idleMs: number;
}

export type FailureKind =
  /** The protocol cannot carry this request. */
  | 'unsendable'
  | 'timeout'
  /** The connection was closed or reset. */
  | 'lost'
  /** The connection was lost just as it was reused, so the upstream may have closed it for being idle. */
  | 'stale'
  /** The upstream says that it has not processed the request, as it does while it shuts down. */
  | 'unprocessed'
  /** The upstream is alive, but this request failed: its stream was reset, or its response's head was too large. */
  | 'rejected'
  /** There is no connection to be had, or the upstream does not speak the protocol. */
  | 'broken';

/** A call ends with `onEnd`, `onUpgrade` or `onFailure`. Only `onSent` may be called before `send` has returned. */
export interface CallListener {
  /** The request has begun to go out, so the upstream may act on it. */
  onSent(): void;
  onInterim(status: number, fields: Fields): void;
  /** If `hasBody` is false, `onEnd` follows at once. */
  onHead(status: number, fields: Fields, hasBody: boolean): void;
  /** Returns false to pause the response until the call's `resume`. */
  onData(chunk: Buffer): boolean;
  onEnd(trailers: Fields): void;
  onUpgrade(fields: Fields, socket: Socket): void;
  onFailure(kind: FailureKind, error: Error): void;
}

export interface UpstreamCall {
  resume(): void;
  /** Breaks the call off, unless it has ended. Its listener hears no more. */
  cancel(): void;
}

/** A pool holds the connections to one server. */
export interface ConnectionPool {
  send(request: UpstreamRequest, listener: CallListener): UpstreamCall;
  /** Closes each connection when it is free. Requests that come later are still served. */
  retire(): void;
}
