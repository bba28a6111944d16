import { invalid, RejectedError } from '../base/errors.js';
import type { Listenable } from '../base/events.js';
import type { Eventually } from '../base/eventually.js';
import type { RuleEvents } from '../rules/events.js';
import type { AddressOptions, RateLimitOptions } from '../rules/options.js';
import type { BriefVerdict, RateLimitInfo } from '../rules/respond/verdict.js';
import { type HttpRefusal, overloadResponse } from '../signals/refusal.js';
import { readAddress } from './address.js';
import { claimsHeaders, stillOwnsHeaders } from './headers.js';
import { describeRefusal, Middleware } from './middleware.js';
import type { AdapterOptions, Refusal } from './options.js';
import { withEvents } from './setup.js';
import { WebRequest } from './web-request.js';
import { isRegularResponse, refusalResponse, trackResponse, withHeaders } from './web-response.js';

export * from './shared-exports.js';

/** The request carries its decision, once a rule has counted it. */
export type LimitedRequest<Base extends Request = Request> = Base & { rateLimit?: RateLimitInfo };

/** This function returns the response, which then gets the headers. If it returns nothing, the standard one is sent. */
type Refuse<Base extends Request> = (
  request: LimitedRequest<Base>,
  refusal: Refusal,
) => Eventually<Response | undefined>;

/**
 * Puts `handler` behind one rule or a whole policy, for Next.js, Bun, Deno and any other runtime that calls a function
 * with a `Request`. Further arguments are passed on. A `RejectedError` from `handler` becomes a 503 with its hint.
 *
 * @example
 * Deno.serve(rateLimit({ limit: 100, per: '1m' }, () => new Response('hello')));
 */
export function rateLimit<Base extends Request, Rest extends unknown[], Result extends Response | undefined>(
  options: RateLimitOptions<Base> & AdapterOptions<Refuse<Base>>,
  handler: (request: LimitedRequest<Base>, ...rest: Rest) => Eventually<Result>,
): ((request: Base, ...rest: [...Rest, ...unknown[]]) => Promise<Result | Response>) & Listenable<RuleEvents> {
  const middleware = new Middleware<Refuse<Base>>(options);
  if (typeof handler !== 'function') throw invalid('handler', handler, 'use a function from a Request to a Response');

  const refuse = async (verdict: BriefVerdict, request: LimitedRequest<Base>): Promise<Response> => {
    await verdict.settlement.finish(undefined);
    const customResponse = await middleware.customRefusal(verdict)?.(request, describeRefusal(verdict));
    return customResponse
      ? withHeaders(customResponse, verdict.headers)
      : refusalResponse(verdict.refusal as HttpRefusal, verdict.headers);
  };

  async function limited(this: unknown, request: LimitedRequest<Base>, ...rest: unknown[]): Promise<Result | Response> {
    const view = new WebRequest(request, request, rest[0], () => rest);
    const judged = middleware.judge(view);
    const verdict = judged instanceof Promise ? await judged : judged;
    claimsHeaders(verdict, request, request.rateLimit);
    if (verdict.info !== undefined) request.rateLimit = verdict.info;
    if (verdict.refusal !== undefined) return refuse(verdict, request);

    const tracker = trackResponse(verdict, view);
    let response: Result | Response;
    try {
      response = await handler.call(this, request, ...(rest as Rest));
    } catch (error) {
      if (!(error instanceof RejectedError)) {
        await tracker?.failed();
        throw error;
      }
      const { refusal, headers } = overloadResponse(error.retryAfterMs);
      response = refusalResponse(refusal, headers);
    }
    if (stillOwnsHeaders(verdict, request) && isRegularResponse(response))
      response = withHeaders(response, verdict.headers);
    return tracker === undefined ? response : tracker.responded(response);
  }

  return withEvents(limited, middleware.rules);
}

/**
 * Returns the client's IPv4 address or IPv6 network, as a rule would count it, or `undefined` if there is none.
 * `connection` is the handler's second argument, in which Bun and Deno give the peer.
 */
export function clientAddress(
  request: Request,
  { connection, ...options }: AddressOptions & { connection?: unknown } = {},
): string | undefined {
  return readAddress(new WebRequest(request, request, connection, () => []), options);
}
