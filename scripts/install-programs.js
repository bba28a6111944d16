// Finds or installs the programs that the tests need. Suites that lack one are left out, which fails in CI.
import { buildConfluent } from './confluent.js';
import { findProgram, install, installers, installPackages, PROGRAMS } from './programs.js';

function leaveOut(message) {
  console.warn(message);
  if (process.env.CI) process.exitCode = 1;
}

installPackages();

for (const [name, { suites }] of Object.entries(PROGRAMS)) {
  if (suites === undefined || findProgram(name) !== undefined || install(name)) continue;
  const commands = installers(name).map((words) => words.join(' '));
  leaveOut(
    `${name} is missing, so these suites are left out: ${suites}. To install it, run:\n  ${commands.join('\nor\n  ')}`,
  );
}

if (findProgram('librdkafka') !== undefined && !buildConfluent()) {
  leaveOut("Confluent's client could not be compiled, so its suite is left out. It needs `c++` and Node's headers.");
}
