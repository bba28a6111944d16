import type { Schema } from '../rules/schema/schema.js';
import { NamedFiles } from './named-files.js';
import { PolicyError } from './policy-error.js';
import { type PolicyFile, policyFile, readNamedFiles } from './schema.js';
import { readTextFile } from './text-file.js';
import type { Environment } from './variables.js';
import { YamlSource } from './yaml-source.js';

/** Reads a policy and the files that it names. It throws a `PolicyError` that lists everything that is wrong. */
export async function readPolicyFile(
  file: string,
  env: Environment = process.env,
  files: NamedFiles = new NamedFiles(file),
): Promise<PolicyFile> {
  const policy = parsePolicy(await readTextFile(file), file, env);
  await readNamedFiles(policy, files);
  return policy;
}

export function parsePolicy(text: string, file: string, env: Environment): PolicyFile {
  return parseYamlAs(policyFile, text, file, env);
}

/** Throws a `PolicyError` with each fault at its line. */
export function parseYamlAs<Data>(schema: Schema<Data>, text: string, file: string, env: Environment): Data {
  const source = new YamlSource(text, file, env);
  if (source.data === undefined) throw PolicyError.about(file, 'The file is empty, or has only comments');
  const { data, problems } = schema.safeParse(source.data);
  if (problems.length === 0 && source.problems.length === 0) return data as Data;
  // An unset variable explains any other problem with its field, so only the variable is reported.
  const explained = new Set(source.problems.map(({ path }) => path.join()));
  const others = problems.filter(({ path }) => !explained.has(path.join()));
  throw source.errorFor([...source.problems, ...others]);
}
