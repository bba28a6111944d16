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

/** The first problem with each field. */
export function problemsOf(error: z.ZodError): Problem[] {
  const problems = new Map<string, Problem>();
  for (const problem of error.issues.flatMap((issue) => explain(issue, []))) {
    if (!problems.has(problem.path.join())) problems.set(problem.path.join(), problem);
  }
  return [...problems.values()];
}

/** Throws all of the problems in one error. */
export function parseOptions<Schema extends z.ZodType>(schema: Schema, options: unknown): z.output<Schema> {
  const result = schema.safeParse(options);
  if (result.success) return result.data;
  throw new OptionError(
    problemsOf(result.error)
      .map(({ message }) => message)
      .join('\n'),
  );
}

function explain(issue: z.core.$ZodIssue, outer: Path): Problem[] {
  const path = [...outer, ...issue.path];
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) =>
      problemAt([...path, key], ` is not a field here: ${suggest(key, issue.message.split(','))}`),
    );
  }
  if (issue.code !== 'invalid_union') return [problemAt(path, issue.message)];
  // The form that was meant is the first whose outline fits, or else the last, which is the commonest.
  const fits = (issues: z.core.$ZodIssue[]): boolean =>
    issues.every(({ code, path }) => path.length > 0 || code === 'unrecognized_keys');
  return (issue.errors.find(fits) ?? issue.errors.at(-1) ?? []).flatMap((inner) => explain(inner, path));
}
