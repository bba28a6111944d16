import { andThen, type Eventually } from '../../base/eventually.js';
import type { Rule } from '../rule.js';
import type { RequestFacts } from './facts.js';
import { MatchIndex } from './match-index.js';
import { Matcher } from './matcher.js';

/** This is a request, with the routes and the rules that apply to it. */
export interface Match<Native = unknown> extends RequestFacts<Native> {
  /** They are in the policy's order. */
  readonly rules: readonly Rule[];
}

/** Finds the rules that apply to a request whose routes are known. */
export class RuleMatcher {
  private readonly rules = new MatchIndex<Rule>();
  /** It has the conditions of the rules that need the caller, less those on the caller, and each set of them once. */
  private readonly needingCaller = new MatchIndex<{ matcher: Matcher }>();
  /** It is missing if no caller is ever looked up. */
  private readonly callerConditions: Set<string> | undefined;
  private hasBodyRules = false;

  constructor(hasLookup: boolean) {
    this.callerConditions = hasLookup ? new Set() : undefined;
  }

  add(rule: Rule): void {
    this.rules.add(rule);
    this.hasBodyRules ||= rule.needsBody;
    if (!rule.needsCaller || this.callerConditions === undefined) return;
    const conditions = { ...rule.config.match, caller: undefined };
    const json = JSON.stringify(conditions);
    if (!this.callerConditions.has(json)) this.needingCaller.add({ matcher: new Matcher(conditions) });
    this.callerConditions.add(json);
  }

  match<Native>(facts: RequestFacts<Native>): Match<Native> {
    const { context, identity, routes, aliases } = facts;
    return { context, identity, routes, aliases, rules: this.rules.matching(facts) };
  }

  /** Says whether it matters to any rule who the caller is. */
  needsCaller(facts: RequestFacts): boolean {
    return this.needingCaller.matching(facts).length > 0;
  }

  needsBody({ rules }: Match): boolean {
    return this.hasBodyRules && rules.some(({ needsBody }) => needsBody);
  }

  /** Reads the body. Until then, every condition on it may have held, so this can only rule some rules out. */
  withBody(match: Match): Eventually<Match> {
    return andThen(match.context.loadBody(), () => ({
      ...match,
      rules: match.rules.filter(({ needsBody, matcher }) => !needsBody || matcher.mayMatch(match)),
    }));
  }
}
