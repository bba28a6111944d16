import * as channels from './channel.js';
import * as client from './client.js';
import { express } from './express.js';
import * as gates from './gate.js';
import { describeMachine } from './lib/harness.js';
import * as memory from './memory.js';
import * as overload from './overload.js';
import { cpuOverload, poolOverload } from './sockets.js';
import * as stores from './stores.js';

const suites = {
  ...memory,
  express,
  ...stores,
  ...client,
  ...channels,
  ...gates,
  ...overload,
  poolOverload,
  cpuOverload,
};
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(suites);
const unknown = chosen.find((name) => !(name in suites));
if (unknown !== undefined) throw new Error(`No suite ${unknown}: use any of ${Object.keys(suites).join(', ')}`);

console.log(describeMachine());
for (const name of chosen) {
  console.log(`\n${name}`);
  await suites[name]();
}
