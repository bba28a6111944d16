import { fileURLToPath } from 'node:url';
import { compare, inOwnProcess, report } from './lib/harness.js';

const WORKER = fileURLToPath(new URL('express-worker.js', import.meta.url));
const CONTENDERS = ['headgate', 'express-rate-limit'];

const added = (job) => inOwnProcess(WORKER, job).added;

/** What each middleware adds to a request, over the same Express app with one that does nothing. */
export async function express() {
  const format = { unit: 'µs', best: Math.min };
  const allowed = await compare([...CONTENDERS, 'headers alone'], (contender) => added({ contender }));
  const { 'headers alone': floor, ...limiters } = allowed;
  report('added to an Express request, allowed', limiters, format);
  report('the same with no limiter', { 'three headers and request.rateLimit': floor }, format);
  const denied = await compare(CONTENDERS, (contender) => added({ contender, denied: true }));
  report('added to an Express request, denied', denied, format);
}
