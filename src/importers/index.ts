import { basename } from 'node:path';
import { PolicyError } from '../policy/policy-error.js';
import { parsePolicy } from '../policy/read.js';
import type { Environment } from '../policy/variables.js';
import { importAws } from './aws/index.js';
import { Draft, type ImportOptions } from './draft.js';
import { importKong } from './kong/index.js';
import { Notes } from './notes.js';
import { printPolicy } from './print.js';
import { importSpring } from './spring/index.js';

const IMPORTERS = {
  kong: { program: 'Kong', run: importKong },
  spring: { program: 'Spring Cloud Gateway', run: importSpring },
  aws: { program: 'AWS API Gateway', run: importAws },
};

export type Kind = keyof typeof IMPORTERS;
export const KINDS = Object.keys(IMPORTERS) as Kind[];

export interface Imported {
  /** As YAML. */
  readonly policy: string;
  /** What it does not do as the original did, one `FILE:LINE: MESSAGE` each. */
  readonly notes: readonly string[];
  readonly routes: number;
  readonly closedRoutes: number;
}

/** Throws a `PolicyError` for a fault in the file, and an `OptionError` for one in the options. */
export function importPolicy(
  kind: Kind,
  text: string,
  file: string,
  options: ImportOptions = {},
  env: Environment = process.env,
): Imported {
  const { program, run } = IMPORTERS[kind];
  const notes = new Notes();
  const draft = new Draft(options, notes);
  run({ file, text, env, notes }, draft);
  const policy = printPolicy(draft.finish(), [`Imported from ${program}: ${basename(file)}`]);
  checkPolicy(policy, file);
  const closedRoutes = draft.routes.filter(({ closedBecause }) => closedBecause.size > 0).length;
  return { policy, notes: notes.list(file), routes: draft.routes.length, closedRoutes };
}

/** Reads it as `headgate check` would, but for the fields that wait for a variable. */
function checkPolicy(policy: string, file: string): void {
  try {
    parsePolicy(policy, file, {});
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    const fault = error.problems.find(({ message }) => !message.includes(' needs the environment variable '));
    if (fault !== undefined) throw PolicyError.about(file, `The file makes no valid policy. In that, ${fault.message}`);
  }
}
