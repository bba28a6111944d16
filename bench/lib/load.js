// The clients of the gateway's suites. A load generator runs for some seconds, and returns how many requests were answered.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { findProgram } from '../../scripts/programs.js';

export const LOAD_CORE = '1';
export const IN_FLIGHT = 64;
const HTTP2_CONNECTIONS = 4;
const agent = new Agent({ keepAlive: true });

function run(name, options) {
  const output = execFileSync('taskset', ['-c', LOAD_CORE, findProgram(name), ...options], { encoding: 'utf8' });
  return { output, figure: (pattern) => Number(pattern.exec(output)?.[1] ?? 0) };
}

/** Sends HTTP/1.1 by a Lua script. It throws unless the requests were passed, or refused, as `status` says. */
export function wrk(script, status) {
  return (url, seconds) => {
    const { output, figure } = run('wrk', ['-t1', `-c${IN_FLIGHT}`, `-d${seconds}s`, '-s', script, url]);
    const [total, refused] = [figure(/(\d+) requests in/), figure(/Non-2xx or 3xx responses: (\d+)/)];
    // A limit of one a minute may let one more by.
    const isRight = status === 200 ? refused === 0 : refused >= total - 1;
    if (total === 0 || !isRight || output.includes('Socket errors')) throw new Error(`Not all ${status}:\n${output}`);
    return total;
  };
}

/** Sends HTTP/2. It throws unless each response had a body of `bytes`, since gRPC answers 200 even to a failed call. */
export function h2load(path, bytes, more = []) {
  return (url, seconds) => {
    const options = [`-c${HTTP2_CONNECTIONS}`, `-m${IN_FLIGHT / HTTP2_CONNECTIONS}`, `-D${seconds}`];
    const { output, figure } = run('h2load', [...options, ...more, url + path]);
    const total = figure(/(\d+) succeeded/);
    const isRight = figure(/(\d+) failed/) === 0 && figure(/\((\d+)\) data/) >= total * bytes;
    if (total === 0 || !isRight) throw new Error(`Not all were answered:\n${output}`);
    return total;
  };
}

/** Sends one request after another while `work` runs, and resolves to the milliseconds that the slowest took. */
export async function longestWait(url, work) {
  let [longest, isDone] = [0, false];
  const working = work().finally(() => {
    isDone = true;
  });
  while (!isDone) {
    const start = performance.now();
    await download(url);
    longest = Math.max(longest, performance.now() - start);
    await sleep(2);
  }
  await working;
  return longest;
}

/** Resolves to the headers. It discards the body, so that a large one does not hold up this process. */
export async function download(url) {
  const [response] = await once(get(url, { agent }), 'response');
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode}`);
  await once(response.resume(), 'end');
  return response.headers;
}
