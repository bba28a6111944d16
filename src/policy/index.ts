import type { Policy } from '../rules/options.js';
import type { Store } from '../stores/store.js';
import { openPolicy } from './build.js';
import { readPolicyFile } from './read.js';
import type { Environment } from './variables.js';

export type { Policy } from '../rules/options.js';
export { PolicyError } from './policy-error.js';

export interface LoadPolicyOptions {
  /** Where `${NAME}` values come from. Default `process.env`. */
  env?: Environment;
}

/** Reads a policy file for `rateLimit({ policy })`, and opens its store. Rejects with a `PolicyError`. */
export async function loadPolicy(file: string, options: LoadPolicyOptions = {}): Promise<Policy & { store: Store }> {
  return (await openPolicy(await readPolicyFile(file, options.env))) as Policy & { store: Store };
}
