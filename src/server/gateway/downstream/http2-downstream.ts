import type { Buffer } from 'node:buffer';
import type { IncomingHttpHeaders } from 'node:http';
import { constants, type ServerHttp2Stream } from 'node:http2';
import type { Linked } from '../../../base/list.js';
import type { DownstreamSettings } from '../../../policy/gateway-settings.js';
import { type Fields, toHttp2Headers } from '../fields.js';
import { isGrpc } from '../grpc.js';
import { ClientTimer } from './client-timer.js';
import { type ClientPeer, Downstream } from './downstream.js';
import { RequestBody } from './request-body.js';

const WITH_TRAILERS = { waitForTrailers: true };
const WITHOUT_BODY = { endStream: true };

export class Http2Downstream extends Downstream implements Linked<Http2Downstream> {
  gone = false;
  previous: Http2Downstream | undefined = undefined;
  next: Http2Downstream | undefined = undefined;
  private readonly stream: ServerHttp2Stream;
  private onGone: (() => void) | undefined = undefined;
  private timer: ClientTimer | undefined = undefined;
  private bytesWritten = 0;
  private expectsContinue: boolean;

  constructor(peer: ClientPeer, stream: ServerHttp2Stream, headers: IncomingHttpHeaders) {
    const body = stream.endAfterHeaders ? undefined : new RequestBody(stream);
    super(peer, headers[':method'] as string, headers[':path'] as string, headers, body);
    this.stream = stream;
    this.expectsContinue = headers.expect !== undefined;
  }

  get isHttp2(): boolean {
    return true;
  }

  /** The gateway does not offer WebSocket over HTTP/2, so clients open an HTTP/1.1 connection for it. */
  get opensWebSocket(): boolean {
    return false;
  }

  get hasOneHost(): boolean {
    const { host, ':authority': authority } = this.headers;
    return host === undefined || authority === undefined || host.toLowerCase() === `${authority}`.toLowerCase();
  }

  get hasUnsentBytes(): boolean {
    return this.stream.writableLength > 0;
  }

  /** The rules see the headers that the same request would have in HTTP/1.1. */
  override header(name: string): string | undefined {
    if (name === 'host') return super.header(':authority') ?? this.headers.host;
    if (name !== 'transfer-encoding') return super.header(name);
    return this.body !== undefined && this.headers['content-length'] === undefined ? 'chunked' : undefined;
  }

  whenGone(listener: () => void): void {
    const earlier = this.onGone;
    if (this.gone) listener();
    else if (earlier === undefined) this.onGone = listener;
    else {
      this.onGone = () => {
        earlier();
        listener();
      };
    }
  }

  /** Ends the exchange. The stream may stay open a little longer, if the client is still sending. */
  close(): void {
    const { onGone } = this;
    this.gone = true;
    this.onGone = undefined;
    onGone?.();
  }

  inviteBody(): void {
    if (this.expectsContinue && this.isOpen) this.stream.additionalHeaders({ ':status': 100 });
    this.expectsContinue = false;
  }

  /** There is nothing to do, because `sweep` closes every stream that stays open after its response. */
  rejectBody(): void {}

  sendInterim(status: number, fields: Fields): void {
    if (this.isOpen) this.stream.additionalHeaders(toHttp2Headers(fields, { ':status': status }));
  }

  send(status: number, fields: string[], text?: string): void {
    if (!this.isOpen) return;
    const headers = toHttp2Headers(fields, { ':status': status });
    // HTTP/2 clients take a 204 with a length for a broken response.
    if (status === 204) headers['content-length'] = undefined;
    this.stream.respond(headers, text === undefined ? WITHOUT_BODY : undefined);
    if (!this.stream.writableEnded) this.stream.end(text, 'latin1');
    this.afterEnd();
  }

  sendHead(status: number, fields: string[]): void {
    if (!this.isOpen) return;
    const headers = toHttp2Headers(fields, { ':status': status });
    // Waiting for trailers costs a frame, so a body with a length is taken to have none, as in HTTP/1.1.
    const mayHaveTrailers = headers['content-length'] === undefined || isGrpc(headers['content-type'] as string);
    this.stream.respond(headers, mayHaveTrailers ? WITH_TRAILERS : undefined);
  }

  write(chunk: Buffer): boolean {
    this.bytesWritten += chunk.length;
    // Node has already ended a response that may have no body, such as one to HEAD.
    return this.stream.writableEnded || this.stream.write(chunk);
  }

  whenDrained(resume: () => void): void {
    this.stream.once('drain', resume);
  }

  end(trailers: Fields): void {
    const { stream } = this;
    if (trailers.length > 0) stream.on('wantTrailers', () => stream.sendTrailers(toHttp2Headers(trailers)));
    if (!stream.writableEnded) stream.end();
    this.afterEnd();
  }

  /** `close` would first end the stream in the ordinary way, so that the body would look whole. */
  abort(): void {
    this.stream.destroy(new Error('The response was broken off'));
  }

  switchProtocols(): never {
    throw new Error('An HTTP/2 stream cannot switch protocols');
  }

  /** Resets the stream if its client has stopped sending or reading, or goes on sending after the response. */
  sweep(now: number, { idleMs, requestMs }: DownstreamSettings): void {
    const { stream, body } = this;
    this.timer ??= new ClientTimer();
    if (this.gone) {
      if (this.timer.stalledMs(now, true, -1) === 0) return;
      stream.close(constants.NGHTTP2_NO_ERROR);
      return;
    }
    this.timer.checkBody(body, requestMs);
    const unread = stream.writableLength;
    const progress = this.bytesWritten - unread + (unread > 0 ? 0 : (body?.size ?? 0));
    const isWaiting = unread > 0 || stream.writableEnded || body?.isAwaited === true;
    if (this.timer.stalledMs(now, isWaiting, progress) >= idleMs) this.abort();
  }

  private get isOpen(): boolean {
    return !this.stream.closed && !this.stream.destroyed;
  }

  /** A stream closes only when both sides have ended, but the exchange must not wait for an unfinished body. */
  private afterEnd(): void {
    const { stream, body } = this;
    this.hasEnded = true;
    if (body === undefined || stream.readableEnded) return;
    if (stream.writableFinished) this.close();
    else stream.once('finish', () => this.close());
  }
}
