import { invalid, OptionError } from '../../base/errors.js';
import { isRecord } from '../../base/options.js';
import { isStore } from '../../limiter/namespace.js';
import type { Store } from '../../stores/store.js';
import type { Routes } from '../match/routes.js';
import { type Complain, crossChecked, fix, list, mapping } from './fields.js';
import { admissionFields } from './gate.js';
import type { NamedRoute } from './match.js';
import { checkNoNamedCosts, checkReferences, checkSources } from './references.js';
import { checkRule, hasNoLimit, type RuleConfig, rule, ruleFields } from './rule.js';
import { anything, ofType } from './schema.js';
import { type SettingsConfig, settingsFields } from './settings.js';

export interface PolicyConfig extends SettingsConfig {
  readonly store?: Store | undefined;
  readonly rules: readonly RuleConfig[];
  /** `match.route` names these, and they are tried in this order. */
  readonly routes?: readonly NamedRoute[] | undefined;
  /** This finds a request's routes among those. */
  readonly routeTable?: Routes | undefined;
  /** An `OpenUsage`, from a file's `usage` section. */
  readonly usage?: unknown;
}

export const policyFields = {
  ...settingsFields,
  rules: list(rule, fix('use a list of rules')).describe('Every rule that matches applies; all are charged or none.'),
};

const USE_THE_GATEWAY = 'serve this policy with a gateway section, or in code use settle(), pace() or limitMessages()';

export function checkPolicy(policy: Record<string, unknown>, complain: Complain): void {
  const rules = Array.isArray(policy.rules) ? [...policy.rules.entries()].filter(([, entry]) => isRecord(entry)) : [];
  const placed = rules.map(([index, entry]) => [['rules', index], entry] as const);
  checkReferences(policy, placed, complain);
  if (policy.gateway === undefined) checkNoNamedCosts(policy.callers, placed, USE_THE_GATEWAY, complain);
}

const store = ofType<Store>(isStore, ' is not a store: use one such as memoryStore()').optional();
const NOT_AN_OPTION = ' is for loadPolicy to set: remove it';
const routes = ofType<NamedRoute[]>(Array.isArray, NOT_AN_OPTION).optional();
const routeTable = ofType<Routes>(isRecord, NOT_AN_OPTION).optional();
const usage = ofType((value) => typeof value === 'function', ' is for a policy file: use loadPolicy').optional();
const clock = anything.optional();

const wholePolicy = crossChecked(
  mapping({
    policy: crossChecked(mapping({ ...policyFields, store, routes, routeTable, usage }), checkPolicy),
    gate: settingsFields.gate,
    ...admissionFields,
    clock,
  }),
  (config, complain) => {
    const policy = isRecord(config.policy) ? config.policy : {};
    checkSources(policy, config, complain);
    if (policy.gate === undefined) checkHasGate(config, complain);
  },
);

function checkHasGate(config: Record<string, unknown>, complain: Complain): void {
  for (const field of config.gate === undefined ? Object.keys(admissionFields) : []) {
    if (config[field] !== undefined) complain([field], new OptionError(' is for a gate: add gate: {}, or remove it'));
  }
}

const oneRule = crossChecked(mapping({ ...ruleFields, ...settingsFields, store, clock }), (config, complain) => {
  checkRule(config, complain);
  checkHasGate(config, complain);
  checkReferences(config, [[[], config]], complain);
  checkNoNamedCosts(config.callers, [[[], config]], USE_THE_GATEWAY, complain);
  if (isStore(config.store) && config.store.shared && config.name === undefined && !hasNoLimit(config)) {
    complain(
      ['name'],
      invalid('', undefined, "a shared store needs one, such as 'api', by which instances find its counters"),
    );
  }
});

/** Validates an adapter's options, and returns them as a policy. */
export function readRateLimitOptions(options: unknown): PolicyConfig {
  if (!isRecord(options))
    throw invalid('options', options, "use a rule such as { limit: 100, per: '1m' }, or { policy }");
  if (options.policy instanceof Promise) throw invalid('policy', 'a promise', 'await it');
  if ('policy' in options) {
    if ('store' in options)
      throw new OptionError('store belongs in the policy: write { policy: { ...policy, store } }');
    const { policy, gate = policy.gate, priority, caller } = wholePolicy.parse(options);
    // A priority or caller that is given in code takes precedence over the policy's.
    const first = (priority ?? caller) === undefined ? [] : [{ priority, caller }];
    return { ...policy, gate, rules: [...first, ...policy.rules] };
  }
  const config = oneRule.parse(options);
  return { ...config, rules: [config] };
}
