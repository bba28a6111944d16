import type { Context, Env, MiddlewareHandler, Next } from 'hono';
import { RejectedError } from '../base/errors.js';
import type { Listenable } from '../base/events.js';
import type { Eventually } from '../base/eventually.js';
import type { AddressOptions, RateLimitOptions } from '../rules/options.js';
import type { RuleEvents } from '../rules/rule-set.js';
import type { RateLimitInfo, Verdict } from '../rules/verdict.js';
import { type HttpRefusal, overloadResponse } from '../signals/refusal.js';
import { readAddress } from './address.js';
import { Checkpoint, describeRefusal } from './checkpoint.js';
import { isList, keptLead, takesLead } from './headers.js';
import type { AdapterOptions, Refusal } from './options.js';
import { withEvents } from './setup.js';
import { WebRequest } from './web-request.js';
import { attend, isOrdinary, refusalResponse, withHeaders } from './web-response.js';

export * from './shared-exports.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** Set once a rule has counted the request. */
    rateLimit: RateLimitInfo | undefined;
  }
}

/** The status and the headers are set, for `c.json` and the like. Returns the response; or nothing, for the standard one. */
type Refuse<E extends Env> = (context: Context<E>, refusal: Refusal) => Eventually<Response | undefined>;

/**
 * Hono middleware for one rule or a whole policy, on any runtime.
 *
 * @example
 * app.use(rateLimit({ limit: 100, per: '1m' }));
 */
// biome-ignore lint/suspicious/noExplicitAny: Hono's own default, which fits every application
export function rateLimit<E extends Env = any>(
  options: RateLimitOptions<Context<E>> & AdapterOptions<Refuse<E>>,
): MiddlewareHandler<E> & Listenable<RuleEvents> {
  const checkpoint = new Checkpoint<Refuse<E>>(options);

  async function refuse(verdict: Verdict, context: Context<E>): Promise<Response> {
    const { status, body } = verdict.refusal as HttpRefusal;
    const { headers } = verdict;
    await verdict.finish?.(undefined);
    context.status(status as 429);
    for (let i = 0; i < headers.length; i += 2) {
      context.header(headers[i] as string, headers[i + 1], { append: isList(headers[i] as string) });
    }
    const own = await checkpoint.refuserOf(verdict)?.(context, describeRefusal(verdict));
    return own ? withHeaders(own, headers) : context.body(body, status as 429, { 'Content-Type': 'application/json' });
  }

  return withEvents(async (context: Context<E>, next: Next) => {
    const arrival = translate(context);
    const judged = checkpoint.judge(arrival);
    const verdict = judged instanceof Promise ? await judged : judged;
    takesLead(verdict, context, context.get('rateLimit'));
    if (verdict.info !== undefined) context.set('rateLimit', verdict.info);
    if (verdict.refusal !== undefined) return refuse(verdict, context);

    const ending = attend(verdict, arrival);
    try {
      await next();
    } catch (error) {
      await ending?.failed();
      throw error;
    }
    // With no response, Hono is about to raise an error, which reading `context.res` would not prevent.
    if (!context.finalized) return ending?.failed();
    let response = context.res;
    // Hono has already handed the error to `onError`, whose answer stands unless it is a plain 500.
    if (context.error instanceof RejectedError && response.status === 500) {
      const { refusal, headers } = overloadResponse(context.error.retryAfterMs);
      response.headers.delete('Content-Length');
      context.res = refusalResponse(refusal, headers);
      response = context.res;
    }
    if (keptLead(verdict, context) && isOrdinary(response)) response = withHeaders(response, verdict.headers);
    if (ending !== undefined) response = await ending.responded(response);
    if (response !== context.res) replace(context, response);
    return undefined;
  }, checkpoint.rules);
}

/** The client's IPv4 address or IPv6 network, as a rule would count it; `undefined` if there is none to be had. */
export function clientAddress(context: Context, options?: AddressOptions): string | undefined {
  return readAddress(translate(context), options);
}

function translate<E extends Env>(context: Context<E>): WebRequest<Context<E>> {
  return new WebRequest(context.req.raw, context, context.env, () => {
    try {
      return [context.executionCtx];
    } catch {
      // Hono has no other way of saying that there is none.
      return [];
    }
  });
}

/** Hono would otherwise lay the old response's headers over the new one's. */
function replace(context: Context, response: Response): void {
  context.res = undefined;
  context.res = response;
}
