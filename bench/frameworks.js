import { fileURLToPath } from 'node:url';
import { startRedis } from '../test/support/redis.js';
import { FRAMEWORKS } from './frameworks-apps.js';
import { inOwnProcess, report } from './lib/harness.js';

const WORKER = fileURLToPath(new URL('frameworks-worker.js', import.meta.url));
const ADDED = { unit: 'µs', best: Math.min };

const each = (results, figure) => Object.fromEntries(Object.entries(results).map(([name, one]) => [name, figure(one)]));
const added = (result) => result.added;

function run(framework, url) {
  const { allowed, denied } = inOwnProcess(WORKER, { framework, url });
  const { headers, ...limiters } = allowed;
  const title = `${framework} ${url ? 'on Redis' : 'in memory'}`;
  report(`${title}, added when allowed`, each(limiters, added), ADDED);
  report(`${title}, added when denied`, each(denied, added), ADDED);
  const speeds = each(denied, ({ bare, added }) => (100 * bare) / (bare + added));
  report('  speed of refusals', speeds, { unit: '% of hello world', digits: 0 });
  if (headers) report('  no limiter', { 'hello world': headers.bare }, ADDED);
  if (headers) report('  no limiter, added', { 'three headers': headers.added }, ADDED);
}

/** What each framework's adapter adds to a request, beside that framework's usual limiter. */
export function frameworks() {
  for (const framework of Object.keys(FRAMEWORKS)) run(framework);
}

export async function frameworksOnRedis() {
  const server = await startRedis();
  for (const framework of Object.keys(FRAMEWORKS)) run(framework, server.url);
  await server.stop();
}
