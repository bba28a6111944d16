import type { PromiseGate } from '../../../backpressure/gate/index.js';
import { andThen, type Eventually } from '../../../base/eventually.js';
import { isRecord } from '../../../base/options.js';
import { type LlmApi, MAX_LLM_BODY } from '../../../policy/llm-schema.js';
import type { PolicyFile } from '../../../policy/schema.js';
import type { Outcome } from '../../../rules/enforce/outcome.js';
import type { Match } from '../../../rules/match/match.js';
import { BODY_AMBIGUOUS, type ParsedBody } from '../../../rules/request/body.js';
import type { RequestContext } from '../../../rules/request/context.js';
import { readPath, type Segments } from '../../../rules/request/path.js';
import { EXPOSE_HEADERS, exposeHeaders } from '../../../rules/respond/cors.js';
import type { Verdict } from '../../../rules/respond/verdict.js';
import type { RuleSet } from '../../../rules/rule-set.js';
import type { HttpRefusal } from '../../../signals/refusal.js';
import type { Downstream } from '../downstream/downstream.js';
import { type Fields, withoutFields } from '../fields.js';
import { isLongWait, TOO_COSTLY } from '../refusals.js';
import { anthropic } from './anthropic.js';
import { type LlmCall, MeteredCall, UNMETERED_CALL } from './call.js';
import { explainDenial, isTooLargeForRate, kindOf, limitHeaders } from './caller-limits.js';
import { changedBody } from './changed-body.js';
import { ErrorResponse, mayConcernAccount } from './error-response.js';
import { openai } from './openai.js';
import { planCall } from './plan-call.js';
import type { MeteredEndpoint, Provider } from './provider.js';
import { NOT_JSON, SHARED_ACCOUNT } from './refusals.js';
import { mayReachOthersData } from './stored-objects.js';
import { PriceList } from './usage.js';

const PROVIDERS: Readonly<Record<LlmApi, Provider>> = { openai, anthropic };
const FREE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'DELETE']);
/** These headers of a response tell of the provider's account and its limits, or begin a session with it. */
const ACCOUNT_HEADERS =
  /^(?:set-cookie$|x-ratelimit-|anthropic-(?:ratelimit-|priority-|fast-|organization-id|workspace-id)|openai-(?:organization|project))/i;
/** A provider is a third party, so it gets none of the caller's credentials, and is not told who or where the caller is. */
const NOT_FOR_PROVIDER =
  /^(?:authorization|(?:x-)?api-key|cookie|openai-(?:organization|project)|forwarded|x-forwarded-(?!prefix$).*|(?:x-real|true-client|cf-connecting)-ip|accept-encoding)$/;

/** What a route with an `api` does besides forwarding. */
export class LlmRoute {
  private readonly provider: Provider;
  private readonly prices: PriceList;
  private readonly maxBody: number;
  private readonly sendsLimitHeaders: boolean;

  constructor(api: LlmApi, maxBody: number, { prices = {}, headers }: PolicyFile) {
    this.provider = PROVIDERS[api];
    this.prices = new PriceList(prices, api);
    this.maxBody = Math.min(maxBody, MAX_LLM_BODY);
    this.sendsLimitHeaders = headers?.some((style) => style !== 'none') ?? true;
  }

  /** Returns the call, or why its request cannot be read, or nothing if it is free. `path` is the upstream's. */
  readCall(context: RequestContext, path: string): Eventually<LlmCall | HttpRefusal | undefined> {
    if (mayReachOthersData(context, path)) return SHARED_ACCOUNT;
    const endpoint = this.findEndpoint(context, path);
    if (typeof endpoint !== 'object') return endpoint === 'free' ? undefined : UNMETERED_CALL;
    return andThen(context.loadBody(this.maxBody), (body) => {
      const { refusal, json } = body;
      if (refusal !== undefined || !isRecord(json)) return refusal ?? NOT_JSON;
      // Some servers would also take `Model` for the model, which may have another price.
      if (body.valuesOf('model')?.some((model) => model !== undefined && model !== json.model)) return BODY_AMBIGUOUS;
      return new MeteredCall(json, endpoint, this.provider, this.prices);
    });
  }

  /** Gives the client its `llmCall`. Returns a refusal if the call cannot be read. */
  openCall({ context }: Match<Downstream>, path: string): Eventually<HttpRefusal | undefined> {
    return andThen(this.readCall(context, path), (call) => {
      if (call === undefined || 'status' in call) return call;
      context.request.native.llmCall = call;
      return undefined;
    });
  }

