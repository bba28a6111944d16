import { fileURLToPath } from 'node:url';
import { inOwnProcess, report } from './lib/harness.js';

const WORKER = fileURLToPath(new URL('rules-worker.js', import.meta.url));
const NANOSECONDS = { unit: 'ns', digits: 0, best: Math.min };
const MILLISECONDS = { unit: 'ms', digits: 0 };

/** Times the policies in one process, in turns, and prints each beside the last. */
function compareInTurns(title, policies) {
  const times = inOwnProcess(WORKER, { policies });
  const base = policies.at(-1);
  for (const name of policies.slice(0, -1)) report(title, { [name]: times[name], [base]: times[base] }, NANOSECONDS);
}

/** What the pipeline alone takes to decide a request in memory, with no framework around it. */
export function pipeline() {
  compareInTurns('a request', ['a listener', 'a ban', 'metrics', 'plain']);
}

/** What the number of rules adds to each request, and what it takes to put them in force. */
export function manyRules() {
  for (const condition of ['path', 'header', 'header prefix', 'query', 'caller']) {
    compareInTurns('a request', [`10000 rules by ${condition}`, `1 rule by ${condition}`]);
    const { whole, longest } = inOwnProcess(WORKER, { build: `10000 rules by ${condition}` });
    report('  building the rule set', { 'in all': whole }, MILLISECONDS);
    report('  building the rule set', { 'longest without a pause': longest }, MILLISECONDS);
  }
}
