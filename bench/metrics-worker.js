// Prints the nanoseconds of one takeSync, on a limiter that is watched, is not, or has been.
import { createLimiter } from '../dist/index.js';
import { createMetrics } from '../dist/metrics/index.js';
import { makeKeys } from './lib/keys.js';

const CALLS = 1_000_000;

const state = JSON.parse(process.argv[2]);
const keys = makeKeys(1000);
const limiter = createLimiter({ limit: 1e9, per: '1h' });
const stop = state === 'not watched' ? undefined : createMetrics().watch({ limiters: { api: limiter } });
if (state === 'no longer watched') stop();

function nanoseconds() {
  const start = performance.now();
  for (let call = 0; call < CALLS; call++) {
    if (!limiter.takeSync(keys[call % keys.length]).allowed) throw new Error('A call was refused');
  }
  return (1e6 * (performance.now() - start)) / CALLS;
}

nanoseconds();
console.log(nanoseconds());
