import {
  ESTIMATORS,
  type GateOptions,
  PRIORITIES,
  type PromiseGate,
  readSettings,
} from '../../backpressure/gate/index.js';
import { OptionError } from '../../base/errors.js';
import { choice, computed, duration, fix, mapping, named, text, toChoice, toNumber, wholeNumber } from './fields.js';
import { anything, ofType, preprocess, type Schema, union } from './schema.js';

export function isGate(value: unknown): value is PromiseGate {
  return typeof (value as PromiseGate | undefined)?.enter === 'function';
}

/** Only normalizes a value, which the gate's own `readSettings` validates. */
function normalized(normalize: (value: unknown) => unknown): Schema<unknown> {
  return preprocess(normalize, anything);
}

const estimator = mapping({
  algorithm: choice(ESTIMATORS).optional().describe('Default adaptive.'),
  initial: wholeNumber(1).optional().describe('The limit to start from.'),
  min: wholeNumber(1).optional(),
  max: wholeNumber(1).optional(),
  window: duration.optional().describe('Average the samples over this long. Not for adaptive.'),
});

const amount = preprocess(
  toNumber,
  ofType<number>(Number.isFinite, fix('use a number, or adaptive'), { type: 'number', exclusiveMinimum: 0 }),
).refine((value) => value > 0, fix('use a number above 0'));

const options = mapping({
  concurrency: union([estimator, choice(ESTIMATORS), amount])
    .optional()
    .describe('The most requests in flight, or the estimator that finds it. Default adaptive.'),
  queue: wholeNumber(0).optional().describe('The most requests that may wait. Default 10,000.'),
  maxWait: duration
    .optional()
    .describe('The longest wait. Default 30s; an estimator sheds much sooner under overload.'),
  callers: named(
    mapping({
      weight: normalized(toNumber)
        .meta({ type: 'number', exclusiveMinimum: 0 })
        .optional()
        .describe('Its share of the turns. Default 1.'),
      reserved: normalized(toNumber)
        .meta({ type: 'number', minimum: 0, maximum: 1 })
        .optional()
        .describe('The part of the concurrency for which it goes first. Default 0.'),
    }),
  )
    .optional()
    .describe('The weight and reserved share of each caller, by name.'),
  maxLoopDelay: normalized((value) => (toChoice(['false'])(value) === 'false' ? false : value))
    .meta({
      anyOf: [{ type: 'string' }, { const: false }],
    })
    .optional()
    .describe('Start nothing while the event loop is later than this, or false.'),
}).transform((config, issues) => {
  try {
    readSettings(config as GateOptions);
  } catch (error) {
    if (!(error instanceof OptionError)) throw error;
    const [, field = '', message = ''] = /^(.*?)( is .*)$/s.exec(error.message) ?? [];
    issues.push({ path: field.split('.'), message });
  }
  return config as GateOptions;
});

/** A gate is given as options, or in code as a gate to share. */
export const gate: Schema<GateConfig> = union([
  ofType<PromiseGate>(isGate, ' is not a gate', { codeOnly: true }),
  options,
]);

export type GateConfig = PromiseGate | GateOptions;

export const priority = choice(PRIORITIES);

export const admissionFields = {
  priority: union([computed<unknown>(), priority])
    .optional()
    .describe("At a gate: critical, normal or sheddable. Default: the caller's, or normal."),
  caller: union([
    computed<unknown>(),
    text.regex(/^(ip$|jwt:.)/, fix('use ip or jwt:CLAIM, which a client cannot choose')),
  ])
    .optional()
    .describe('Who takes turns at a gate: ip or jwt:CLAIM. Default: each known caller, and all others as one.'),
};
