// A request goes through these stages in order: identify, match, plan, enforce, respond, settle.
// A stage returns a promise only if it has to wait, so most requests are decided synchronously. The steps test for a
// promise themselves, because the closures that `andThen` needs would add a quarter to the time of a decision.
import type { PromiseGate } from '../backpressure/gate/index.js';
import { andThen, type Eventually } from '../base/eventually.js';
import type { Engine } from '../limiter/engine.js';
import { chargeLimits } from './enforce/charge-limits.js';
import { passGate } from './enforce/gate-stage.js';
import type { Outcome } from './enforce/outcome.js';
import type { Reporter } from './events.js';
import type { FastPath } from './fast-path.js';
import type { IdentityResolver } from './identify/resolver.js';
import type { RequestFacts } from './match/facts.js';
import type { Match, RuleMatcher } from './match/match.js';
import type { Routes } from './match/routes.js';
import type { ChargePlan } from './plan/charge-plan.js';
import { planCharges } from './plan/plan.js';
import { RequestContext } from './request/context.js';
import type { RequestView } from './request/view.js';
import type { Responder } from './respond/responder.js';
import type { BriefVerdict, Verdict } from './respond/verdict.js';
import type { Rule } from './rule.js';
import { settlementOf } from './settle/settlement.js';

const NO_PLAN: ChargePlan = [];

/** Gives the gate that a request has to pass, if any. */
export type GateChooser = (plan: ChargePlan) => PromiseGate | undefined;

/** A path that Headgate answers itself, in the service's place. */
export interface OwnEndpoint {
  serves(context: RequestContext): boolean;
  answer(match: Match): Promise<Verdict>;
}

export interface Stages {
  readonly identities: IdentityResolver;
  readonly routes: Routes;
  readonly matcher: RuleMatcher;
  readonly engine: Engine;
  readonly gateFor: GateChooser;
  readonly responder: Responder;
  readonly reporter: Reporter;
  /** It is missing if the policy has a gate. */
  readonly fastPath: FastPath | undefined;
  readonly endpoint: OwnEndpoint | undefined;
}

/** Each method throws or rejects, with nothing charged, if a user's function does or if the client leaves while held. */
export class Pipeline {
  /** The plan stage. The admin API wraps it for as long as somebody is banned from every request. */
  plan: (match: Match) => Eventually<ChargePlan> = planCharges;
  private readonly stages: Stages;

  constructor(stages: Stages) {
    this.stages = stages;
  }

  /** Runs every stage, or the fast path in place of the later ones. The server's listeners call the steps below. */
  judge(request: RequestView): Eventually<BriefVerdict> {
    const match = this.inspect(request);
    return match instanceof Promise ? match.then(this.judgeMatch) : this.judgeMatch(match);
  }

  /** Returns `undefined` unless the request is for a path that Headgate answers itself. */
  answerItself(match: Match): Promise<Verdict> | undefined {
    const { endpoint } = this.stages;
    return endpoint?.serves(match.context) ? endpoint.answer(match) : undefined;
  }

  /** Finds who is calling, and the routes and rules that apply. */
  inspect<Native>(request: RequestView<Native>): Eventually<Match<Native>> {
    const { identities, routes, matcher, endpoint } = this.stages;
    const context = new RequestContext(request);
    const identity = identities.identify(context);
    const facts = routes.route(context, identity);
    // A caller is looked up only if a matching rule or route needs it.
    const needsLookup =
      identity.isUncertain &&
      (matcher.needsCaller(facts) || routes.isForCallers(facts.routes) || endpoint?.serves(context));
    return needsLookup ? this.lookUpAndMatch(facts) : this.addClaims(matcher.match(facts));
  }

  /** Reads the body if a rule needs it, plans and enforces. `gateFor` chooses another gate than the policy's, or none. */
  decide(match: Match, gateFor: GateChooser = this.stages.gateFor): Eventually<Verdict> {
    const { matcher } = this.stages;
    if (!matcher.needsBody(match)) return this.planAndEnforce(match, gateFor);
    return andThen(matcher.withBody(match), (narrowed) => this.planAndEnforce(narrowed, gateFor));
  }

