// Most middleware has one limit by address, in memory. Such a request needs no plan, and unless it is refused or the
// application settles it, no charge or settlement either. Leaving them out halves the time of a decision.
import { FITS } from '../algorithms/counter.js';
import { Charge } from '../limiter/charge.js';
import { decisionOf } from '../limiter/decision.js';
import type { Engine } from '../limiter/engine.js';
import { answerFor, type StoreAnswer } from '../stores/store.js';
import type { Denied, RuleCharge } from './enforce/outcome.js';
import type { Reporter } from './events.js';
import type { Match } from './match/match.js';
import type { UniformLimit } from './plan/uniform-limit.js';
import { infoOf } from './respond/info.js';
import type { Responder } from './respond/responder.js';
import type { BriefVerdict } from './respond/verdict.js';
import type { Rule } from './rule.js';
import { NOTHING_TO_SETTLE, Settlement } from './settle/settlement.js';

/** Decides a request that one rule with a `UniformLimit` applies to, just as the stages would. */
export class FastPath {
  private readonly engine: Engine;
  private readonly responder: Responder;
  private readonly reporter: Reporter;
  private wallTime = 0;
  /** The store's time at which `wallTime` was read. */
  private wallTimeReadAt = -Infinity;

  constructor(engine: Engine, responder: Responder, reporter: Reporter) {
    this.engine = engine;
    this.responder = responder;
    this.reporter = reporter;
  }

  /** A denial is left to the later stages. With `undefined`, nothing has been charged, and all is left to them. */
  decide(match: Match): BriefVerdict | Denied | undefined {
    const rule = match.rules.length === 1 ? match.rules[0] : undefined;
    const uniform = rule?.uniformLimit;
    if (rule === undefined || uniform === undefined || match.context.isPreflight) return undefined;
    const key = uniform.key.read(match) as string;
    const answer = uniform.counters.take(key, uniform.cost);
    if (answer === undefined) return undefined;
    const { engine } = this;
    const charge = new DeferredCharge(engine, rule, answerFor(key, answer));
    const decidedAt = this.wallTimeAt(answer.at);
    if (answer.status !== FITS) return { kind: 'denied', result: charge.toCharge(), decidedAt };
    const decision = decisionOf(uniform.limit, answer, false);
    this.reporter.allowed(rule, key, decision);
    const headers = this.responder.headersOfAllowed(match, decision, uniform.limit, decidedAt);
    const info = infoOf(decision, rule, match.identity, charge, engine);
    return { refusal: undefined, headers, info, settlement: NOTHING_TO_SETTLE };
  }

  /** The system's calendar time has whole milliseconds, so it is read once in each. */
  private wallTimeAt(storeTime: number): number {
    const { clock, givenClock } = this.engine;
    if (givenClock !== undefined || Math.abs(storeTime - this.wallTimeReadAt) >= 1) {
      this.wallTime = clock.wallNow();
      this.wallTimeReadAt = storeTime;
    }
    return this.wallTime;
  }
}

/** Holds what it takes to make the charge and its settlement later. */
class DeferredCharge {
  private readonly engine: Engine;
  private readonly rule: Rule;
  private readonly answer: StoreAnswer;
  private readonly resets: number;
  private knownSettlement: Settlement | undefined = undefined;

  constructor(engine: Engine, rule: Rule, answer: StoreAnswer) {
    this.engine = engine;
    this.rule = rule;
    this.answer = answer;
    this.resets = engine.resets;
  }

  get settlement(): Settlement {
    this.knownSettlement ??= new Settlement([this.toCharge()], undefined);
    return this.knownSettlement;
  }

  toCharge(): RuleCharge {
    const { engine, rule, answer } = this;
    const { limit, cost } = rule.uniformLimit as UniformLimit;
    const item = { limit, key: answer.key, cost, origin: undefined, rule, chargeOn: undefined };
    return new Charge(engine, [item], [answer], this.resets);
  }
}
