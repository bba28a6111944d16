import { invalid, OptionError } from '../../base/errors.js';
import { isRecord } from '../../base/options.js';
import { suggest } from '../../base/suggest.js';
import { LIMIT_FIELDS } from '../../limiter/limit-options.js';
import { FAILURE_MODES } from '../../stores/store.js';
import {
  type Complain,
  choice,
  computed,
  crossChecked,
  duration,
  fix,
  flag,
  type Mapping,
  mapping,
  named,
  oneOrMany,
  text,
} from './fields.js';
import { admissionFields, type GateConfig } from './gate.js';
import { chargeOn, checkLimit, checkNamedCost, cost, key, limitFields, limits } from './limit.js';
import { match } from './match.js';
import type { Path } from './problems.js';
import { refusal } from './refusal.js';
import { union } from './schema.js';

const name = text
  .refine(({ length }) => length <= 128, fix('use 128 characters at most'))
  .meta({ maxLength: 128 })
  .describe("The rule's counters are kept under it.");
const names = oneOrMany(text, 0);

export const ruleFields = {
  name: name.optional(),
  match: match.optional().describe('Which requests. Default: all.'),
  key: union([computed<unknown>(), key])
    .optional()
    .describe(
      'ip (default), global, caller, header:NAME, query:NAME, param:NAME, cookie:NAME, body:FIELD, jwt:CLAIM, or a list of them.',
    ),
  onMissingKey: choice(['address', 'deny', 'skip'])
    .optional()
    .describe('Count by address at the default tier (default), answer 401, or let the request by.'),
  ...limitFields,
  limits: union([computed<unknown>(), limits]).optional().describe('Several limits by name, charged all or none.'),
  tiers: named(limits).optional().describe('Limits by tier.'),
  defaultTier: text.optional().describe('The tier of those who have none.'),
  tier: union([computed<unknown>(), text.regex(/^jwt:./, fix('use jwt:CLAIM'))])
    .optional()
    .describe("jwt:CLAIM takes the tier from a verified token. Default: the caller's."),
  cost: union([computed<unknown>(), cost])
    .optional()
    .describe('Units per request (default 1), or what to count: bytes, messages, or the tokens or price of LLM calls.'),
  chargeOn,
  exempt: union([
    mapping({ addresses: names.default([]), callers: names.default([]) }).transform((all) => [
      ...all.addresses,
      ...all.callers,
    ]),
    names,
  ])
    .optional()
    .describe('Addresses, ranges and callers that the rule leaves alone.'),
  allow: names
    .optional()
    .describe('Addresses, ranges and callers, or * for any known caller. Everyone else gets 401 or 403.'),
  onStoreFailure: choice(FAILURE_MODES)
    .optional()
    .describe(
      "While a shared store is unreachable: enforce this instance's share (local, the default), allow or deny.",
    ),
  dryRun: flag.optional().describe('Count and report, but never refuse.'),
  maxWait: duration.optional().describe('Hold a request for up to this long instead of refusing it.'),
  refusal: refusal.optional().describe('The status, body and headers with which the rule refuses.'),
  skip: computed<unknown>().optional(),
  ...admissionFields,
};

export const rule = crossChecked(mapping({ ...ruleFields, name }), checkRule);

/** Only a rule that stands alone, with the settings beside it, has a `gate`. */
export type RuleConfig = Mapping<typeof ruleFields> & { gate?: GateConfig | undefined };

const LIMITLESS_FIELDS = ['gate', 'allow', ...Object.keys(admissionFields)];
const COUNTING_FIELDS = Object.keys(ruleFields).filter(
  (field) => ![...LIMITLESS_FIELDS, 'name', 'match', 'skip', 'refusal'].includes(field),
);

/** Says whether a rule has no limit on purpose. If it has a field that only a limit could use, the limit is missing. */
export function hasNoLimit(config: Record<string, unknown>): boolean {
  const isSet = (field: string): boolean => config[field] !== undefined;
  const needsLimit = (field: string): boolean => isSet(field) && !(field === 'dryRun' && isSet('allow'));
  return LIMITLESS_FIELDS.some(isSet) && !COUNTING_FIELDS.some(needsLimit);
}