  /** The limits come before the gate, so that a caller who is over one takes no place in its queue. */
  enforce(match: Match, plan: ChargePlan, gate?: PromiseGate): Eventually<Verdict> {
    const charged = chargeLimits(this.stages.engine, plan, match.context.request);
    if (charged instanceof Promise) return charged.then((outcome) => this.admit(match, plan, outcome, gate));
    return this.admit(match, plan, charged, gate);
  }

  /**
   * Charges a request that its listener is going to refuse anyway. It passes no gate, and is not reported as allowed.
   * Its body is not worth reading, so the rules that need one are left out.
   */
  count(found: Match): Eventually<Verdict> {
    const match = { ...found, rules: found.rules.filter(({ needsBody }) => !needsBody) };
    const { engine, reporter, responder } = this.stages;
    return andThen(this.plan(match), (plan) =>
      andThen(chargeLimits(engine, plan, match.context.request), (outcome) => {
        reporter.charged(match.identity, plan, outcome);
        const verdict = responder.respond(match, plan, outcome, settlementOf(outcome));
        reporter.responded(match, verdict);
        return verdict;
      }),
    );
  }

  private readonly judgeMatch = (match: Match): Eventually<BriefVerdict> => {
    const ownAnswer = this.answerItself(match);
    if (ownAnswer !== undefined) return ownAnswer;
    const decided = this.plan === planCharges ? this.stages.fastPath?.decide(match) : undefined;
    if (decided === undefined) return this.decide(match);
    // A plan is read only for its rejections and its gate, and a request on the fast path has neither.
    return 'kind' in decided ? this.admit(match, NO_PLAN, decided, undefined) : decided;
  };

  private lookUpAndMatch<Native>(facts: RequestFacts<Native>): Eventually<Match<Native>> {
    const { identities, matcher } = this.stages;
    const { context, identity, routes, aliases } = facts;
    return andThen(identities.lookUpCaller(context, identity), (found) =>
      this.addClaims(matcher.match({ context, identity: identity.withCaller(found), routes, aliases })),
    );
  }

  private planAndEnforce(match: Match, gateFor: GateChooser): Eventually<Verdict> {
    const plan = this.plan(match);
    if (plan instanceof Promise) return plan.then((made) => this.enforce(match, made, gateFor(made)));
    return this.enforce(match, plan, gateFor(plan));
  }

  private addClaims<Native>(match: Match<Native>): Eventually<Match<Native>> {
    return match.rules.some(needsClaims) ? this.verifyToken(match) : match;
  }

  private verifyToken<Native>(match: Match<Native>): Eventually<Match<Native>> {
    const token = this.stages.identities.verifyToken(match.context);
    return andThen(token, (verified) => ({ ...match, identity: match.identity.withToken(verified) }));
  }

  private admit(match: Match, plan: ChargePlan, charged: Outcome, gate: PromiseGate | undefined): Eventually<Verdict> {
    this.stages.reporter.charged(match.identity, plan, charged);
    const gated = gate !== undefined && charged.kind === 'allowed' ? passGate(gate, match, plan, charged) : charged;
    return gated instanceof Promise
      ? gated.then((last) => this.conclude(match, plan, last))
      : this.conclude(match, plan, gated);
  }

  private conclude(match: Match, plan: ChargePlan, outcome: Outcome): Verdict {
    const verdict = this.stages.responder.respond(match, plan, outcome, settlementOf(outcome));
    this.stages.reporter.gated(match, verdict);
    return verdict;
  }
}

function needsClaims(rule: Rule): boolean {
  return rule.needsClaims;
}

/** Pass it to `decide` where no response will be seen, so that a gate's permit could not be released. */
export function noGate(): undefined {}
