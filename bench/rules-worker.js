// Times the request pipeline on made-up requests, or the building of a rule set, and prints the figures.
import { rateLimit } from '../dist/adapters/node.js';
import { createMetrics } from '../dist/metrics/index.js';
import { buildRuleSetInSlices } from '../dist/rules/build-in-slices.js';
import { readRateLimitOptions } from '../dist/rules/schema/policy.js';
import { median } from './lib/harness.js';
import { makeKeys } from './lib/keys.js';

const job = JSON.parse(process.argv[2]);
const CLIENTS = 250;
const REQUESTS_PER_TURN = 2000;
const TURNS = 300;
const LIMIT = { limit: 1e9, per: '1h' };

const CONDITIONS = {
  path: (name) => ({ path: `/${name}/**` }),
  header: (name) => ({ header: { 'x-tenant': name } }),
  'header prefix': (name) => ({ header: { 'x-client': `${name}/*` } }),
  query: (name) => ({ query: { tenant: name } }),
  caller: (name) => ({ caller: name }),
};

function requestFrom(peer, tenant) {
  const headers = { host: 'bench', 'x-tenant': tenant, 'x-client': `${tenant}/1.0`, 'x-api-key': `key-${tenant}` };
  return { method: 'GET', target: `/${tenant}/orders?tenant=${tenant}`, peer, header: (name) => headers[name] };
}

/** Reads a name such as `10000 rules by header`, in which each rule is for one tenant. */
function optionsOf(name) {
  const [, count, condition] = /^(\d+) rules? by (.*)/.exec(name) ?? [];
  if (count === undefined) return { ...LIMIT, ban: name === 'a ban' ? '1h' : undefined };
  const tenants = Array.from({ length: Number(count) }, (_, index) => `tenant-${index}`);
  const callers = Object.fromEntries(tenants.map((tenant) => [tenant, { apiKeys: `key-${tenant}` }]));
  const rules = tenants.map((tenant) => ({ name: tenant, match: CONDITIONS[condition](tenant), ...LIMIT }));
  return { policy: condition === 'caller' ? { rules, callers } : { rules } };
}

/** Finds a middleware's rule set as metrics do, by the one symbol that the middleware has. */
function rulesOf(middleware) {
  const found = [];
  middleware[Object.getOwnPropertySymbols(middleware)[0]]((rules) => found.push(rules));
  return found[0];
}

function start(name) {
  const middleware = rateLimit(optionsOf(name));
  const rules = rulesOf(middleware);
  let heard = 0;
  if (name === 'a listener') middleware.on('decision', () => heard++);
  if (name === 'metrics') createMetrics().watch({ middleware: { api: middleware } });
  const requests = makeKeys(CLIENTS).map((peer) => requestFrom(peer, rules.rules.at(-1).name));
  return { name, pipeline: rules.pipeline, requests, times: [] };
}

function takeTurn({ pipeline, requests, times }) {
  const since = performance.now();
  for (let sent = 0; sent < REQUESTS_PER_TURN; sent++) {
    if (!pipeline.judge(requests[sent % CLIENTS]).info.allowed) throw new Error('A request was refused');
  }
  times.push((1e6 * (performance.now() - since)) / REQUESTS_PER_TURN);
}

function timeRequests(names) {
  const contenders = names.map(start);
  for (let turn = 0; turn < TURNS; turn++) contenders.forEach(takeTurn);
  return Object.fromEntries(contenders.map(({ name, times }) => [name, median(times)]));
}

async function timeBuild(name) {
  const policy = readRateLimitOptions(optionsOf(name));
  globalThis.gc();
  const since = performance.now();
  let [lastTurn, longest] = [since, 0];
  const noteTurn = () => {
    longest = Math.max(longest, performance.now() - lastTurn);
    lastTurn = performance.now();
    setImmediate(noteTurn);
  };
  noteTurn();
  await buildRuleSetInSlices(policy, { warn: console.warn });
  noteTurn();
  return { whole: lastTurn - since, longest };
}

console.log(JSON.stringify(job.build ? await timeBuild(job.build) : timeRequests(job.policies)));
process.exit();
