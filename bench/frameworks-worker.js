// Measures what each limiter adds to a request in one framework, and prints the figures.
//
// All the apps take turns, in an order that keeps changing, and a figure is the median difference from the same
// round's app with no limiter. In memory a turn is one request. On Redis it is 50 at once, since one alone would
// measure only the round trip.
import { Redis } from 'ioredis';
import { redisStore } from '../dist/stores/redis/index.js';
import { FRAMEWORKS } from './frameworks-apps.js';
import { median } from './lib/harness.js';
import { CLIENTS, connectTo } from './lib/in-memory.js';

const { framework, url } = JSON.parse(process.argv[2]);
const IN_FLIGHT = url ? 50 : 1;
const WARM_UP_MS = 7000;
const MEASURE_MS = 3000;

/** A peer runs with and without ioredis's auto-pipelining, and counts at the faster. */
function storesOf(contender) {
  if (!url) return [{}];
  // With no deadline to miss, a stall cannot pass local decisions off as Redis's.
  if (contender === 'headgate') return [{ store: redisStore({ url, timeout: '1m' }) }];
  return [false, true].map((enableAutoPipelining) => ({ redis: new Redis(url, { enableAutoPipelining }) }));
}

const apps = [];
async function enter(server, fields) {
  const send = connectTo(server);
  // Each client's first request passes, which spends a limit of 1.
  await send('200', CLIENTS);
  apps.push({ ...fields, send });
  return apps.at(-1);
}

for (const [contender, serve] of Object.entries(await FRAMEWORKS[framework]())) {
  if (url && contender === 'headers') continue;
  const bare = await enter(await serve(), { status: '200' });
  for (const store of storesOf(contender)) {
    for (const status of contender === 'headers' ? ['200'] : ['200', '429']) {
      const terms = { ...store, limit: status === '200' ? 1e6 : 1, name: url && `${framework}${apps.length}` };
      await enter(await serve(terms), { contender, status, bare });
    }
  }
}

let seed = 1;
const draw = () => {
  seed = (seed * 48_271) % 0x7fffffff;
  return seed;
};
async function takeTurns(ms) {
  for (const app of apps) app.times = [];
  for (const end = performance.now() + ms; performance.now() < end; ) {
    const order = apps.map((app) => [draw(), app]).sort(([a], [b]) => a - b);
    for (const [, { send, status, times }] of order) times.push(await send(status, IN_FLIGHT));
  }
}
await takeTurns(WARM_UP_MS);
await takeTurns(MEASURE_MS);

const results = { 200: {}, 429: {} };
for (const { contender, status, times, bare } of apps.filter(({ bare }) => bare)) {
  const added = median(times.map((time, round) => time - bare.times[round]));
  if (!(results[status][contender]?.added < added)) results[status][contender] = { added, bare: median(bare.times) };
}
console.log(JSON.stringify({ allowed: results[200], denied: results[429] }));
process.exit();