  /** Holds an open call to the rules, and gives a metered one the body that the provider is to get. */
  decide(found: Match<Downstream>, rules: RuleSet, gate: PromiseGate | undefined): Eventually<Verdict> {
    const { context } = found;
    const client = context.request.native;
    const call = client.llmCall;
    if (!(call instanceof MeteredCall)) return rules.pipeline.decide(found, () => gate);
    // The body has been read by now, so the rules that were waiting for it can be ruled out.
    const match = {
      ...found,
      rules: found.rules.filter(({ needsBody, matcher }) => !needsBody || matcher.mayMatch(found)),
    };
    return andThen(planCall(call, match, rules), (plan) => {
      const body = changedBody(call, context.body as ParsedBody);
      if (body !== undefined) client.replaceBody(body);
      return rules.pipeline.enforce(match, plan, gate);
    });
  }

  /** Adds the headers that give the caller's limits in the provider's names, and that say if its output was lowered. */
  withLimitHeaders(verdict: Verdict, call: LlmCall | undefined): Verdict {
    const headers = this.sendsLimitHeaders ? limitHeaders(this.provider, verdict.outcome) : [];
    const lowered = call instanceof MeteredCall && verdict.refusal === undefined ? call.loweredOutput : undefined;
    if (lowered !== undefined) headers.push('X-Max-Output-Tokens', `${lowered}`);
    if (headers.length === 0) return verdict;
    if (verdict.headers.includes(EXPOSE_HEADERS)) exposeHeaders(headers);
    return { ...verdict, headers: verdict.headers.concat(headers) };
  }

  /** Usage and errors have to be read, so they are asked for uncompressed, which is quicker and is never held back. */
  headersForUpstream(fields: Fields): Fields {
    return [...withoutFields(fields, NOT_FOR_PROVIDER), 'accept-encoding', 'identity'];
  }

  /** Returns a holder for the response, if it may be about the gateway's account. */
  holdError(status: number, fields: Fields): ErrorResponse | undefined {
    return mayConcernAccount(status) ? new ErrorResponse(status, fields, this.provider) : undefined;
  }

  withoutAccountHeaders(fields: Fields): Fields {
    return withoutFields(fields, ACCOUNT_HEADERS);
  }

  /** Returns a refusal's body in the provider's shape, unless a rule has given it a body of its own. */
  bodyOf(refusal: HttpRefusal, outcome: Outcome): string {
    // The gateway also answers some requests itself with success, such as a caller's request for its usage.
    if (refusal.status < 400 || refusal.body !== (refusal.standard ?? refusal).body) return refusal.body;
    const denial = outcome.kind === 'denied' && refusal.status === 429 ? outcome.result : undefined;
    const message = denial === undefined ? refusal.message : `${explainDenial(denial)} ${refusal.message}`;
    const isTooLarge = denial === undefined ? refusal === TOO_COSTLY : isTooLargeForRate(denial);
    const isSpent = isLongWait(refusal) && !isTooLarge && denial?.decision.reason !== 'banned';
    return JSON.stringify(this.provider.errorBody({ ...refusal, message }, denial && kindOf(denial.item), isSpent));
  }

  /** Returns `undefined` for a request that may cost money, and whose usage cannot be read. */
  private findEndpoint({ methods, request }: RequestContext, path: string): FoundEndpoint {
    const opensWebSocket = /websocket/i.test(request.header('upgrade') ?? '');
    if (!opensWebSocket && methods.every((method) => FREE_METHODS.has(method))) return 'free';
    if (request.method !== 'POST') return undefined;
    const found = readPath(path)?.loose.map((segments) => this.endpointAt(segments)) ?? [];
    // A path that may lead to a metered endpoint is metered, or its spelling would get around limits on tokens.
    return found.find((one) => typeof one === 'object') ?? (found.includes(undefined) ? undefined : found[0]);
  }

  /** What comes before the end of a path differs among the providers that serve an API. */
  private endpointAt(segments: Segments): FoundEndpoint {
    const { endpoints } = this.provider;
    const [before, last] = [segments.at(-2)?.toLowerCase(), segments.at(-1)?.toLowerCase()];
    return endpoints.get(`${before}/${last}`) ?? endpoints.get(`${last}`);
  }
}

type FoundEndpoint = MeteredEndpoint | 'free' | undefined;
