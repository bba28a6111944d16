// Translation to and from node:http, for every framework that is built on it.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { RejectedError } from '../base/errors.js';
import type { Eventually } from '../base/eventually.js';
import { EXPOSE_HEADERS } from '../rules/cors.js';
import type { RequestView } from '../rules/request.js';
import type { RuleSet } from '../rules/rule-set.js';
import type { RateLimitInfo, Verdict } from '../rules/verdict.js';
import { type HttpRefusal, overloadResponse } from '../signals/refusal.js';

declare module 'http' {
  interface IncomingMessage {
    /** Set once a rule has counted the request. */
    rateLimit?: RateLimitInfo;
  }
}

// Express gives every request and response a hidden class of its own. A plain `request.method` then misses V8's
// inline cache each time and pays to rebuild it, where `Reflect` only looks the property up.
const { get, set } = Reflect;

export class NodeRequest implements RequestView<IncomingMessage> {
  readonly method: string;
  readonly target: string;
  readonly peer: string | undefined;
  readonly native: IncomingMessage;
  private readonly socket: IncomingMessage['socket'];
  private readonly headers: IncomingMessage['headers'];
  private readonly response: ServerResponse | undefined;

  constructor(request: IncomingMessage, response: ServerResponse | undefined, target: string = request.url ?? '/') {
    this.method = get(request, 'method') ?? 'GET';
    this.target = target;
    this.socket = get(request, 'socket');
    this.peer = this.socket.remoteAddress;
    this.native = request;
    this.headers = get(request, 'headers');
    this.response = response;
  }

  header(name: string): string | undefined {
    const value = this.headers[name];
    return typeof value === 'string' ? value : Array.isArray(value) ? value.join(', ') : undefined;
  }

  whenGone(listener: () => void): void {
    if (this.response !== undefined) whenEnded(this.response, () => this.gone && listener());
  }

  get gone(): boolean {
    // Node ends its side as soon as the client does, a turn or two before the connection closes.
    return !this.socket.writable;
  }
}

/** Says whether the request may go on. If not, it has been answered, or its client has left. */
export function guard(rules: RuleSet, request: NodeRequest, response: ServerResponse): Eventually<boolean> {
  // A connection that was reset has no address any more, which must be no way past a rule.
  if (request.peer === undefined && request.gone) return false;
  const verdict = rules.judge(rules.visit(request));
  if (!(verdict instanceof Promise)) return apply(verdict, request.native, response);
  return verdict.then(
    (settled) => apply(settled, request.native, response),
    (error) => (request.gone && error?.name === 'AbortError' ? false : Promise.reject(error)),
  );
}

function apply(verdict: Verdict, request: IncomingMessage, response: ServerResponse): boolean {
  const { refusal, headers, info } = verdict;
  follow(response, verdict);
  if (info === undefined && refusal === undefined) return true;
  const isTightest = info !== undefined && attach(info, request);
  if (get(response, 'headersSent')) return refusal === undefined;
  if (refusal !== undefined || isTightest) setHeaders(response, headers);
  if (refusal !== undefined) sendRefusal(response, refusal, []);
  return refusal === undefined;
}

/** Only for requests that pass more than one middleware. */
const leastRemaining = new WeakMap<IncomingMessage, number>();

/** Says whether its limit is the tightest that the request has met, which is the one for the caller to hear of. */
function attach(info: RateLimitInfo, request: IncomingMessage): boolean {
  const earlier = get(request, 'rateLimit');
  set(request, 'rateLimit', info);
  if (earlier === undefined) return true;
  const least = Math.min(info.remaining, leastRemaining.get(request) ?? earlier.remaining);
  leastRemaining.set(request, least);
  return info.remaining === least;
}

function setHeaders(response: ServerResponse, headers: readonly string[]): void {
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    if (name === EXPOSE_HEADERS || name === 'Vary') response.appendHeader(name, headers[i + 1] as string);
    else response.setHeader(name, headers[i + 1] as string);
  }
}

export function sendRefusal(response: ServerResponse, { status, body }: HttpRefusal, headers: readonly string[]): void {
  response.writeHead(status, [...headers, 'Content-Type', 'application/json', 'Content-Length', `${body.length}`]);
  response.end(body);
}

/** Tells the verdict how its response goes. */
export function follow(response: ServerResponse, { begin, finish }: Verdict): void {
  if (begin !== undefined) whenBegun(response, begin);
  if (finish !== undefined) whenEnded(response, finish);
}

/** Node has no event for this, but every head goes through `writeHead`, the implicit ones too. */
function whenBegun(response: ServerResponse, begin: (status: number) => void): void {
  const writeHead = get(response, 'writeHead');
  set(response, 'writeHead', (...args: unknown[]): unknown => {
    const result = Reflect.apply(writeHead, response, args);
    begin(response.statusCode);
    return result;
  });
}

/** Calls `finish` exactly once, however the exchange ends. */
export function whenEnded(response: ServerResponse, finish: (status: number | undefined) => void): void {
  const { socket } = response.req;
  const end = (): void => {
    socket.off('close', end);
    response.off('close', end);
    finish(response.headersSent ? response.statusCode : undefined);
  };
  if (response.destroyed || socket.destroyed) {
    end();
    return;
  }
  response.on('close', end);
  // A pipelined response that is still queued hears nothing when its connection closes.
  if (response.socket === null) socket.setMaxListeners(0).on('close', end);
}

/**
 * Error middleware that answers a `RejectedError` with 503 and its retry hint, so that overload travels up a call
 * chain. It passes any other error on.
 *
 * @example
 * app.use(answerRejections); // after the routes
 */
export function answerRejections(
  error: unknown,
  _request: IncomingMessage,
  response: ServerResponse,
  next: (error: unknown) => void,
): void {
  if (error instanceof RejectedError && !response.headersSent) {
    // Even a rate limit is the service's own trouble here, and no fault of its caller.
    const { refusal, headers } = overloadResponse(error.retryAfterMs);
    sendRefusal(response, refusal, headers);
  } else next(error);
}

export function connectMiddleware(
  rules: RuleSet,
): (
  request: IncomingMessage & { originalUrl?: string },
  response: ServerResponse,
  next: (error?: unknown) => void,
) => void {
  return (request, response, next) => {
    // To `next`, a falsy error would mean "go on".
    const fail = (error: unknown): void => next(error || new Error('A rateLimit function threw'));
    let passed: Eventually<boolean>;
    try {
      // A router strips its mount point from `url`, while rules are written for whole paths.
      passed = guard(rules, new NodeRequest(request, response, get(request, 'originalUrl')), response);
    } catch (error) {
      return fail(error);
    }
    if (passed instanceof Promise) passed.then((mayGo) => mayGo && next(), fail);
    else if (passed) next();
  };
}
