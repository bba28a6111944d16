// Overload over real sockets, with the load, the service and any gateway each in a process of its own.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

const SEED = 20_270_101;
/** Overload is judged once the gate has had this long; light load from the first request. */
const OVERLOAD = { warmUpMs: 2000, durationMs: 8000, coolDownMs: 500 };
const LIGHT = { warmUpMs: 0, durationMs: 30_000, coolDownMs: 0 };

const reply = async (child) => (await once(child, 'message'))[0];

/** Gives `use` a way to start processes, and ends them when it is done. */
async function withProcesses(use) {
  const children = [];
  try {
    return await use((script, job) => {
      children.push(fork(new URL(script, import.meta.url), [JSON.stringify(job)], { execArgv: ['--expose-gc'] }));
      return children.at(-1);
    });
  } finally {
    for (const child of children) child.kill('SIGKILL');
  }
}

/** `front` starts a service afresh, and gives the process that clients talk to. `clients` keep the service busy. */
const SERVICES = {
  pool: {
    clients: 16,
    async front(start, guard) {
      const port = await reply(start('sockets-server.js', { server: 'pool', workers: 8, ms: 40 }));
      return start('sockets-server.js', { server: 'gateway', guard, upstream: `http://127.0.0.1:${port}` });
    },
  },
  cpu: { clients: 2, front: (start, guard) => start('sockets-server.js', { server: 'express', guard, ms: 20 }) },
};

/** The unprotected service's p99 for a lone client, and its rate when it is kept busy. */
function calibrate({ front, clients }) {
  return withProcesses(async (start) => {
    const port = await reply(await front(start, 'none'));
    const load = (job) => reply(start('sockets-load.js', { port, warmUpMs: 500, durationMs: 4000, ...job }));
    const { rate: capacity } = await load({ clients });
    const { p99 } = await load({ clients: 1 });
    console.log(`capacity ${capacity.toFixed(1)}/s, unloaded p99 ${p99.toFixed(1)} ms`);
    return { capacity, p99 };
  });
}

/** Prints what becomes of `load` times the capacity. */
function offer({ front }, { capacity, p99 }, guard, load, changes = {}) {
  const job = { ...(load > 1 ? OVERLOAD : LIGHT), rate: load * capacity, timeoutMs: 10 * p99, seed: SEED, ...changes };
  return withProcesses(async (start) => {
    const server = await front(start, guard);
    const generator = start('sockets-load.js', { ...job, port: await reply(server) });
    await reply(generator);
    const memory = guard === 'headgate' && load > 1 ? sampleMemory(server, job) : [];
    const result = await reply(generator);
    const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;
    const cells = [
      `goodput ${percent(result.served, (capacity * job.durationMs) / 1000)}`,
      `p99 ${result.served === 0 ? 'none' : `${(result.p99 / p99).toFixed(2)}x`}`,
      `refused ${result.refused} and late ${result.sent - result.served - result.refused} of ${result.sent}`,
      ...(await memory),
    ];
    console.log(`${load}x, ${guard}${job.reconnect ? ', a connection per request' : ''}: ${cells.join(', ')}`);
  });
}

/** Under load, but just outside the time that is judged, since each sample collects garbage first. */
async function sampleMemory(server, { warmUpMs, durationMs }) {
  const samples = [];
  for (const pause of [warmUpMs - 300, durationMs + 500]) {
    await sleep(pause);
    server.send('memory');
    samples.push(await reply(server));
  }
  const course = (field) => samples.map((sample) => (sample[field] / 2 ** 20).toFixed(1)).join(' to ');
  return [`heap ${course('heapUsed')} MiB`, `resident ${course('rss')} MiB`];
}

async function overload(service, guards) {
  const unloaded = await calibrate(service);
  for (const load of [2, 10]) for (const guard of [...guards, 'none']) await offer(service, unloaded, guard, load);
  for (const guard of guards) await offer(service, unloaded, guard, 0.7);
  await offer(service, unloaded, 'headgate', 10, { reconnect: true });
}

/** Eight workers of 40 ms a call, behind the gateway. */
export const poolOverload = () => overload(SERVICES.pool, ['headgate']);

/** An Express app that burns 20 ms of CPU a request. */
export const cpuOverload = () => overload(SERVICES.cpu, ['headgate', 'under-pressure', 'under-pressure, tuned']);
