// What metrics and the dashboard cost: the same gateway with and without an admin section, and a limiter watched or not.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { findProgram } from '../scripts/programs.js';
import { freePort, kill, start } from '../test/support/processes.js';
import { compare, inOwnProcess, report } from './lib/harness.js';
import { AMPLE, LOAD_CORE, onRig } from './lib/rig.js';

const WORKER = fileURLToPath(new URL('metrics-worker.js', import.meta.url));
const [TURN_MS, WARM_UP_TURNS, TURNS] = [100, 14, 21];
const COUNTED = /^headgate_requests_total\S+ [1-9]\d\d/m;
const [ADDRESSES, RULES] = [50_000, 1000];

/** Each address in turn, so that the rankings never meet a key that they hold: their worst case. */
const CROWD = `
  local requests, sent = {}, 0
  function init()
    for i = 0, ${ADDRESSES - 1} do
      local address = string.format("10.0.%d.%d", i / 256, i % 256)
      requests[i] = wrk.format("GET", "/s" .. i % ${RULES}, { ["X-Forwarded-For"] = address })
    end
  end
  function request() sent = sent + 1; return requests[sent % ${ADDRESSES}] end`;

const rule = (name, limit, more) => ({ name, limit, per: '1h', ...more });
const trusting = (...rules) => ({ trustedProxies: 'loopback', rules });

export function metrics() {
  return onRig(async (rig) => {
    const plain = { rules: [rule('all', AMPLE)] };
    await sideBySide(rig, 'one caller', plain, '');
    const gated = { ...trusting(rule('all', AMPLE), rule('more', AMPLE)), gate: { concurrency: 1000 } };
    await sideBySide(rig, '50,000 callers, two rules and a gate', gated, CROWD);
  });
}

export function metricsNoise() {
  return onRig((rig) => sideBySide(rig, 'neither has metrics', { rules: [rule('all', AMPLE)] }, '', false));
}

export function metricsExtremes() {
  return onRig(async (rig) => {
    await sideBySide(rig, '50,000 callers, all refused', trusting(rule('all', 0)), CROWD);
    const many = Array.from({ length: RULES }, (_, index) =>
      rule(`r${index}`, AMPLE, { match: { path: `/s${index}` } }),
    );
    await sideBySide(rig, '50,000 callers and 1,000 rules', trusting(...many), CROWD);
  });
}

export async function metricsLimiter() {
  const figures = await compare(['watched', 'not watched', 'no longer watched'], (state) =>
    inOwnProcess(WORKER, state),
  );
  for (const [state, ns] of Object.entries(figures)) report('takeSync', { [state]: ns }, { unit: 'ns', digits: 0 });
}

/**
 * Two processes of each kind take turns at the whole core, a tenth of a second at a time, so that whatever else the
 * machine does hits them alike. Each is judged by its requests per second of CPU time in its turns.
 */
async function sideBySide(rig, title, policy, script, withAdmin = true) {
  const gateways = [];
  for (const on of [true, false, false, true]) {
    const listen = on && withAdmin ? `127.0.0.1:${await freePort()}` : undefined;
    const url = await rig.headgate(listen ? { ...policy, admin: { listen } } : policy);
    gateways.push({ on, url, admin: listen && `http://${listen}`, child: rig.children.at(-1) });
  }
  const file = rig.write('load.lua', script);
  const refused = policy.rules[0].limit === 0;
  await takeTurns(gateways, file, WARM_UP_TURNS, refused);
  const rates = await takeTurns(gateways, file, TURNS, refused);
  const mean = (side) => rates.filter((_, at) => gateways[at].on === side).reduce((a, b) => a + b) / 2;
  report(title, { on: mean(true), off: mean(false) }, { unit: 'k/s' });
  await Promise.all(gateways.map(({ child }) => kill(child)));
}

/** Each has a wrk of its own, which is stopped between its turns. A dashboard asks each second, and Prometheus once. */
async function takeTurns(gateways, script, turns, refused) {
  const loads = gateways.map(() => ({ cpu: 0 }));
  for (let turn = 0; turn < turns; turn++) {
    for (const [at, { url, admin, child }] of gateways.entries()) {
      const load = loads[at];
      const before = cpuSeconds(child);
      load.wrk ??= await startWrk(url, script);
      load.wrk.kill('SIGCONT');
      await Promise.all([sleep(TURN_MS), admin && turn % (1000 / TURN_MS) === 0 && read(`${admin}/api/overview`)]);
      const isLast = turn === turns - 1;
      if (isLast) load.requests = await endWrk(load.wrk, refused);
      else load.wrk.kill('SIGSTOP');
      if (admin && isLast && !COUNTED.test(await read(`${admin}/metrics`))) throw new Error('No count');
      // For the requests in flight.
      await sleep(15);
      load.cpu += cpuSeconds(child) - before;
    }
  }
  return loads.map(({ requests, cpu }) => requests / 1000 / cpu);
}

/** Resolves once it has made its requests and begins to send them. */
async function startWrk(url, script) {
  const command = ['stdbuf', '-oL', findProgram('wrk'), '-t1', '-c64', '-d1m', '--timeout', '1m', '-s', script, url];
  const wrk = start('taskset', ['-c', LOAD_CORE, ...command], { stdio: ['ignore', 'pipe', 'inherit'] });
  await once(wrk.stdout, 'readable');
  return wrk;
}

/** Resolves to how many requests were answered. */
async function endWrk(wrk, refused) {
  wrk.kill('SIGINT');
  const output = await text(wrk.stdout);
  if (output.includes('Non-2xx') !== refused || output.includes('Socket errors')) throw new Error(output);
  return Number(/(\d+) requests in/.exec(output)[1]);
}

async function read(url) {
  return (await fetch(url)).text();
}

/** Of all its threads, the collector's too. */
function cpuSeconds({ pid }) {
  const times = readdirSync(`/proc/${pid}/task`).map((id) => readFileSync(`/proc/${pid}/task/${id}/schedstat`, 'utf8'));
  return times.reduce((sum, line) => sum + Number.parseInt(line, 10), 0) / 1e9;
}
