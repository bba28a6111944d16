// These schemas read a policy's values. Each accepts the ways in which people type one, since YAML gives it as text.

import { readDuration } from '../../base/duration.js';
import { invalid, OptionError, show } from '../../base/errors.js';
import { isRecord } from '../../base/options.js';
import { suggest } from '../../base/suggest.js';
import type { Path } from './problems.js';
import {
  anything,
  type Infer,
  type JsonSchema,
  type Message,
  ofType,
  preprocess,
  readMember,
  Schema,
} from './schema.js';

/** Reports an error, whose field is '', at `path` below the value that is being checked. */
export type Complain = (path: Path, error: OptionError) => void;

/** Reads `1000`, `1_000` and `1e3` as a number, and returns anything else unchanged. */
export function toNumber(value: unknown): unknown {
  const isNumber = typeof value === 'string' && /^\s*[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)(e[-+]?\d+)?\s*$/i.test(value);
  return isNumber ? Number(value.replaceAll('_', '')) : value;
}

/** Reads `Token Bucket`, `token_bucket` and `tokenBucket` as `token-bucket`, and returns anything else unchanged. */
export function toChoice(choices: readonly string[]): (value: unknown) => unknown {
  const squash = (word: string): string => word.toLowerCase().replace(/[\s_-]/g, '');
  return (value) => (typeof value === 'string' && choices.find((choice) => squash(choice) === squash(value))) || value;
}

/** Checks what involves several fields, even where others are wrong, so that all errors show at once. */
export function crossChecked<Output>(
  schema: Schema<Output>,
  check: (value: Record<string, unknown>, complain: Complain) => void,
): Schema<Output> {
  return new Schema((input, issues) => {
    const value = schema.read(input, issues);
    if (isRecord(value)) check(value, (path, { message }) => issues.push({ path: [...path], message }));
    return value;
  }, schema.json);
}

/** Calls `read` to find the value's faults now. The code that uses the value calls it again for its result. */
export function readBy<Output>(
  schema: Schema<Output>,
  read: (field: string, value: Output) => unknown,
): Schema<Output> {
  return schema.transform((value, issues) => {
    try {
      read('', value);
    } catch (error) {
      if (!(error instanceof OptionError)) throw error;
      issues.push({ path: [], message: error.message });
    }
    return value;
  });
}

/** Makes a schema's error message from advice on how to put the value right. */
type MessageFormat = (advice: string) => (input: unknown) => string;

/** The message reads "is VALUE: ADVICE". */
export const fix: MessageFormat = (advice) => (input) => invalid('', input, advice).message;

/** The message does not repeat text, for places where text that does not belong is likely to be a credential. */
export const discreetFix: MessageFormat = (advice) => (input) =>
  ` is ${typeof input === 'string' ? 'text' : show(input)}: ${advice}`;

export type Shape = Record<string, Schema<unknown>>;
type OptionalFields<Of> = { [Field in keyof Of]: undefined extends Infer<Of[Field]> ? Field : never }[keyof Of];
export type Mapping<Of> = { [Field in Exclude<keyof Of, OptionalFields<Of>>]: Infer<Of[Field]> } & {
  [Field in OptionalFields<Of>]?: Infer<Of[Field]>;
};

/** Reads an object with these fields and no others. */
export function mapping<Of extends Shape>(shape: Of, format: MessageFormat = fix): Schema<Mapping<Of>> {
  const entries = Object.entries(shape);
  const fields = Object.keys(shape);
  const anyMapping = ofType<Record<string, unknown>>(
    isRecord,
    format(`use a mapping with any of ${fields.join(', ')}`),
    jsonOfMapping(shape),
  );
  return anyMapping.transform((input, issues) => {
    const output: Record<string, unknown> = {};
    for (const [field, schema] of entries) {
      const value = readMember(field, schema, input[field], issues);
      if (value !== undefined || field in input) output[field] = value;
    }
    for (const field in input) {
      if (Object.hasOwn(shape, field)) continue;
      issues.push({ path: [field], message: ` is not a field here: ${suggest(field, fields)}` });
    }
    return output as Mapping<Of>;
  });
}

function jsonOfMapping(shape: Shape): JsonSchema {
  const entries = Object.entries(shape);
  const required = entries.flatMap(([field, { json }]) => ('default' in json ? [] : [field]));
  return {
    type: 'object',
    properties: Object.fromEntries(entries.map(([field, { json }]) => [field, json])),
    required: required.length > 0 ? required : undefined,
    additionalProperties: false,
  };
}

