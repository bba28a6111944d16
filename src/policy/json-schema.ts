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
  const { oneOrMany, description, ...rest } = Object.fromEntries(
    entries.map(([key, value]) => [key, forEditors(value)]),
  );
  if (oneOrMany) return { description, anyOf: [rest.items, rest] };
  const isScalar = rest.enum !== undefined || ['number', 'integer', 'boolean'].includes(rest.type as string);
  return isScalar ? { description, anyOf: [rest, VARIABLE] } : { description, ...rest };
}

function isForFiles(node: unknown): boolean {
  return (node as { codeOnly?: boolean } | null)?.codeOnly !== true;
}
