import { FITS } from '../algorithms/counter.js';
import type { DenialReason } from '../base/errors.js';
import { Emitter } from '../base/events.js';
import { Charge } from '../limiter/charge.js';
import { type Decision, decisionOf } from '../limiter/decision.js';
import type { LimitResult, Outcome, RuleCharge } from './enforce/outcome.js';
import type { Identity } from './identify/identity.js';
import type { Match } from './match/match.js';
import { type ChargePlan, isRejection, type Rejection } from './plan/charge-plan.js';
import type { Verdict } from './respond/verdict.js';
import type { Rule } from './rule.js';

/** The events that users listen to. */
export interface RuleEvents {
  /** It fires once for a request's enforced rules together, and once for each dry-run rule. */
  decision: Decision & { rule: string; key: string; dryRun: boolean };
  /** A caller has reached one of a quota's `warnAt`. It fires once per period, in one of the instances that listen. */
  threshold: ThresholdEvent;
}

export interface ThresholdEvent {
  /** The known caller's name, or else the key as it is counted. */
  caller: string;
  rule: string;
  limit: string;
  /** The share of the allowance, such as 0.8. */
  threshold: number;
  used: number;
  allowance: number;
}

export const RULE_EVENTS: readonly (keyof RuleEvents)[] = ['decision', 'threshold'];

/** A `shed` request was turned away by a gate, or its client gave up while waiting at one. */
export type RequestOutcome = 'allowed' | 'refused' | 'shed';

/** One rule's part in what became of a request. */
export interface RuleEvent {
  readonly rule: string;
  /** The key as it is counted, which holds a credential only as its hash. */
  readonly key: string;
  readonly outcome: RequestOutcome | 'would-refuse';
  readonly reason: DenialReason | 'missing-key' | 'forbidden' | 'unidentified' | 'unreadable' | undefined;
  readonly degraded: boolean;
  /** This limit had no room. */
  readonly limit?: string | undefined;
  /** This is the key of the client that was refused, which a `global` key does not tell. */
  readonly client?: string | undefined;
}

/** A request was answered with an error in the service's place. */
export interface RefusalEvent {
  readonly status: number;
  readonly reason: RuleEvent['reason'] | 'overloaded';
  /** This is the key on which a limit refused it. It is the client's own key if there is none, or if that is `global`. */
  readonly key: string;
  /** This is the key of the known caller, if there is one. */
  readonly caller?: string | undefined;
  readonly route?: string | undefined;
  readonly rule?: string | undefined;
  readonly limit?: string | undefined;
}

export interface OutcomeEvents {
  request: RequestOutcome;
  rule: RuleEvent;
  /** The pipeline has refused a request. Listeners describe it themselves, so that middleware carries no code for that. */
  refusingVerdict: readonly [Match, Verdict];
  /** A listener has refused a request outside the pipeline. */
  refusal: RefusalEvent;
}

/** Returns the key of the known caller, or else that of the address. */
export function clientKeyOf(identity: Identity): string {
  return (identity.caller ?? identity.address)?.key ?? 'global';
}

/** Tells listeners what the pipeline has decided. While nobody listens, it does no work. */
export class Reporter {
  readonly events: Emitter<RuleEvents> = new Emitter(...RULE_EVENTS);
  /** What became of each request in the end, for metrics and the dashboard. */
  readonly outcomes: Emitter<OutcomeEvents> = new Emitter('request', 'rule', 'refusingVerdict', 'refusal');

  /** The limits have answered. A refusal is final here, but a request that they allow may yet be shed. */
  charged(identity: Identity, plan: ChargePlan, outcome: Outcome): void {
    if (this.events.hasListeners) this.reportDecisions(outcome);
    if (!this.outcomes.hasListeners) return;
    for (const entry of plan) {
      if (isRejection(entry)) this.reportRejection(entry, identity);
      if (entry === outcome) break;
    }
    if (outcome.kind !== 'denied') return;
    this.outcomes.emit('request', 'refused');
    this.reportDenial(outcome.result, 'refused', clientKeyOf(identity));
  }

  /** The request has been through its gate, or has none. */
  gated(match: Match, verdict: Verdict): void {
    if (!this.outcomes.hasListeners) return;
    const { outcome } = verdict;
    this.responded(match, verdict);
    if (outcome.kind !== 'allowed' && outcome.kind !== 'shed') return;
    this.outcomes.emit('request', outcome.kind);
    for (const charge of outcome.charges) {
      if (charge.decision.allowed) this.reportCharge(charge, outcome.kind);
      else this.reportDenial(charge, 'would-refuse', clientKeyOf(match.identity));
    }
  }