/** A `Map` or a promise has no fields of its own, and would pass for an empty mapping. */
function isPlainObject(value: unknown): boolean {
  return isRecord(value) && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null;
}

/** Reads an object whose keys the user chooses. */
export function record<Value>(
  key: Schema<string>,
  value: Schema<Value>,
  message: Message,
): Schema<Record<string, Value>> {
  const anyRecord = ofType<Record<string, unknown>>(isPlainObject, message, {
    type: 'object',
    propertyNames: key.json,
    additionalProperties: value.json,
  });
  return anyRecord.transform((input, issues) => {
    const output: Record<string, Value> = {};
    for (const written of Object.keys(input)) {
      const name = readMember(written, key, written, issues);
      if (name !== '__proto__') output[name] = readMember(written, value, input[written], issues);
    }
    return output;
  });
}

export function named<Value>(value: Schema<Value>, format: MessageFormat = fix): Schema<Record<string, Value>> {
  return record(exactText, value, format('use a mapping by name'));
}

export function list<Item>(item: Schema<Item>, message: Message = fix('use a list')): Schema<Item[]> {
  return ofType<unknown[]>(Array.isArray, message, { type: 'array', items: item.json }).transform((items, issues) =>
    Array.from(items, (input, index) => readMember(index, item, input, issues)),
  );
}

export function oneOrMany<Item>(item: Schema<Item>, least = 1): Schema<Item[]> {
  const items = list(item)
    .refine(({ length }) => length >= least, fix('give at least one, or leave it out'))
    .meta({ minItems: least, oneOrMany: true });
  return preprocess((value) => (Array.isArray(value) ? value : [value]), items);
}

export function choice<const Choice extends string>(choices: readonly Choice[]): Schema<Choice> {
  const message: Message = (input) => invalid('', input, suggest(input, choices)).message;
  const json = { type: 'string', enum: choices };
  return preprocess(
    toChoice(choices),
    ofType((value) => choices.includes(value as Choice), message, json),
  );
}

export function number(
  least: number,
  most: number,
  advice: string = `use a number from ${least} to ${most}`,
): Schema<number> {
  const message = fix(advice);
  const finite = ofType<number>(Number.isFinite, message, { type: 'number', minimum: least, maximum: most });
  return preprocess(toNumber, finite).refine((value) => value >= least && value <= most, message);
}

export function wholeNumber(least: number, most: number = Number.MAX_SAFE_INTEGER): Schema<number> {
  const range = most === Number.MAX_SAFE_INTEGER ? `${least} or more` : `from ${least} to ${most}`;
  const advice = `use a whole number, ${range}`;
  return number(least, most, advice).refine(Number.isInteger, fix(advice)).meta({ type: 'integer' });
}

/** Reads a function, which only code can give. */
export function computed<Result>(): Schema<(request: unknown) => Result> {
  return ofType((value) => typeof value === 'function', fix('use a function, which only code can give'), {
    codeOnly: true,
  });
}

export function string(message: Message): Schema<string> {
  return ofType((value) => typeof value === 'string', message, { type: 'string' });
}

function trimmed(notText: Message, empty: Message): Schema<string> {
  return string(notText)
    .transform((value) => value.trim())
    .refine((value) => value !== '', empty)
    .meta({ minLength: 1 });
}

/** Reads text as it stands, even if it is empty or starts with a space. */
export const exactText: Schema<string> = string(fix('use text'));

export const text: Schema<string> = trimmed(fix('use text'), fix('use text'));

/** Reads text that no message may repeat. */
export const secret: Schema<string> = trimmed(' is not text: use text', ' is empty: give it a value');

/** Reads a secret that lets its holder in. A placeholder that nothing filled in would be one that anybody can read. */
export const credential: Schema<string> = secret.refine(
  (value) => !/^(?:\$[A-Z_][A-Z\d_]+|\$\([A-Z\d_]+\)|\{\{.*\}\})$/.test(value),
  ' is a placeholder: give the value, or in a file write ${NAME}',
);

export const boolean: Schema<boolean> = ofType((value) => typeof value === 'boolean', fix('use true or false'), {
  type: 'boolean',
});

export const flag: Schema<boolean> = preprocess(
  (value) =>
    typeof value === 'string' && /^(true|yes|on|false|no|off)$/i.test(value) ? /^(true|yes|on)$/i.test(value) : value,
  boolean,
);

export const duration: Schema<unknown> = readBy(anything, readDuration).meta({ type: 'string' });
