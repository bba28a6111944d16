// The Envoy service beside a grpc-js handler that does nothing. Each has one core; the load and Redis share another.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findProgram, install } from '../scripts/programs.js';
import { freePort, kill, start, until } from '../test/support/processes.js';
import { startRedis } from '../test/support/redis.js';
import { compare, report } from './lib/harness.js';

const COMMAND = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const IDLE = fileURLToPath(new URL('envoy-idle.js', import.meta.url));
const PEER = 'a handler that does nothing';
const [SERVER_CORE, LOAD_CORE] = ['0', '1'];
const [SECONDS, ROUNDS] = [1, 5];
const KEYS = 100_000;
/** In a year, so that no window ends during a run. */
const AMPLE = 4e9;

/** One descriptor on one key, from h2load. */
export function envoy() {
  return onRig(async ({ servers, folder }, { ask, frame, h2load }) => {
    const body = frame({ user: 'user-1' });
    const sent = Object.fromEntries(Object.keys(servers).map((name) => [name, 0]));
    const run = (name, seconds, rate) => {
      const result = h2load(servers[name].url, body, { folder, seconds, rate });
      sent[name] += result.calls;
      return result;
    };
    for (const name in servers) run(name, 2 * SECONDS);
    const rates = await compare(Object.keys(servers), (name) => run(name, SECONDS).calls / SECONDS / 1000, ROUNDS);
    reportEach('one key', rates, { unit: 'k/s' });

    // A shared machine's speed drifts, so the peer's rate is taken afresh just before each run.
    const halfLoad = () => Math.round(run(PEER, SECONDS / 4).calls / (SECONDS / 4) / 2);
    const p99 = await compare(Object.keys(servers), (name) => run(name, SECONDS, halfLoad()).p99, ROUNDS);
    for (const name in servers) report("p99 at half the peer's rate", { [name]: p99[name] }, { unit: 'ms' });

    // h2load cannot see gRPC's status, so the counters must show that each call was charged.
    for (const name of ['memory', 'Redis']) {
      const used = AMPLE - (await ask(servers[name].url, body)).statuses[0].limitRemaining;
      if (used < sent[name]) throw new Error(`${name} counted ${used} of ${sent[name]} calls`);
    }
  });
}

/** The client here is no faster than the servers, so each is judged by the processor time that it used. */
export function envoyKeys() {
  return onRig(async ({ servers }, { frame, sendEach }) => {
    const shapes = {
      '100,000 keys': (index) => ({ user: `user-${index}` }),
      'three descriptors, 100,000 keys': (index) => ({
        user: `user-${index}`,
        remote_address: `10.${index >> 16}.${(index >> 8) & 255}.${index & 255}`,
        path: `/api/${index % 100}`,
      }),
    };
    for (const [title, entriesOf] of Object.entries(shapes)) {
      const frames = Array.from({ length: KEYS }, (_, index) => frame(entriesOf(index)));
      const next = Object.fromEntries(Object.keys(servers).map((name) => [name, 0]));
      const measure = async (name) => {
        const { url, child } = servers[name];
        const before = cpuSeconds(child);
        const calls = await sendEach(url, [...frames.slice(next[name]), ...frames.slice(0, next[name])], SECONDS);
        next[name] = (next[name] + calls) % KEYS;
        return calls / (cpuSeconds(child) - before) / 1000;
      };
      for (const name in servers) await measure(name);
      reportEach(title, await compare(Object.keys(servers), measure), { unit: 'k per CPU second' });
    }
  });
}

function reportEach(title, { [PEER]: peer, ...ours }, format) {
  for (const name in ours) report(title, { [name]: ours[name], [PEER]: peer }, format);
}

async function onRig(work) {
  for (const name of ['h2load', 'redis-server']) {
    if (findProgram(name) === undefined && !install(name)) throw new Error(`This suite needs ${name}`);
  }
  const load = await import('./envoy-load.js');
  const folder = mkdtempSync(join(tmpdir(), 'headgate-bench-'));
  const write = (name, json) => writeFileSync(join(folder, name), JSON.stringify(json));
  const children = [];
  const serve = async (argsFor) => {
    const port = await freePort();
    const options = { cwd: folder, stdio: ['ignore', 'ignore', 'inherit'] };
    const child = start('taskset', ['-c', SERVER_CORE, process.execPath, ...argsFor(port)], options);
    children.push(child);
    const url = `http://127.0.0.1:${port}`;
    await until(() => load.ask(url, load.frame({ other: 'ready' })), url);
    return { url, child };
  };
  const headgate = (store) =>
    serve((port) => {
      write(`${port}.json`, { store, envoy: { listen: port, config: 'limits.yaml' } });
      return [COMMAND, 'serve', `${port}.json`, '--no-state'];
    });

  const rate_limit = { unit: 'year', requests_per_unit: AMPLE };
  const descriptors = [{ key: 'user' }, { key: 'remote_address' }, { key: 'path', value: '/api/*' }];
  write('limits.yaml', { domain: 'site', descriptors: descriptors.map((fields) => ({ ...fields, rate_limit })) });
  const usualCores = pin(LOAD_CORE);
  const redis = await startRedis({ program: findProgram('redis-server') });
  try {
    const servers = { memory: await headgate(), Redis: await headgate(redis.url) };
    await work({ servers: { ...servers, [PEER]: await serve((port) => [IDLE, port]) }, folder }, load);
  } finally {
    await Promise.all(children.map(kill));
    await redis.stop();
    pin(usualCores);
    rmSync(folder, { recursive: true });
  }
}

/** Moves this process, and so those that it starts, to these cores. Returns the ones that it had. */
function pin(cores) {
  return /: (\S+)/.exec(execFileSync('taskset', ['-acp', cores, `${process.pid}`], { encoding: 'utf8' }))[1];
}

/** Of all its threads, which Linux counts in hundredths. */
function cpuSeconds({ pid }) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15).map(Number);
  return (user + system) / 100;
}
