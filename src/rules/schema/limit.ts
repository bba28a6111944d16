import { invalid, OptionError } from '../../base/errors.js';
import { ALGORITHMS, LIMIT_FIELDS, readLimit } from '../../limiter/limit-options.js';
import { readKeyPart } from '../keys/parts.js';
import {
  type Complain,
  choice,
  crossChecked,
  mapping,
  named,
  number,
  oneOrMany,
  readBy,
  text,
  toChoice,
  toNumber,
} from './fields.js';
import { isNamedCost, isUsageCost, NAMED_COSTS, type NamedCost } from './named-costs.js';
import { anything, type Infer, preprocess, type Schema, union } from './schema.js';

/** Only normalizes a field, which `readLimit` validates. */
function field(tidy: (value: unknown) => unknown): Schema<unknown> {
  return preprocess(tidy, anything).optional();
}

const asIs = (value: unknown): unknown => value;

/** Reads `Month`, `monthly` and `1 month` as `month`. Days and weeks mean the same as durations. */
function toPeriod(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  const word = value.trim().toLowerCase();
  return (
    /^(?:1\s*)?(day|week|month|year)(?:ly)?$/.exec(word)?.[1] ?? (word === 'daily' || word === '1d' ? 'day' : value)
  );
}

export const limitFields = {
  algorithm: field(toChoice(ALGORITHMS)).meta({ enum: ALGORITHMS }).describe('How to count. Default token-bucket.'),
  limit: field((value) => toChoice(['unlimited'])(toNumber(value)))
    .meta({
      anyOf: [{ type: 'number', minimum: 0 }, { const: 'unlimited' }],
    })
    .describe('Units per period. 0 denies everything.'),
  per: field(toPeriod)
    .meta({ type: 'string' })
    .describe('A duration such as 1m; for a quota, day, week, month or year.'),
  burst: field(toNumber)
    .meta({ type: 'number', exclusiveMinimum: 0 })
    .describe("A token bucket's size. Default: limit."),
  queue: field(toNumber)
    .meta({ type: 'integer', minimum: 0 })
    .describe('How many requests a leaky bucket holds. Default 0.'),
  timeZone: field(asIs).meta({ type: 'string' }).describe("A quota's IANA time zone. Default UTC."),
  anchor: field(asIs).meta({ type: 'string' }).describe("A date on which a quota's cycle starts."),
  overage: field((value) => toChoice(['unlimited'])(toNumber(value)))
    .meta({
      anyOf: [{ type: 'number', minimum: 0 }, { const: 'unlimited' }],
    })
    .describe('How many units may pass beyond a quota. Default 0.'),
  warnAt: field(asIs)
    .meta({ type: ['string', 'array'] })
    .describe('The shares of a quota, such as 80%, at which to send a warning.'),
  keep: field(toNumber)
    .meta({
      type: 'integer',
      minimum: 0,
    })
    .describe("How many of a quota's past periods are kept. Default 13 for known callers."),
  ttl: field(asIs).meta({ type: 'string' }).describe('How soon the slot of a dead holder comes back. Default 30s.'),
  maxHold: field(asIs).meta({ type: 'string' }).describe('How long a slot is renewed for. Default 1h.'),
  ban: field(asIs)
    .meta({
      type: ['string', 'array'],
      items: { type: 'string' },
    })
    .describe('Shut a key out for this long once it runs the limit out. A list grows for repeat offenders.'),
};

const status = readBy(anything, (name, value) => {
  if (typeof value === 'object' || !/^[1-5](\d\d|xx)$/i.test(String(value)))
    throw invalid(name, value, 'use a status such as 401, or a class such as 4xx');
}).meta({ type: ['integer', 'string'] });

export const key = oneOrMany(readBy(text, readKeyPart));
const COST_NAMES = Object.keys(NAMED_COSTS) as NamedCost[];
export const cost = union([
  number(0, Number.MAX_SAFE_INTEGER, `use a number, 0 or more, or one of ${COST_NAMES.join(', ')}`),
  choice(COST_NAMES),
]);
export const chargeOn = oneOrMany(status.transform((value) => String(value).toLowerCase()))
  .optional()
  .describe('Statuses such as 401 or 4xx. The cost is reserved up front, and given back on any other.');

const limit = crossChecked(
  mapping({
    ...limitFields,
    key: key.optional().describe("In place of the rule's."),
    cost: cost.optional().describe("In place of the rule's."),
    chargeOn,
  }),
  checkLimit,
);

export const limits = named(limit)
  .refine((all) => Object.keys(all).length > 0, ' is empty: name at least one limit')
  .meta({ id: 'limits' });

export type LimitConfig = Infer<typeof limit>;
export type LimitsConfig = Infer<typeof limits>;

/** Picks the fields that make up a limit. */
export function limitOptionsOf(config: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(LIMIT_FIELDS.map((name) => [name, config[name]]));
}

/** Checks the fields that a limit with a named cost cannot use. `cost` is the limit's own, or else its rule's. */
export function checkNamedCost(config: Record<string, unknown>, cost: unknown, complain: Complain): void {
  // A `concurrent` limit counts requests, whatever its rule's cost.
  if (!isNamedCost(cost) || (config.algorithm === 'concurrent' && config.cost === undefined)) return;
  if (config.algorithm === 'concurrent' || config.algorithm === 'leaky-bucket') {
    complain(['algorithm'], invalid('', config.algorithm, `it counts whole requests; for ${cost}, use token-bucket`));
  }
  for (const name of isUsageCost(cost) ? ['chargeOn'] : ['ban', 'chargeOn']) {
    if (config[name] !== undefined) complain([name], new OptionError(` has no meaning with cost: ${cost}; remove it`));
  }
}

export function checkLimit(config: Record<string, unknown>, complain: Complain): void {
  readLimit(limitOptionsOf(config), '', (name, error) => {
    error.message = error.message.slice(name.length);
    complain([name], error);
  });
}
