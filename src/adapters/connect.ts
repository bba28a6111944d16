// `headgate/node` and `headgate/express` share these handlers, which take Node's own request and response.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { RejectedError } from '../base/errors.js';
import type { Eventually } from '../base/eventually.js';
import type { AddressOptions } from '../rules/options.js';
import type { BriefVerdict, RateLimitInfo } from '../rules/respond/verdict.js';
import { overloadResponse } from '../signals/refusal.js';
import { readAddress } from './address.js';
import { asTruthyError, describeRefusal, type Middleware } from './middleware.js';
import { applyVerdict, NodeRequest } from './node-http.js';
import { sendRefusal } from './node-refusal.js';
import type { Refusal } from './options.js';
import { ParsedRequest } from './parsed-request.js';

declare module 'http' {
  interface IncomingMessage {
    /** This is set once a rule has counted the request. */
    rateLimit?: RateLimitInfo;
  }
}

/** This function must end the response, whose status and headers are already set. */
export type Refuse<Request = IncomingMessage, Response = ServerResponse> = (
  request: Request,
  response: Response,
  refusal: Refusal,
) => unknown;

type Next = (error?: unknown) => void;

/** Says whether the request may go on. If not, it has been answered, or its client has left. */
export function guard(
  middleware: Middleware<Refuse>,
  request: IncomingMessage,
  response: ServerResponse,
  View: typeof ParsedRequest<IncomingMessage>,
): Eventually<boolean> {
  const verdict = middleware.judge(new View(request, response));
  if (verdict instanceof Promise) return verdict.then((settled) => enforce(middleware, settled, request, response));
  return enforce(middleware, verdict, request, response);
}

function enforce(
  middleware: Middleware<Refuse>,
  verdict: BriefVerdict,
  request: IncomingMessage,
  response: ServerResponse,
): Eventually<boolean> {
  applyVerdict(verdict, request, response);
  if (verdict.refusal === undefined) return true;
  if (Reflect.get(response, 'headersSent')) return false;
  const refuse = middleware.customRefusal(verdict);
  if (refuse === undefined) {
    sendRefusal(response, verdict.refusal, []);
    return false;
  }
  response.statusCode = verdict.refusal.status;
  return Promise.resolve(refuse(request, response, describeRefusal(verdict))).then(() => false);
}

export function connectMiddleware(
  middleware: Middleware<Refuse>,
  View: typeof ParsedRequest<IncomingMessage> = ParsedRequest,
): (request: IncomingMessage, response: ServerResponse, next: Next) => void {
  return (request, response, next) => {
    let passed: Eventually<boolean>;
    try {
      passed = guard(middleware, request, response, View);
    } catch (error) {
      return next(asTruthyError(error));
    }
    if (passed === true) next();
    else if (passed !== false)
      passed.then(
        (mayGo) => mayGo && next(),
        (error) => next(asTruthyError(error)),
      );
  };
}

/**
 * This error middleware answers a `RejectedError` with 503 and its retry hint, so that overload travels up a call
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
    // Even a downstream rate limit is answered with 503, because it is not the caller's fault.
    const { refusal, headers } = overloadResponse(error.retryAfterMs);
    sendRefusal(response, refusal, headers);
  } else next(error);
}

/** Returns the client's IPv4 address or IPv6 network, as a rule would count it, or `undefined` if there is none. */
export function clientAddress(request: IncomingMessage, options?: AddressOptions): string | undefined {
  return readAddress(new NodeRequest(request, undefined), options);
}
