// Times the request pipeline on made-up requests, or the building of a rule set, and prints the figures.
import { createRuleSet, withEvents } from '../dist/adapters/setup.js';
import { createMetrics } from '../dist/metrics/index.js';
import { RuleSet } from '../dist/rules/rule-set.js';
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

function start(name) {
  const rules = createRuleSet(optionsOf(name));
  let heard = 0;
  if (name === 'a listener') rules.on('decision', () => heard++);
  if (name === 'metrics') createMetrics().watch({ middleware: { api: withEvents(() => {}, rules) } });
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

function timeBuild(name) {
  const policy = readRateLimitOptions(optionsOf(name));
  globalThis.gc();
  const since = process.cpuUsage();
  new RuleSet(policy, { warn: console.warn });
  const { user, system } = process.cpuUsage(since);
  return { [name]: (user + system) / 1000 };
}

console.log(JSON.stringify(job.build ? timeBuild(job.build) : timeRequests(job.policies)));
process.exit();
