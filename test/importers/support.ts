import { Agent } from 'node:http';
import { onTestFinished } from 'vitest';
import { importPolicy } from '../../src/importers/index.js';
import { manualClock } from '../../src/index.js';
import { parsePolicy } from '../../src/policy/read.js';
import { serve } from '../../src/server/serve.js';
import { call, httpServer } from '../support/http.js';

const SILENT = { info() {}, warn() {}, error() {} };
export const SOMEWHERE = 'http://127.0.0.1:3000';

/** `file` is text, or an object to write as JSON. `env` applies both to the import and to reading the policy. */
export function imported(kind, file, { env = {}, name = 'in.yaml', ...options } = {}) {
  const text = typeof file === 'string' ? file : JSON.stringify(file, null, 1);
  const { policy, notes } = importPolicy(kind, text, name, options, env);
  const parsed = parsePolicy(policy, 'out.yaml', env);
  const routes = Object.fromEntries(parsed.gateway.routes.map((route) => [route.name, route]));
  return { yaml: policy, notes: notes.join('\n'), policy: parsed, routes };
}

/** Starts a real gateway on virtual time, with the memory store. Every upstream is the same server on loopback. */
export async function gatewayFor(kind, file, options) {
  const result = imported(kind, file, options);
  const url = await httpServer((request, response) => response.end(request.url));
  const routes = result.policy.gateway.routes.map((route) => ({ ...route, upstream: route.upstream && [{ url }] }));
  const policy = { ...result.policy, store: undefined, gateway: { listen: '127.0.0.1:0', routes } };
  const clock = manualClock(Date.UTC(2027, 0, 4));
  const service = await serve(policy, SILENT, clock);
  onTestFinished(service.close);
  return { ...result, clock, ...clientOf(service.url) };
}

export function clientOf(url) {
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => agent.destroy());
  /** Sends `/path` or `METHOD /path`, and resolves to the path that the upstream got, or else to the status. */
  const ask = async (line, headers = {}) => {
    const [path, method = 'GET'] = line.split(' ').reverse();
    const { status, text } = await call(url, { path, method, headers, agent });
    return status === 200 ? text : status;
  };
  /** Counts the requests that pass before the first 429. */
  const admitted = async (line, headers, most = 1000) => {
    for (let count = 0; count < most; count++) {
      const answer = await ask(line, headers);
      if (answer === 429) return count;
      if (typeof answer === 'number') throw new Error(`${line} got ${answer}`);
    }
    return most;
  };
  return { ask, admitted };
}
