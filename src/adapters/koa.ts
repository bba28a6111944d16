import type { Context, Middleware as KoaMiddleware, Next } from 'koa';
import { RejectedError } from '../base/errors.js';
import type { Listenable } from '../base/events.js';
import type { RuleEvents } from '../rules/events.js';
import type { AddressOptions, RateLimitOptions } from '../rules/options.js';
import type { BriefVerdict, RateLimitInfo } from '../rules/respond/verdict.js';
import { type HttpRefusal, overloadResponse } from '../signals/refusal.js';
import { toRecord } from '../signals/response-headers.js';
import { readAddress } from './address.js';
import { claimsHeaders, stillOwnsHeaders } from './headers.js';
import { asTruthyError, describeRefusal, Middleware } from './middleware.js';
import { reportResponse, setHeaders } from './node-http.js';
import type { AdapterOptions, Refusal } from './options.js';
import { ParsedRequest } from './parsed-request.js';
import { warnOfUnsafeSetting } from './proxy-trust.js';
import { withEvents } from './setup.js';

export * from './shared-exports.js';

declare module 'koa' {
  interface DefaultState {
    /** This is set once a rule has counted the request. */
    rateLimit?: RateLimitInfo;
  }
}

/** If this function sets no body, the standard one is sent. The status and the headers are already set. */
type Refuse = (context: Context, refusal: Refusal) => unknown;

/**
 * Returns Koa middleware for one rule or a whole policy.
 *
 * @example
 * app.use(rateLimit({ limit: 100, per: '1m' }));
 */
export function rateLimit(
  options: RateLimitOptions<Context> & AdapterOptions<Refuse>,
): KoaMiddleware & Listenable<RuleEvents> {
  const middleware = new Middleware<Refuse>(options);

  const enforce = (verdict: BriefVerdict, context: Context, next: Next): unknown => {
    const { res: response, state } = context;
    reportResponse(response, verdict);
    if (claimsHeaders(verdict, state, state.rateLimit)) setHeaders(response, verdict.headers);
    if (verdict.info !== undefined) state.rateLimit = verdict.info;
    if (verdict.refusal === undefined) return next().catch((error) => answerError(error, verdict, context));
    const customRefusal = middleware.customRefusal(verdict);
    return customRefusal === undefined
      ? setRefusal(context, verdict.refusal)
      : sendCustomRefusal(customRefusal, verdict, context);
  };

  return withEvents<KoaMiddleware>((context, next) => {
    const verdict = middleware.judge(new KoaRequest(context.req, context.res, context));
    if (verdict instanceof Promise) return verdict.then((settled) => enforce(settled, context, next));
    return enforce(verdict, context, next);
  }, middleware.rules);
}

/** Returns the client's IPv4 address or IPv6 network, as a rule would count it, or `undefined` if there is none. */
export function clientAddress(context: Context, options?: AddressOptions): string | undefined {
  return readAddress(new KoaRequest(context.req, undefined, context), options);
}

class KoaRequest extends ParsedRequest<Context> {
  override get target(): string {
    return this.native.originalUrl;
  }

  protected override get bodyHolder(): object {
    return this.native.request;
  }

  override forwardedClient(): string | undefined {
    // Koa has these two settings, and heeds them in `request.ips`, only from 2.12 on.
    const { app } = this.native;
    const { proxyIpHeader = 'X-Forwarded-For', maxIpsCount = 0 } = app;
    const name = proxyIpHeader.toLowerCase();
    const chain = app.proxy ? this.header(name)?.split(',') : undefined;
    if (chain === undefined) return undefined;
    if (maxIpsCount > 0) return chain.slice(-maxIpsCount)[0]?.trim();
    // The proxy writes a header such as X-Real-IP itself, and a client can at most add entries on the left.
    if (name !== 'x-forwarded-for') return chain.at(-1)?.trim();
    warnOfUnsafeSetting(app, 'app.proxy', 'set app.maxIpsCount to the number of proxies');
    return undefined;
  }
}

function setRefusal({ response }: Context, { status, type, body }: HttpRefusal): void {
  response.status = status;
  response.body = body;
  // Setting the body may set a type of Koa's own, so ours comes after it.
  response.set('Content-Type', type);
}

async function sendCustomRefusal(customRefusal: Refuse, verdict: BriefVerdict, context: Context): Promise<void> {
  const refusal = verdict.refusal as HttpRefusal;
  const before = context.body;
  context.status = refusal.status;
  try {
    await customRefusal(context, describeRefusal(verdict));
  } catch (error) {
    throw asTruthyError(error);
  }
  if (context.body === before) setRefusal(context, { ...refusal, status: context.status });
}

function answerError(error: unknown, verdict: BriefVerdict, context: Context): void {
  if (error instanceof RejectedError && !context.headerSent) {
    const { refusal, headers } = overloadResponse(error.retryAfterMs);
    setHeaders(context.res, headers);
    setRefusal(context, refusal);
    return;
  }
  // For an error, as from `ctx.throw(401)`, Koa drops every header but the error's own.
  if (error instanceof Error && stillOwnsHeaders(verdict, context.state)) {
    Reflect.set(error, 'headers', { ...Reflect.get(error, 'headers'), ...toRecord(verdict.headers) });
  }
  throw error;
}
