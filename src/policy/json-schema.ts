import { z } from 'zod';
import { policyFile } from './schema.js';

const VARIABLE = { type: 'string', pattern: '\\$\\{' };

/** The policy file's schema, for editors. It holds the usual spelling of each value; `headgate check` has the last word. */
export function policyJsonSchema(): object {
  const schema = z.toJSONSchema(policyFile, { io: 'input', target: 'draft-7', unrepresentable: 'any' });
  return { ...(forEditors(schema) as object), title: 'Headgate policy' };
}

/** Drops what only code can give, and allows one value for a list and `${NAME}` for any value. */
function forEditors(node: unknown): unknown {
  if (Array.isArray(node)) return node.filter(isForFiles).map(forEditors);
  if (typeof node !== 'object' || node === null) return node;
  const entries = Object.entries(node).filter(([, value]) => isForFiles(value));
  const { oneOrMany, ...schema } = Object.fromEntries(entries.map(([key, value]) => [key, forEditors(value)]));
  const isScalar = schema.enum !== undefined || ['number', 'integer', 'boolean'].includes(schema.type as string);
  if (!oneOrMany && !isScalar) return schema;
  const { description, ...form } = schema;
  const anyOf = oneOrMany ? [form.items, form] : [form, VARIABLE];
  return description === undefined ? { anyOf } : { description, anyOf };
}

function isForFiles(node: unknown): boolean {
  return (node as { codeOnly?: boolean } | null)?.codeOnly !== true;
}
