// What metrics and the dashboard cost: the same gateway with and without an admin section, and a limiter watched or not.
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { findProgram } from '../scripts/programs.js';
import { freePort, start } from '../test/support/processes.js';
import { compare, inOwnProcess, report } from './lib/harness.js';
import { download, longestWait } from './lib/load.js';
import { AMPLE, LOAD_CORE, onRig } from './lib/rig.js';

const WORKER = fileURLToPath(new URL('metrics-worker.js', import.meta.url));
const [TURN_MS, WARM_UP_TURNS, TURNS] = [100, 40, 45];
const KINDS = ['scraped', 'off', 'with a dashboard open'];
const COUNTED = /^headgate_requests_total\S+ [1-9]\d\d/m;
const ADDRESSES = 50_000;
const [ROUTES, QUIET_SECONDS] = [10_000, 5];

/** Each address in turn, so that the rankings never meet a key that they hold: their worst case. */
const CROWD = `
  local requests, sent = {}, 0
  function init()
    for i = 0, ${ADDRESSES - 1} do
      local address = string.format("10.0.%d.%d", i / 256, i % 256)
      requests[i] = wrk.format("GET", "/", { ["X-Forwarded-For"] = address })
    end
  end
  function request() sent = sent + 1; return requests[sent % ${ADDRESSES}] end`;

const rule = (name, limit, more) => ({ name, limit, per: '1h', ...more });
const trusting = (...rules) => ({ trustedProxies: 'loopback', rules });

export function metrics() {
  return onRig((rig) => sideBySide(rig, 'one caller', { rules: [rule('all', AMPLE)] }, ''));
}

export function metricsCrowd() {
  const policy = { ...trusting(rule('all', AMPLE), rule('more', AMPLE)), gate: { concurrency: 1000 } };
  return onRig((rig) => sideBySide(rig, '50,000 callers, two rules and a gate', policy, CROWD));
}

/** `command` may be that of another build, to compare it with this one. */
export function metricsRoutes(command) {
  return onRig(async (rig) => {
    const names = Array.from({ length: ROUTES }, (_, index) => `r${index}`);
    const routes = names.map((name) => ({ name, path: `/${name}`, upstream: rig.upstream }));
    const listen = `127.0.0.1:${await freePort()}`;
    const url = await rig.headgate(
      { rules: [rule('all', AMPLE)], gateway: { routes }, admin: { listen } },
      { command },
    );
    const watch = async () => {
      for (let second = 0; second < QUIET_SECONDS; second++)
        await Promise.all([sleep(1000), read(`http://${listen}/api/overview`)]);
    };
    const measure = async (title) => {
      await sleep(2000);
      const before = rig.cpuSeconds(url);
      await sleep(1000 * QUIET_SECONDS);
      report(title, { idle: (100 * (rig.cpuSeconds(url) - before)) / QUIET_SECONDS }, { unit: '% of a core' });
      const waits = {
        'a dashboard open': await longestWait(`${url}/r0`, watch),
        'a scrape': await longestWait(`${url}/r0`, () => download(`http://${listen}/metrics`)),
      };
      for (const [during, ms] of Object.entries(waits))
        report('  the longest request', { [during]: ms }, { unit: 'ms' });
    };
    for (let count = 0; count < 500; count++) await download(`${url}/r0`);
    await measure(`${ROUTES} routes, one of them used`);
    for (let at = 0; at < ROUTES; at += 20)
      await Promise.all(names.slice(at, at + 20).map((name) => download(`${url}/${name}`)));
    await measure('after a request on each');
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
async function sideBySide(rig, title, policy, script) {
  const gateways = [];
  for (const kind of [...KINDS, ...KINDS.toReversed()]) {
    const listen = kind === 'off' ? undefined : `127.0.0.1:${await freePort()}`;
    const url = await rig.headgate(listen ? { ...policy, admin: { listen } } : policy);
    gateways.push({ kind, url, admin: listen && `http://${listen}` });
  }
  const file = rig.write('load.lua', script);
  await takeTurns(rig, gateways, file, WARM_UP_TURNS);
  const rates = await takeTurns(rig, gateways, file, TURNS);
  const pairOf = (kind) => rates.filter((_, at) => gateways[at].kind === kind);
  const mean = (kind) => (pairOf(kind)[0] + pairOf(kind)[1]) / 2;
  for (const kind of KINDS.filter((one) => one !== 'off'))
    report(title, { [kind]: mean(kind), off: mean('off') }, { unit: 'k/s' });
  report('  the noise between two with none', { one: pairOf('off')[0], other: pairOf('off')[1] }, { unit: 'k/s' });
}

/** Each has a wrk of its own, which is stopped between its turns. A dashboard asks each second; Prometheus, at the end. */
async function takeTurns(rig, gateways, script, turns) {
  const loads = gateways.map(() => ({ cpu: 0 }));
  for (let turn = 0; turn < turns; turn++) {
    for (const [at, { kind, url, admin }] of gateways.entries()) {
      const load = loads[at];
      const before = rig.cpuSeconds(url);
      load.wrk ??= await startWrk(url, script);
      load.wrk.kill('SIGCONT');
      const isAsked = kind === 'with a dashboard open' && turn % (1000 / TURN_MS) === 0;
      await Promise.all([sleep(TURN_MS), isAsked && read(`${admin}/api/overview`)]);
      // The first scrape makes V8 compile Node's HTTP code again, so the warm-up needs one well before its end.
      if (admin && turns === WARM_UP_TURNS && turn === 10) await read(`${admin}/metrics`);
      const isLast = turn === turns - 1;
      if (isLast) load.requests = await endWrk(load.wrk);
      else load.wrk.kill('SIGSTOP');
      if (admin && isLast && !COUNTED.test(await read(`${admin}/metrics`))) throw new Error('No count');
      // For the requests in flight.
      await sleep(15);
      load.cpu += rig.cpuSeconds(url) - before;
    }
  }
  return loads.map(({ requests, cpu }) => requests / 1000 / cpu);
}

/** Resolves once it has made its requests and begins to send them. */
async function startWrk(url, script) {
  const command = ['stdbuf', '-oL', findProgram('wrk'), '-t1', '-c64', '-d5m', '--timeout', '1m', '-s', script, url];
  const wrk = start('taskset', ['-c', LOAD_CORE, ...command], { stdio: ['ignore', 'pipe', 'inherit'] });
  await once(wrk.stdout, 'readable');
  return wrk;
}

/** Resolves to how many requests were answered. */
async function endWrk(wrk) {
  wrk.kill('SIGINT');
  const output = await text(wrk.stdout);
  if (/Non-2xx|Socket errors/.test(output)) throw new Error(output);
  return Number(/(\d+) requests in/.exec(output)[1]);
}

async function read(url) {
  return (await fetch(url)).text();
}
