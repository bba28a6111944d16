import type { DenialReason } from '../../base/errors.js';
import { Charge } from '../../limiter/charge.js';
import type { Decision } from '../../limiter/decision.js';
import type { Engine } from '../../limiter/engine.js';
import type { NamedLimit } from '../../limiter/limit.js';
import { errorResponse, type HttpRefusal, overloadResponse, refusalFor } from '../../signals/refusal.js';
import { type HeaderStyle, listHeaders } from '../../signals/response-headers.js';
import type { LimitResult, Outcome } from '../enforce/outcome.js';
import { KEY_SET_RETRY_MS } from '../identify/key-set.js';
import { LOOKUP_RETRY_MS } from '../identify/lookup/lookup.js';
import type { Match } from '../match/match.js';
import type { ChargePlan } from '../plan/charge-plan.js';
import type { Rule } from '../rule.js';
import type { Settlement } from '../settle/settlement.js';
import { addCorsHeaders } from './cors.js';
import { infoOf } from './info.js';
import { addQuotaHeaders } from './quota.js';
import type { RefusalTemplate } from './refusal-template.js';
import type { Verdict } from './verdict.js';

export const MISSING_KEY = errorResponse(401, 'unauthorized', 'This request needs a valid key.');
const FORBIDDEN = errorResponse(403, 'forbidden', 'This caller is not allowed here.');
const KEY_SET_UNREACHABLE = refusalFor('store-unavailable', KEY_SET_RETRY_MS);

export const LOOKUP_UNAVAILABLE: HttpRefusal = {
  ...errorResponse(503, 'lookup_unavailable', 'The key cannot be checked at the moment. Please retry.'),
  retryAfterMs: LOOKUP_RETRY_MS,
};

interface ResponseParts {
  readonly refusal: HttpRefusal | undefined;
  readonly headers: string[];
  /** What the limits decided, if that is what the answer tells of. */
  readonly result?: LimitResult;
}

/** The respond stage, which turns an outcome into headers and a refusal. */
export class Responder {
  private readonly engine: Engine;
  private readonly styles: readonly HeaderStyle[];
  /** Only the drafts have `RateLimit-Policy`. */
  private readonly statesPolicy: boolean;
  private readonly origins: readonly string[];

  /** Pages from `origins` may read a refusal. */
  constructor(engine: Engine, styles: readonly HeaderStyle[], origins: readonly string[]) {
    this.engine = engine;
    this.styles = styles;
    this.statesPolicy = styles.some((style) => style !== 'x-ratelimit');
    this.origins = origins;
  }

  respond(match: Match, plan: ChargePlan, outcome: Outcome, settlement: Settlement): Verdict {
    const { refusal: standard, headers, result } = this.answer(match, outcome);
    const template = standard && standard.status < 500 ? templateFor(outcome) : undefined;
    const refusal =
      template?.apply(standard as HttpRefusal, headers, match.identity.caller, result?.decision) ?? standard;
    addCorsHeaders(headers, match.context.origin, this.origins, refusal !== undefined);
    return {
      refusal,
      headers,
      info: result && infoOf(result.decision, result.item.rule, match.identity, { settlement }, this.engine),
      plan,
      outcome,
      settlement,
    };
  }

  /** Returns the headers that `respond` would give a request that one limit, which is not a quota, has allowed. */
  headersOfAllowed({ context }: Match, decision: Decision, limit: NamedLimit, decidedAt: number): string[] {
    const headers = this.limitHeaders(decision, limit, decidedAt);
    addCorsHeaders(headers, context.origin, this.origins, false);
    return headers;
  }

  private limitHeaders(decision: Decision, { algorithm, rate, per }: NamedLimit, decidedAt: number): string[] {
    const allowance = this.statesPolicy
      ? { limit: algorithm === 'quota' ? decision.limit : rate, per: algorithm === 'concurrent' ? undefined : per }
      : undefined;
    return listHeaders(decision, this.styles, allowance, decidedAt);
  }

  private answer(match: Match, outcome: Outcome): ResponseParts {
    switch (outcome.kind) {
      case 'allowed':
        return outcome.enforced
          ? this.describe(outcome.enforced, outcome.decidedAt)
          : { refusal: undefined, headers: [] };
      case 'denied':
        return outageFor(match, outcome.result.item.rule) ?? this.describe(outcome.result, outcome.decidedAt);
      case 'shed':
        return overloadResponse(outcome.retryAfterMs);
      case 'unauthorized':
        return outageFor(match, outcome.rule) ?? { refusal: MISSING_KEY, headers: ['WWW-Authenticate', 'Bearer'] };
      case 'forbidden':
        return { refusal: FORBIDDEN, headers: [] };
      case 'unreadable':
        return outcome.refusal.status === 503
          ? overloadResponse(outcome.refusal.retryAfterMs)
          : { refusal: outcome.refusal, headers: [] };
      case 'unidentified':
        return { refusal: LOOKUP_UNAVAILABLE, headers: ['Retry-After', `${LOOKUP_RETRY_MS / 1000}`] };
    }
  }

  private describe(result: LimitResult, decidedAt: number): ResponseParts {
    const { decision } = result;
    const headers = this.limitHeaders(decision, result.item.limit, decidedAt);
    if (this.styles.length > 0 && result instanceof Charge) addQuotaHeaders(headers, result);
    return {
      refusal: decision.allowed ? undefined : refusalFor(decision.reason as DenialReason, decision.retryAfterMs),
      headers,
      result,
    };
  }
}

/** A rule's own refusal is for its limits. Only in a rule with no limit is it for those whom `allow` leaves out. */
function templateFor(outcome: Outcome): RefusalTemplate | undefined {
  if (outcome.kind === 'denied') return outcome.result.item.rule.refusal;
  return 'rule' in outcome && outcome.rule.tiers === undefined ? outcome.rule.refusal : undefined;
}

/** A token that could not be checked may be valid, so its sender hears of an outage and not of a fault of its own. */
function outageFor({ identity }: Match, rule: Rule): ResponseParts | undefined {
  if (identity.token.kind !== 'unchecked' || !rule.needsClaims) return undefined;
  return { refusal: KEY_SET_UNREACHABLE, headers: ['Retry-After', `${KEY_SET_RETRY_MS / 1000}`] };
}
