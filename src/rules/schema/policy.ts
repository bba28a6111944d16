import { z } from 'zod';
import { invalid } from '../../base/errors.js';
import { isRecord } from '../../base/options.js';
import { isStore } from '../../limiter/namespace.js';
import type { Store } from '../../stores/store.js';
import { type Complain, crossChecked, fix, mapping } from './fields.js';
import { parseOptions } from './problems.js';
import { checkReferences } from './references.js';
import { checkRule, type RuleConfig, rule, ruleFields } from './rule.js';
import { type SettingsConfig, settingsFields } from './settings.js';

export interface PolicyConfig extends SettingsConfig {
  readonly store?: Store | undefined;
  readonly rules: readonly RuleConfig[];
}

export const policyFields = {
  ...settingsFields,
  rules: z
    .array(rule, fix('use a list of rules'))
    .describe('Every rule that matches applies; all are charged or none.'),
};

export function checkPolicy(policy: Record<string, unknown>, complain: Complain): void {
  const rules = Array.isArray(policy.rules) ? [...policy.rules.entries()].filter(([, entry]) => isRecord(entry)) : [];
  checkReferences(
    policy,
    rules.map(([index, entry]) => [['rules', index], entry]),
    complain,
  );
}

const store = z.custom<Store>(isStore, ' is not a store: use one such as memoryStore()').optional();
const clock = z.unknown().optional();

const wholePolicy = mapping({ policy: crossChecked(mapping({ ...policyFields, store }), checkPolicy), clock });

const oneRule = crossChecked(mapping({ ...ruleFields, ...settingsFields, store, clock }), (config, complain) => {
  checkRule(config, complain);
  checkReferences(config, [[[], config]], complain);
  if (isStore(config.store) && config.store.shared && config.name === undefined) {
    complain(
      ['name'],
      invalid('', undefined, "a shared store needs one, such as 'api', by which instances find its counters"),
    );
  }
});

/** An adapter's options as a policy. */
export function readRateLimitOptions(options: unknown): PolicyConfig {
  if (!isRecord(options))
    throw invalid('options', options, "use a rule such as { limit: 100, per: '1m' }, or { policy }");
  if (options.policy instanceof Promise) throw invalid('policy', 'a promise', 'await it');
  if ('policy' in options) return parseOptions(wholePolicy, options).policy;
  const config = parseOptions(oneRule, options);
  return { ...config, rules: [config] };
}
