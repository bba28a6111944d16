import { Buffer } from 'node:buffer';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { PassThrough } from 'node:stream';
import type { Dispatcher } from 'undici';
import { sendRefusal, whenEnded } from '../../adapters/node-http.js';
import { errorResponse } from '../../signals/refusal.js';
import { headersForClient } from './headers.js';

const BAD_GATEWAY = errorResponse(502, 'bad_gateway', 'The service could not be reached.');
const GATEWAY_TIMEOUT = errorResponse(504, 'gateway_timeout', 'The service took too long to answer.');
const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE']);
const CONNECTION_LOST = new Set<unknown>(['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE']);
const TIMED_OUT = new Set<unknown>(['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_CONNECT_TIMEOUT']);
const BODILESS = new Set([204, 304]);
const CLIENT_LEFT = new Error('The client left');
const NO_BYTES = Buffer.alloc(0);

export interface Upstream {
  readonly pool: Dispatcher;
  failed(error: Error): void;
}

/** One request on its way to an upstream and back. Both bodies stream, each at the pace of its reader. */
export class Exchange implements Dispatcher.DispatchHandler {
  private readonly upstream: Upstream;
  private readonly response: ServerResponse;
  private readonly ownHeaders: readonly string[];
  private readonly options: Dispatcher.DispatchOptions & { body: PassThrough | null };
  private controller: Dispatcher.DispatchController | undefined = undefined;
  private mayRetry: boolean;
  private ended = false;
  private bodyStarted = false;

  constructor(
    upstream: Upstream,
    response: ServerResponse,
    path: string,
    headers: string[],
    ownHeaders: readonly string[],
  ) {
    const request = response.req;
    const method = request.method as string;
    const body = bodyOf(request);
    this.upstream = upstream;
    this.response = response;
    this.ownHeaders = ownHeaders;
    this.options = { path, method, headers, body };
    this.mayRetry = body === null && IDEMPOTENT.has(method);
  }

  start(): void {
    whenEnded(this.response, () => {
      if (!this.ended) this.controller?.abort(CLIENT_LEFT);
      this.ended = true;
      // Undici leaves alone a body that it never began to send, which would stall the client's connection.
      this.options.body?.destroy();
    });
    this.upstream.pool.dispatch(this.options, this);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.controller = controller;
    if (this.ended) controller.abort(CLIENT_LEFT);
  }

  onResponseStart(_controller: unknown, status: number, headers: IncomingHttpHeaders): void {
    if (status < 200) return;
    this.response.writeHead(status, headersForClient(headers, this.ownHeaders));
    // Undici would fail these for lacking the body that their Content-Length describes.
    if (BODILESS.has(status)) this.onResponseEnd();
    else if (headers['content-length'] === undefined) setImmediate(() => this.sendHeaders());
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.bodyStarted = true;
    if (this.response.write(chunk) || controller.paused) return;
    controller.pause();
    this.response.once('drain', () => controller.resume());
  }

  onResponseEnd(): void {
    this.ended = true;
    this.response.end();
  }

  onResponseError(_controller: unknown, error: Error & { code?: string }): void {
    const { response, upstream } = this;
    if (this.ended || error === CLIENT_LEFT) return;
    // The upstream may have closed an idle connection just as it was reused.
    if (this.mayRetry && !response.headersSent && CONNECTION_LOST.has(error.code)) {
      this.mayRetry = false;
      upstream.pool.dispatch(this.options, this);
      return;
    }
    this.ended = true;
    upstream.failed(error);
    // Only a reset tells every client, even one that reads to the end of the connection, that the body is cut.
    if (response.headersSent) response.req.socket.resetAndDestroy();
    else sendRefusal(response, TIMED_OUT.has(error.code) ? GATEWAY_TIMEOUT : BAD_GATEWAY, this.ownHeaders);
  }

  /** Node keeps headers back for the first chunk, which in an event stream may be long in coming. */
  private sendHeaders(): void {
    // Not `flushHeaders`, which writes them as UTF-8 and so changes any that are not ASCII.
    if (!this.ended && !this.bodyStarted) this.response.write(NO_BYTES);
  }
}

/** Undici destroys a body that it gives up on. The request itself must survive that, to be answered. */
function bodyOf(request: IncomingMessage): PassThrough | null {
  const { 'content-length': length = '0', 'transfer-encoding': encoding } = request.headers;
  if (length === '0' && encoding === undefined) return null;
  return request.pipe(new PassThrough()).once('close', () => request.unpipe().resume());
}