  /** One rule's only limit has allowed a request that passes no gate. */
  allowed(rule: Rule, key: string, decision: Decision): void {
    if (this.events.hasListeners) this.emitDecision(rule, key, decision);
    if (!this.outcomes.hasListeners) return;
    this.outcomes.emit('request', 'allowed');
    this.reportRule(rule, key, 'allowed', decision);
  }

  /** The request has its answer, which may be a refusal. */
  responded(match: Match, verdict: Verdict): void {
    if (verdict.refusal !== undefined && this.outcomes.hasListeners)
      this.outcomes.emit('refusingVerdict', [match, verdict]);
  }

  /** A limit has ended a stream whose request it had allowed, or in a dry run would have slowed or ended it. */
  streamRefused(result: LimitResult): void {
    if (this.events.hasListeners) this.reportDecision(result);
    if (this.outcomes.hasListeners) this.reportDenial(result, result.item.rule.isDryRun ? 'would-refuse' : 'refused');
  }

  private reportDecisions(outcome: Outcome): void {
    if (outcome.kind === 'denied') this.reportDecision(outcome.result);
    if (outcome.kind !== 'allowed') return;
    for (const charge of outcome.charges) if (charge !== outcome.enforced) this.reportDecision(charge);
    if (outcome.enforced !== undefined) this.reportDecision(outcome.enforced);
  }

  private reportDecision({ decision, item }: LimitResult): void {
    this.emitDecision(item.rule, item.key, decision);
  }

  private emitDecision(rule: Rule, key: string, decision: Decision): void {
    // The fields are copied one by one, because a spread with further fields takes ten times as long as a decision.
    const event: RuleEvents['decision'] = {
      allowed: decision.allowed,
      reason: decision.reason,
      limitName: decision.limitName,
      limit: decision.limit,
      remaining: decision.remaining,
      resetMs: decision.resetMs,
      retryAfterMs: decision.retryAfterMs,
      delayMs: decision.delayMs,
      degraded: decision.degraded,
      rule: rule.name,
      key,
      dryRun: rule.isDryRun,
    };
    if (decision.overage) event.overage = true;
    this.events.emit('decision', event);
  }

  private reportRejection(rejection: Rejection, identity: Identity): void {
    const { rule } = rejection;
    if (!rule.isDryRun) this.outcomes.emit('request', 'refused');
    this.outcomes.emit('rule', {
      rule: rule.name,
      key: clientKeyOf(identity),
      outcome: rule.isDryRun ? 'would-refuse' : 'refused',
      reason: reasonOf(rejection),
      degraded: false,
    });
  }

  /** A rule's items are adjacent. Of their keys, the first that is not `global` stands for the caller. */
  private reportCharge({ items, answers, decision }: RuleCharge, outcome: RequestOutcome): void {
    let key = 'global';
    items.forEach((item, index) => {
      if (key === 'global') key = answers[index]?.key ?? item.key;
      if (item.rule === items[index + 1]?.rule) return;
      this.reportRule(item.rule, key, outcome, decision);
      key = 'global';
    });
  }

  /** Reports each rule that had no room. A rule that had room did not count the request, and is left out. */
  private reportDenial(result: LimitResult, outcome: RuleEvent['outcome'], client?: string): void {
    const deciding = result.item.rule;
    this.reportRule(deciding, countedKey(result), outcome, result.decision, client);
    if (!(result instanceof Charge)) return;
    let reported = deciding;
    result.items.forEach(({ rule, limit }, index) => {
      const answer = result.answers[index];
      if (answer === undefined || answer.status === FITS || rule === deciding || rule === reported) return;
      this.reportRule(rule, answer.key, outcome, decisionOf(limit, answer, answer.degraded), client);
      reported = rule;
    });
  }

  private reportRule(
    { name }: Rule,
    key: string,
    outcome: RuleEvent['outcome'],
    decision: Decision,
    client?: string,
  ): void {
    const { reason, degraded, limitName } = decision;
    this.outcomes.emit('rule', { rule: name, key, outcome, reason, degraded, limit: reason && limitName, client });
  }
}

export function countedKey(result: LimitResult): string {
  return (result instanceof Charge && result.answers[result.deciding]?.key) || result.item.key;
}

export function reasonOf({ kind }: Rejection): RuleEvent['reason'] {
  return kind === 'unauthorized' ? 'missing-key' : kind;
}
