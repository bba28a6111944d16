import type { Buffer } from 'node:buffer';
import { type ClientHttp2Session, type ClientHttp2Stream, constants, type OutgoingHttpHeaders } from 'node:http2';
import { addAbortSignal, Readable } from 'node:stream';
import { type Fields, NO_FIELDS, toHttp2Headers } from '../fields.js';
import { releaseStream } from '../release-stream.js';
import type { CallListener, FailureKind, UpstreamCall, UpstreamRequest } from './transport.js';

const { NGHTTP2_CANCEL, NGHTTP2_FLAG_END_STREAM, NGHTTP2_REFUSED_STREAM } = constants;
const WITH_BODY = { endStream: false };
const WITHOUT_BODY = { endStream: true };

/** A call tells its connection how its stream has ended. */
export interface StreamOwner {
  readonly session: ClientHttp2Session;
  streamClosed(): void;
  streamCancelled(): void;
  streamTimedOut(): void;
}

type Head = { readonly ':status'?: number | undefined };

/** One request to an upstream over HTTP/2. It waits until its pool has a connection for it. */
export class Http2Call implements UpstreamCall {
  private readonly request: UpstreamRequest;
  private listener: CallListener | undefined;
  private owner!: StreamOwner;
  private stream: ClientHttp2Stream | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  private timerMs = 0;
  private hasHead = false;
  /** Whether the upstream has sent the end of its response, of which some may not have been read yet. */
  private isWhole = false;
  private trailers = NO_FIELDS;
  private error: Error | undefined = undefined;

  constructor(request: UpstreamRequest, listener: CallListener) {
    this.request = request;
    this.listener = listener;
  }

  /** Returns false if no stream was opened, because the call has been cancelled or cannot be sent. */
  start(owner: StreamOwner): boolean {
    const { body, responseMs, idleMs } = this.request;
    if (this.listener === undefined) return false;
    try {
      this.stream = owner.session.request(headersOf(this.request), body === undefined ? WITHOUT_BODY : WITH_BODY);
    } catch (error) {
      const isClosing = owner.session.closed || owner.session.destroyed;
      queueMicrotask(() => this.fail(isClosing ? 'unprocessed' : 'unsendable', error as Error));
      return false;
    }
    this.owner = owner;
    this.watch(this.stream);
    this.listener.onSent();
    if (body instanceof Readable) {
      this.setTimer(idleMs);
      body.on('data', () => this.timer?.refresh()).on('end', () => this.hasHead || this.setTimer(responseMs));
      body.pipe(this.stream);
    } else {
      this.setTimer(responseMs);
      if (body !== undefined) this.stream.end(body);
    }
    return true;
  }

  resume(): void {
    this.timer?.refresh();
    this.stream?.resume();
  }

  cancel(): void {
    this.finish();
  }

  fail(kind: FailureKind, error: Error): void {
    this.finish()?.onFailure(kind, error);
  }

  private watch(stream: ClientHttp2Stream): void {
    // Node ends a stream's data in the same way whether the upstream has finished it or reset it. The only difference
    // is that a reset closes the stream first.
    stream.push = (chunk) => {
      if (chunk === null && !stream.closed && !stream.destroyed) this.isWhole = true;
      return Readable.prototype.push.call(stream, chunk);
    };
    stream.on('headers', (head: Head, _flags: number, fields: Fields) => {
      this.listener?.onInterim(head[':status'] ?? 0, fields);
    });
    stream.on('response', (head: Head, flags: number, fields: Fields) => this.receiveHead(stream, head, flags, fields));
    stream.on('trailers', (_head: Head, _flags: number, fields: Fields) => {
      this.trailers = fields;
    });
    stream.on('end', () => this.isWhole && this.hasHead && this.finish()?.onEnd(this.trailers));
    stream.on('error', (error) => {
      this.error = error;
    });
    stream.on('close', () => {
      this.closed(stream);
      stream.push = Readable.prototype.push;
      releaseStream(stream);
    });
    // A stream that the upstream resets without an error code closes only when it has been read to its end.
    stream.read(0);
  }

  private receiveHead(stream: ClientHttp2Stream, head: Head, flags: number, fields: Fields): void {
    const hasBody = (flags & NGHTTP2_FLAG_END_STREAM) === 0;
    this.hasHead = true;
    this.listener?.onHead(head[':status'] as number, fields, hasBody);
    if (!hasBody) this.finish()?.onEnd(NO_FIELDS);
    if (this.listener === undefined) return;
    this.setTimer(this.request.idleMs);
    stream.on('data', (chunk: Buffer) => {
      this.timer?.refresh();
      if (this.listener?.onData(chunk) === false) stream.pause();
    });
  }

  private closed(stream: ClientHttp2Stream): void {
    this.owner.streamClosed();
    if (this.listener === undefined) return;
    if (this.isWhole && this.hasHead) {
      // The connection has closed while a slow client still had the end of the response to read.
      const rest = stream.removeAllListeners('data').read(stream.readableLength) as Buffer | null;
      if (rest !== null) this.listener.onData(rest);
      this.finish()?.onEnd(this.trailers);
    } else if (stream.rstCode === NGHTTP2_REFUSED_STREAM && !this.hasHead) {
      this.fail('unprocessed', new Error('It refused the stream'));
    } else if (this.owner.session.destroyed) this.fail('lost', this.error ?? new Error('The connection was lost'));
    else this.fail('rejected', this.error ?? new Error('It reset the stream'));
  }

  private setTimer(ms: number): void {
    if (this.listener === undefined) return;
    if (ms === this.timerMs) this.timer?.refresh();
    else {
      clearTimeout(this.timer);
      this.timerMs = ms;
      this.timer = setTimeout(() => this.timeOut(), ms);
    }
  }

  private timeOut(): void {
    // The silence is the client's doing, and `resume` starts the timer again.
    if (this.stream?.isPaused()) return;
    this.fail('timeout', new Error(`It was silent for ${this.timerMs} ms`));
    this.owner.streamTimedOut();
  }

  /** Lets go of the stream, and returns the listener, which is to hear one last event. */
  private finish(): CallListener | undefined {
    const { listener, stream } = this;
    if (listener === undefined) return undefined;
    this.listener = undefined;
    clearTimeout(this.timer);
    this.timer = undefined;
    if (stream === undefined || stream.destroyed) return listener;
    if (stream.closed || (this.isWhole && stream.writableFinished)) stream.resume();
    else {
      // `close` would first end an unfinished body, which the upstream would then take for a whole one.
      if (stream.writableFinished) stream.close(NGHTTP2_CANCEL);
      else addAbortSignal(AbortSignal.abort(), stream);
      this.owner.streamCancelled();
    }
    return listener;
  }
}

function headersOf({ method, path, fields }: UpstreamRequest): OutgoingHttpHeaders {
  // The gateway passes trailers on, and gRPC servers want to be told so.
  const headers = toHttp2Headers(fields, { ':method': method, ':path': path, te: 'trailers' });
  if (headers.host === undefined) return headers;
  const { host, ...others } = headers;
  return host === '' ? others : { ...others, ':authority': host };
}
