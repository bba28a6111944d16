import type { z } from 'zod';
import { OptionError } from '../../base/errors.js';
import { suggest } from '../../base/suggest.js';
import type { Path } from './fields.js';

export interface Problem {
  readonly path: Path;
  /** Names the field, the value and the fix. */
  readonly message: string;
}

/** `rest` continues a sentence whose subject is the field. */
export function problemAt(path: Path, rest: string): Problem {
  const field = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('');
  return { path, message: `${field.slice(1) || 'The policy'}${rest}` };
}

/** The first problem with each field of `input`. */
export function problemsOf(error: z.ZodError, input: unknown): Problem[] {
  const problems = new Map<string, Problem>();
  for (const [path, rest] of error.issues.flatMap((issue) => explain(issue, []))) {
    if (!problems.has(path.join())) problems.set(path.join(), problemAt(asWritten(path, input), rest));
  }
  return [...problems.values()];
}

/** Drops the index where one value was given in place of a list. */
function asWritten(path: Path, input: unknown): Path {
  let value = input;
  return path.filter((step) => {
    if (typeof step === 'number' && !Array.isArray(value)) return false;
    value = (value as Record<PropertyKey, unknown> | undefined)?.[step];
    return true;
  });
}

/** Throws all of the problems in one error. */
export function parseOptions<Schema extends z.ZodType>(schema: Schema, options: unknown): z.output<Schema> {
  const result = schema.safeParse(options);
  if (result.success) return result.data;
  throw new OptionError(
    problemsOf(result.error, options)
      .map(({ message }) => message)
      .join('\n'),
  );
}

function explain(issue: z.core.$ZodIssue, outer: Path): [path: Path, rest: string][] {
  const path = [...outer, ...issue.path];
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => [[...path, key], ` is not a field here: ${suggest(key, issue.message.split(','))}`]);
  }
  if (issue.code !== 'invalid_union') return [[path, issue.message]];
  // The form that was meant is the first whose outline fits, or else the last, which is the commonest.
  const fits = (issues: z.core.$ZodIssue[]): boolean =>
    issues.every(({ code, path }) => path.length > 0 || code === 'unrecognized_keys');
  return (issue.errors.find(fits) ?? issue.errors.at(-1) ?? []).flatMap((inner) => explain(inner, path));
}
