// Runs tests on another Node, which is installed in .servers: node scripts/test-on.js node-newest|node-oldest [FILES]
import { spawnSync } from 'node:child_process';
import { delimiter, dirname } from 'node:path';
import { findProgram, install } from './programs.js';

const [name, ...files] = process.argv.slice(2);
if (findProgram(name) === undefined && !install(name))
  throw new Error(`${name} could not be installed with micromamba`);
const node = findProgram(name);
// The programs that the tests start by the name `node` get this version too.
const options = { stdio: 'inherit', env: { ...process.env, PATH: dirname(node) + delimiter + process.env.PATH } };

for (const args of [
  ['--version'],
  ['scripts/install-programs.js'],
  ['node_modules/vitest/vitest.mjs', 'run', ...files],
]) {
  const { status } = spawnSync(node, args, options);
  if (status !== 0) process.exit(status ?? 1);
}
