// Runs the suites that are named, or all but the soak. A suite is a function that a file of this folder exports.
import { readdirSync } from 'node:fs';
import { describeMachine } from './lib/harness.js';

/** The rest are the processes that suites start, and their data. */
const isSuiteFile = (file) => /^[a-z]+\.js$/.test(file) && file !== 'run.js';

const suites = {};
for (const file of readdirSync(new URL('.', import.meta.url)).filter(isSuiteFile)) {
  Object.assign(suites, await import(`./${file}`));
}
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(suites).filter((name) => name !== 'soak');
const unknown = chosen.find((name) => !(name in suites));
if (unknown !== undefined) throw new Error(`No suite ${unknown}: use any of ${Object.keys(suites).join(', ')}`);

console.log(describeMachine());
for (const name of chosen) {
  console.log(`\n${name}`);
  await suites[name]();
}