/** Returns the entries whose values are mappings, from a value that may not have passed its own checks. */
export function recordsIn(value: unknown): [name: string, record: Record<string, unknown>][] {
  if (!isRecord(value)) return [];
  // `Object.entries` takes several times as long on 100,000 callers.
  return Object.keys(value).flatMap((name) => (isRecord(value[name]) ? [[name, value[name]]] : []));
}

export function textsIn(value: unknown): string[] {
  return (Array.isArray(value) ? value : [value]).filter((item) => typeof item === 'string');
}

export interface LimitAtPath {
  readonly path: Path;
  readonly name: string;
  readonly limit: Record<string, unknown>;
  /** These are the key that it counts by, and the path at which that is written. */
  readonly key: string[];
  readonly keyPath: Path;
}

/** Returns every limit of a rule, which may not have passed its own checks. */
export function limitsIn(config: Record<string, unknown>): LimitAtPath[] {
  const groups: [Path, unknown][] = [[['limits'], config.limits]];
  for (const [tier, group] of recordsIn(config.tiers)) groups.push([['tiers', tier], group]);
  const places = groups.flatMap(([path, group]) =>
    recordsIn(group).map(([name, limit]) => ({ path: [...path, name], name, limit })),
  );
  if (places.length === 0) places.push({ path: [], name: textsIn(config.name)[0] ?? 'default', limit: config });
  return places.map((place) => ({
    ...place,
    key: textsIn(place.limit.key ?? config.key).map((part) =>
      part.replace(/^[^:]*:?\s*/, (source) => source.toLowerCase().replaceAll(' ', '')),
    ),
    keyPath: place.limit.key === undefined ? ['key'] : [...place.path, 'key'],
  }));
}

/** Says whether a rule, which may not have passed its own checks, has a key or a condition in the request's body. */
export function needsBody(config: Record<string, unknown>): boolean {
  return matchesByBody(config) || limitsIn(config).some(({ key }) => key.some((part) => part.startsWith('body:')));
}

export function matchesByBody({ match }: Record<string, unknown>): boolean {
  return isRecord(match) && [match, match.except].flat().some((each) => isRecord(each) && each.body);
}

export function checkRule(config: Record<string, unknown>, complain: Complain): void {
  if (hasNoLimit(config)) return;
  const { limits, tiers, defaultTier } = config;
  if (limits === undefined && tiers === undefined) checkLimit(config, complain);
  else {
    for (const field of [...LIMIT_FIELDS, ...(tiers === undefined ? [] : ['limits'])]) {
      if (config[field] === undefined) continue;
      complain(
        [field],
        invalid('', config[field], 'a rule has one inline limit, or limits, or tiers; move this there'),
      );
    }
  }

  const tierNames = Object.keys(isRecord(tiers) ? tiers : {});
  if (isRecord(tiers) && !tierNames.includes(defaultTier as string)) {
    complain(['defaultTier'], invalid('', defaultTier, suggest(defaultTier, tierNames)));
  }
  for (const field of tiers === undefined ? ['defaultTier', 'tier'] : []) {
    if (config[field] !== undefined)
      complain([field], invalid('', config[field], 'the rule has no tiers; add them, or remove this'));
  }

  const segments = textsIn(isRecord(config.match) ? config.match.path : undefined).map((path) => path.split('/'));
  for (const { path, limit, key, keyPath } of limitsIn(config)) {
    checkNamedCost(limit, limit.cost ?? config.cost, (inner, error) => complain([...path, ...inner], error));
    if (limit.ban !== undefined && key.length > 0 && key.every((part) => part === 'global')) {
      complain([...path, 'ban'], invalid('', limit.ban, 'with key global it would shut everyone out; remove it'));
    }
    for (const name of key.filter((part) => part.startsWith('param:')).map((part) => part.slice('param:'.length))) {
      if (segments.length > 0 && segments.every((parts) => parts.includes(`:${name}`) || parts.includes(`{${name}}`)))
        continue;
      complain(keyPath, new OptionError(` names the parameter ${name}: put :${name} in each match.path`));
    }
  }
}
