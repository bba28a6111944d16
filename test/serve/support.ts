import { execFileSync } from 'node:child_process';
import { call, httpServer } from '../support/http.js';
import { PS } from '../support/processes.js';

export const RELOADED = 'The policy was reloaded';
export const NOT_RELOADED = 'The policy was not reloaded';

/** Resolves to a function that makes a policy from rules and any other sections, with a route to one upstream. */
export async function site(handler = (_request, response) => response.end('ok')) {
  const gateway = { routes: [{ upstream: await httpServer(handler) }] };
  return (rules, more = {}) => ({ rules: [rules].flat(), gateway, ...more });
}

/** Makes `count` calls at once, spread over the URLs, and counts them by status. */
export async function tally(urls, count, options = {}) {
  const all = [urls].flat();
  const responses = await Promise.all(
    Array.from({ length: count }, (_, index) => call(all[index % all.length], options)),
  );
  const counts = {};
  for (const { status } of responses) counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}

/** Keeps calling until the returned function is called, which resolves to every status or error that occurred. */
export function keepCalling(url, options) {
  const seen = new Set();
  let going = true;
  const loops = Array.from({ length: 4 }, async () => {
    while (going) seen.add(await call(url, options).then(({ status }) => status, String));
  });
  return async () => {
    going = false;
    await Promise.all(loops);
    return [...seen];
  };
}

export function workersOf({ pid }) {
  const rows = execFileSync(PS, ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' }).trim().split('\n');
  return rows
    .map((row) => row.trim().split(/\s+/))
    .filter(([, parent, state]) => Number(parent) === pid && state[0] !== 'Z')
    .map(([child]) => Number(child));
}
