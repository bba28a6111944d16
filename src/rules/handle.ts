import { invalid } from '../base/errors.js';
import type { RuleSet } from './rule-set.js';

/** Under this, what an adapter returns keeps its rules, for metrics and the admin API. */
export const RULES: unique symbol = Symbol('headgate.rules');

export function rulesOf(field: string, middleware: unknown): RuleSet {
  const rules = (middleware as { [RULES]?: RuleSet } | undefined)?.[RULES];
  if (rules === undefined) throw invalid(field, middleware, 'use what rateLimit() returned');
  return rules;
}
