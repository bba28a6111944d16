import { RETRY_HINT_MS } from '../../algorithms/charge.js';
import type { Match } from '../../rules/match/match.js';
import type { OwnEndpoint } from '../../rules/pipeline.js';
import type { RulePlan } from '../../rules/plan/charge-plan.js';
import { planCharges } from '../../rules/plan/plan.js';
import type { RequestContext } from '../../rules/request/context.js';
import { addCorsHeaders } from '../../rules/respond/cors.js';
import { LOOKUP_UNAVAILABLE, MISSING_KEY } from '../../rules/respond/responder.js';
import type { Verdict } from '../../rules/respond/verdict.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { errorResponse, type HttpRefusal, refusalFor } from '../../signals/refusal.js';
import { isLongLimit } from '../../stores/store.js';
import { readOwnUsage } from './own-usage.js';

/** Answers a caller who asks for its own usage. */
export class UsageEndpoint implements OwnEndpoint {
  private readonly path: string;
  private readonly rules: RuleSet;
  private readonly origins: readonly string[];

  /** Pages from `origins` may read the answer. */
  constructor(path: string, rules: RuleSet, origins: readonly string[]) {
    this.path = path;
    this.rules = rules;
    this.origins = origins;
  }

  serves({ request: { method, target } }: RequestContext): boolean {
    return (
      target.startsWith(this.path) &&
      /^\/?(?:\?|$)/.test(target.slice(this.path.length)) &&
      (method === 'GET' || method === 'HEAD')
    );
  }

  /** The rules apply as to any request, except for long limits: it costs no quota, and works when none is left. */
  async answer(match: Match): Promise<Verdict> {
    const verdict = await this.rules.pipeline.enforce(match, (await planCharges(match)).map(withoutLongLimits));
    if (verdict.refusal !== undefined) return verdict;
    const refusal = await this.answerFor(match);
    const headers = ['Cache-Control', 'no-store'];
    if (refusal.status !== 200)
      headers.push(...(refusal.status === 401 ? ['WWW-Authenticate', 'Bearer'] : ['Retry-After', '1']));
    addCorsHeaders(headers, match.context.request.header('origin'), this.origins, true);
    return { ...verdict, refusal, headers: [...verdict.headers, ...headers] };
  }

  private async answerFor({ identity: { caller, isUncertain } }: Match): Promise<HttpRefusal> {
    if (caller === undefined) return isUncertain ? LOOKUP_UNAVAILABLE : MISSING_KEY;
    const usage = await readOwnUsage(this.rules, caller);
    if (usage === undefined) return refusalFor('store-unavailable', RETRY_HINT_MS);
    return { ...errorResponse(200, '', ''), body: JSON.stringify(usage) };
  }
}

function withoutLongLimits(plan: RulePlan): RulePlan {
  return plan.kind === 'charge' ? { ...plan, charges: plan.charges.filter(({ limit }) => !isLongLimit(limit)) } : plan;
}
