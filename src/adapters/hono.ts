import type { Context, Env, MiddlewareHandler, Next } from 'hono';
import type { StatusCode } from 'hono/utils/http-status';
import { RejectedError } from '../base/errors.js';
import type { Listenable } from '../base/events.js';
import type { Eventually } from '../base/eventually.js';
import type { RuleEvents } from '../rules/events.js';
import type { AddressOptions, RateLimitOptions } from '../rules/options.js';
import { BODY_MALFORMED, ParsedBody } from '../rules/request/body.js';
import type { BriefVerdict, RateLimitInfo } from '../rules/respond/verdict.js';
import { type HttpRefusal, overloadResponse } from '../signals/refusal.js';
import { readAddress } from './address.js';
import { claimsHeaders, isListHeader, stillOwnsHeaders } from './headers.js';
import { describeRefusal, Middleware } from './middleware.js';
import { setHeaders } from './node-http.js';
import type { AdapterOptions, Refusal } from './options.js';
import { withEvents } from './setup.js';
import { WebRequest } from './web-request.js';
import { isRegularResponse, refusalResponse, trackResponse, withHeaders } from './web-response.js';

export * from './shared-exports.js';

const NO_HEADERS: readonly string[] = [];

declare module 'hono' {
  interface ContextVariableMap {
    /** This is set once a rule has counted the request. */
    rateLimit: RateLimitInfo | undefined;
  }
}

/** This function returns the response, or nothing for the standard one. The status and headers are set for `c.json`. */
type Refuse<E extends Env> = (context: Context<E>, refusal: Refusal) => Eventually<Response | undefined>;

/**
 * Returns Hono middleware for one rule or a whole policy, on any runtime.
 *
 * @example
 * app.use(rateLimit({ limit: 100, per: '1m' }));
 */
// biome-ignore lint/suspicious/noExplicitAny: Hono's own default, which fits every application
export function rateLimit<E extends Env = any>(
  options: RateLimitOptions<Context<E>> & AdapterOptions<Refuse<E>>,
): MiddlewareHandler<E> & Listenable<RuleEvents> {
  const middleware = new Middleware<Refuse<E>>(options);

  return withEvents<MiddlewareHandler<E>>((context, next) => {
    const request = toRequestView(context);
    const verdict = middleware.judge(request);
    if (verdict instanceof Promise) return verdict.then((settled) => enforce(middleware, settled, request, next));
    return enforce(middleware, verdict, request, next);
  }, middleware.rules);
}

/** Returns the client's IPv4 address or IPv6 network, as a rule would count it, or `undefined` if there is none. */
export function clientAddress(context: Context, options?: AddressOptions): string | undefined {
  return readAddress(toRequestView(context), options);
}

class HonoRequest<E extends Env> extends WebRequest<Context<E>> {
  /** Hono keeps a body that an earlier middleware has read, and gives the handler the same. */
  override readBody(maxBytes: number): Eventually<ParsedBody> {
    if (!this.request.bodyUsed) return super.readBody(maxBytes);
    const { req } = this.native;
    const isForm = /^[^;]*form/i.test(this.header('content-type') ?? '');
    return (isForm ? req.parseBody({ all: true }) : req.json()).then(
      (json) => new ParsedBody({ json }),
      () => new ParsedBody({ refusal: BODY_MALFORMED }),
    );
  }
}

function toRequestView<E extends Env>(context: Context<E>): WebRequest<Context<E>> {
  return new HonoRequest(context.req.raw, context, context.env, () => {
    try {
      return [context.executionCtx];
    } catch {
      // Hono has no other way of saying that there is none.
      return [];
    }
  });
}

function enforce<E extends Env>(
  middleware: Middleware<Refuse<E>>,
  verdict: BriefVerdict,
  request: WebRequest<Context<E>>,
  next: Next,
): Promise<Response | undefined> {
  const { native: context, response: outgoing } = request;
  const ownsHeaders = claimsHeaders(verdict, context, context.get('rateLimit'));
  if (verdict.info !== undefined) context.set('rateLimit', verdict.info);
  // Setting headers on Node's response is far cheaper than on `Headers`, but would not merge a list with Hono's.
  const setsHeadersOnNode = outgoing !== undefined && request.header('origin') === undefined;
  if (setsHeadersOnNode && ownsHeaders) setHeaders(outgoing, verdict.headers);
  const headers = setsHeadersOnNode ? NO_HEADERS : verdict.headers;
  if (verdict.refusal !== undefined) return refuse(middleware.customRefusal(verdict), verdict, headers, context);

  const tracker = trackResponse(verdict, request);
  const afterHandler = (): Promise<undefined> | undefined => {
    // With no response, Hono is about to raise an error.
    if (!context.finalized) return tracker?.failed();
    if (context.error instanceof RejectedError) answerRejection(context.error, context);
    if (headers.length > 0 && stillOwnsHeaders(verdict, context) && isRegularResponse(context.res)) {
      replace(context, withHeaders(context.res, headers));
    }
    return tracker?.responded(context.res).then((response) => replace(context, response));
  };
  return next().then(afterHandler, tracker && ((error) => tracker.failed().then(() => Promise.reject(error))));
}

async function refuse<E extends Env>(
  customRefusal: Refuse<E> | undefined,
  verdict: BriefVerdict,
  headers: readonly string[],
  context: Context<E>,
): Promise<Response> {
  const { status, type, body } = verdict.refusal as HttpRefusal;
  if (verdict.settlement.awaitsResponse) await verdict.settlement.finish(undefined);
  context.status(status as StatusCode);
  for (let i = 0; i < headers.length; i += 2) {
    context.header(headers[i] as string, headers[i + 1], { append: isListHeader(headers[i] as string) });
  }
  const response =
    (customRefusal && (await customRefusal(context, describeRefusal(verdict)))) ||
    context.newResponse(body, status as StatusCode, { 'Content-Type': type });
  if (headers.length === 0) return response;
  // Hono copies other middleware's headers onto a response, which in early releases of version 4 replaces our lists.
  context.res = response;
  replace(context, withHeaders(context.res, headers));
  return context.res;
}

/** Hono has already handed the error to `onError`, whose answer stands unless it is a plain 500. */
function answerRejection({ retryAfterMs }: RejectedError, context: Context): void {
  if (context.res.status !== 500) return;
  const { refusal, headers } = overloadResponse(retryAfterMs);
  context.header('Content-Length', undefined);
  context.res = refusalResponse(refusal, headers);
}

/** Clears the response first, or Hono would copy the old response's headers onto the new one. */
function replace(context: Context, response: Response): undefined {
  if (response === context.res) return;
  context.res = undefined;
  context.res = response;
}
