import { createReadStream } from 'node:fs';
import { dirname } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { z } from 'zod';
import { problemsOf } from '../rules/schema/problems.js';
import { readPemFiles } from './build.js';
import { PolicyError } from './policy-error.js';
import { type PolicyFile, policyFile } from './schema.js';
import type { Environment } from './variables.js';
import { YamlSource } from './yaml-source.js';

const MAX_BYTES = 32 * 2 ** 20;

/** Throws a `PolicyError` with all that is wrong. */
export async function readPolicyFile(file: string, env: Environment = process.env): Promise<PolicyFile> {
  const policy = parsePolicy(await readTextFile(file), file, env);
  await readPemFiles(policy, dirname(file));
  return policy;
}

export async function readTextFile(file: string): Promise<string> {
  // One byte more than is allowed, so that a pipe or a device is bounded as a file is.
  const bytes = await buffer(createReadStream(file, { end: MAX_BYTES })).catch((error: Error) => {
    throw PolicyError.about(file, `The file cannot be read: ${error.message}`);
  });
  if (bytes.length > MAX_BYTES) throw PolicyError.about(file, `The file is larger than ${MAX_BYTES / 2 ** 20} MiB`);
  return decode(bytes, file);
}

export function parsePolicy(text: string, file: string, env: Environment): PolicyFile {
  return parseYamlAs(policyFile, text, file, env);
}

/** Throws a `PolicyError` with each fault at its line. */
export function parseYamlAs<Data>(schema: z.ZodType<Data>, text: string, file: string, env: Environment): Data {
  const source = new YamlSource(text, file, env);
  const result = schema.safeParse(source.data);
  if (result.success && source.problems.length === 0) return result.data;
  // An unset variable is the cause of whatever else is wrong with its field.
  const explained = new Set(source.problems.map(({ path }) => path.join()));
  const others = (result.error ? problemsOf(result.error, source.data) : []).filter(
    ({ path }) => !explained.has(path.join()),
  );
  throw new PolicyError(
    file,
    [...source.problems, ...others].map((problem) => source.locate(problem)),
  );
}

function decode(bytes: Uint8Array, file: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw PolicyError.about(file, 'The file is not UTF-8 text: save it as UTF-8');
  }
}
