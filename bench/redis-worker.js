// Measures one Redis-backed limiter on one job, and prints the figures.
import { Cluster, Redis } from 'ioredis';
import { median } from './lib/harness.js';
import { makeKeys, makeOrder } from './lib/keys.js';

const job = JSON.parse(process.argv[2]);
const { urls, keys: keyCount, inFlight = 256, limits = 1 } = job;
const per = 86_400_000;
// Roomy enough that nothing is denied, and slow enough that no key falls idle.
const limit = job.limit ?? Math.round(1e8 / keyCount);
const names = ['a', 'b', 'c'].slice(0, limits);

/** Peers are run both with and without ioredis's auto-pipelining, since either may suit a job better. */
function peerClient() {
  const options = { enableAutoPipelining: job.pipelining };
  return urls.length > 1 ? new Cluster(urls, options) : new Redis(urls[0], options);
}

async function ours(store) {
  const { createLimiter } = await import('../dist/index.js');
  const options = job.options ?? { limit, per };
  const limiter = createLimiter({
    namespace: 'bench',
    store,
    limits: Object.fromEntries(names.map((name) => [name, options])),
  });
  if (options.algorithm !== 'concurrent')
    return [(key) => limiter.take(key), ({ allowed, degraded }) => allowed && !degraded];
  const call = async (key) => {
    const held = await limiter.reserve(key);
    await held.settle();
    return held;
  };
  return [call, ({ allowed, degraded }) => allowed && !degraded];
}

const all = (calls) => (calls.length === 1 ? calls[0] : (key) => Promise.all(calls.map((call) => call(key))));

const contenders = {
  async headgate() {
    const { redisStore } = await import('../dist/stores/redis/index.js');
    return ours(redisStore({ ...(urls.length > 1 ? { cluster: urls } : { url: urls[0] }), mode: job.mode }));
  },
  async gossip() {
    const { gossipStore } = await import('../dist/stores/gossip/index.js');
    const settings = { peers: job.peers, secret: 'a secret for the benchmark' };
    const [store, peer] = job.peers.map((listen) => gossipStore({ ...settings, listen }));
    await ours(peer);
    return ours(store);
  },
  async 'rate-limit-redis'() {
    const { RedisStore } = await import('rate-limit-redis');
    const client = peerClient();
    const stores = names.map(
      (prefix) => new RedisStore({ prefix, sendCommand: (command, ...args) => client[command.toLowerCase()](...args) }),
    );
    await Promise.all(stores.map((store) => store.init({ windowMs: per })));
    return [all(stores.map((store) => (key) => store.increment(key))), () => true];
  },
  async 'rate-limiter-flexible'() {
    const { RateLimiterRedis } = (await import('rate-limiter-flexible')).default;
    const storeClient = peerClient();
    const limiters = names.map(
      (keyPrefix) => new RateLimiterRedis({ storeClient, keyPrefix, points: limit, duration: per / 1000 }),
    );
    return [all(limiters.map((limiter) => (key) => limiter.consume(key))), () => true];
  },
};

const admins = urls.map((url) => new Redis(url));
async function total(section, ...fields) {
  const infos = await Promise.all(admins.map((admin) => admin.info(section)));
  const values = infos.flatMap((info) => fields.map((field) => Number(info.match(`${field}:(.*)`)[1])));
  return values.reduce((sum, value) => sum + value);
}
const cpuSeconds = () => total('cpu', 'used_cpu_sys', 'used_cpu_user');

await Promise.all(admins.map((admin) => admin.flushall()));
const keys = makeKeys(keyCount);
const order = makeOrder(keyCount);
const [call, passed] = await contenders[job.contender]();

let next = 0;
async function run(count, keyAt = (i) => keys[order[i & 0x3fffff]]) {
  const end = next + count;
  const caller = async () => {
    while (next < end) {
      if (!passed(await call(keyAt(next++)))) throw new Error(`${job.contender} did not allow a call`);
    }
  };
  const start = performance.now();
  await Promise.all(Array.from({ length: inFlight }, caller));
  return count / (performance.now() - start);
}

await call('warm-up');
const before = await total('memory', 'used_memory');
await run(keyCount, (i) => keys[i]);
await run(inFlight * 2000 > 1e5 ? 50_000 : 5000);
const slice = Math.ceil((await run(inFlight * 200)) * 150);
const [cpuBefore, callsBefore] = [await cpuSeconds(), next];
const rates = [];
for (let i = 0; i < 7; i++) rates.push(await run(slice));
const cpu = (((await cpuSeconds()) - cpuBefore) * 1e6) / (next - callsBefore);
const bytesPerKey = ((await total('memory', 'used_memory')) - before) / keyCount;
console.log(JSON.stringify({ rate: median(rates), cpu, bytesPerKey }));
process.exit();
