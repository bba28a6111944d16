// How far each store strays from the limit, and how it comes through faults. Both run in real time.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLimiter, memoryStore } from '../dist/index.js';
import { gossipStore } from '../dist/stores/gossip/index.js';
import { redisStore } from '../dist/stores/redis/index.js';
import { TAGS } from '../dist/stores/redis/keys.js';
import { freePort, until } from '../test/support/processes.js';
import { startCluster, startRedis, startSentinel } from '../test/support/redis.js';
import { startRelay } from '../test/support/relay.js';
import { keepCalling, moveSlot, promotion } from '../test/support/topology.js';

const RATE = 100;
const SECONDS = 10;
const FOUR = [0, 1, 2, 3];
const quietly = (store) => {
  store.on('degraded', () => {});
  return store;
};

// Each opens four stores, and can cut the last two off from the rest.
const fleets = {
  'memory, instances: 4': async () => ({ stores: FOUR.map(() => memoryStore({ instances: 4 })), cut() {}, close() {} }),
  Redis: (server) => redisFleet(server, 'exact'),
  lease: (server) => redisFleet(server, 'lease'),
  gossip: gossipFleet,
};

async function redisFleet(server, mode) {
  const relay = await startRelay(server.port);
  const prefix = crypto.randomUUID();
  const stores = FOUR.map((i) => quietly(redisStore({ url: i < 2 ? server.url : relay.url, mode, prefix })));
  return { stores, cut: relay.holdReplies, close: relay.close };
}

async function gossipFleet() {
  const ports = await Promise.all(FOUR.map(freePort));
  let open = true;
  // Messages between the halves go through these.
  const bridges = ports.map((port) => {
    const socket = createSocket('udp4').on('message', (bytes) => open && socket.send(bytes, port, '127.0.0.1'));
    return socket.bind(0, '127.0.0.1');
  });
  await Promise.all(bridges.map((socket) => once(socket, 'listening')));
  const stores = FOUR.map((i) => {
    const peers = FOUR.filter((j) => j !== i).map((j) => `${i >> 1 === j >> 1 ? ports[j] : bridges[j].address().port}`);
    return quietly(gossipStore({ listen: `${ports[i]}`, peers, secret: 'a secret for the benchmark' }));
  });
  const cut = () => {
    open = false;
  };
  return { stores, cut, close: () => bridges.map((socket) => socket.close()) };
}

/** What four instances admit of these offered rates, against what one exact limiter admits of the same calls. */
async function errorOf({ stores, cut, close }, rates, partitioned) {
  const options = { namespace: 'accuracy', limit: RATE, per: '1s' };
  const limiters = stores.map((store) => createLimiter({ ...options, store }));
  const ideal = createLimiter(options);
  await sleep(1500);
  if (partitioned) cut();
  const [sent, calls, start] = [FOUR.map(() => 0), [], performance.now()];
  let expected = 0;
  for (let elapsed = 0; elapsed < SECONDS; elapsed = (performance.now() - start) / 1000) {
    for (const i of FOUR) {
      for (; sent[i] < rates[i] * elapsed; sent[i]++) {
        calls.push(limiters[i].take('k'));
        if (ideal.takeSync('k').allowed) expected++;
      }
    }
    await sleep(2);
  }
  const admitted = (await Promise.all(calls)).filter(({ allowed }) => allowed).length;
  await Promise.all(stores.map((store) => store.close()));
  close();
  return `${((admitted / expected - 1) * 100).toFixed(1)}%`;
}

export async function accuracy() {
  const server = await startRedis();
  const loads = {
    even: [[50, 50, 50, 50]],
    skewed: [[170, 10, 10, 10]],
    partition: [[50, 50, 50, 50], true],
    'under the limit': [[40, 20, 20, 10]],
  };
  for (const [name, open] of Object.entries(fleets)) {
    const errors = await Promise.all(
      Object.entries(loads).map(async ([load, args]) => `${load} ${await errorOf(await open(server), ...args)}`),
    );
    console.log(`${name}: ${errors.join(', ')}`);
  }
  await server.stop();
}

const clusterIsUp = (nodes) =>
  until(async () =>
    (await Promise.all(nodes.map(({ admin }) => admin.cluster('INFO')))).every((info) => info.includes('state:ok')),
  );

// Each resolves when Redis is back.
const mishaps = {
  'killed and restarted': [
    startRedis,
    (redis) =>
      redis
        .kill()
        .then(() => sleep(2000))
        .then(redis.start),
  ],
  'frozen for 3 s': [startRedis, (redis) => sleep(3000, redis.freeze()).then(redis.thaw)],
  'scripts flushed': [startRedis, ({ admin }) => admin.script('FLUSH')],
  'Sentinel failover': [startSentinel, ({ master, replica }) => master.kill().then(() => promotion(replica))],
  'Cluster failover': [
    () => startCluster({ replicas: true }),
    ({ nodes }) =>
      nodes[0]
        .kill()
        .then(() => promotion(nodes[3]))
        .then(() => clusterIsUp(nodes.slice(1))),
  ],
  resharded: [
    startCluster,
    async ({ nodes }) => {
      for (const tag of TAGS.slice(0, 5))
        await moveSlot(nodes, await nodes[0].admin.cluster('KEYSLOT', tag), nodes[0], nodes[1]);
    },
  ],
};

export async function faults() {
  for (const [name, [start, strike]] of Object.entries(mishaps)) {
    const server = await start();
    const { url, urls, sentinel } = server;
    const store = quietly(
      redisStore(url ? { url } : urls ? { cluster: urls } : { sentinels: [sentinel.url], master: 'main' }),
    );
    const limiter = createLimiter({ namespace: 'faults', algorithm: 'quota', limit: 1e9, per: 'year', store });
    await limiter.take('warm-up');
    let [longest, lastDegraded] = [0, 0];
    const load = keepCalling(limiter, ({ degraded }, ms) => {
      longest = Math.max(longest, ms);
      if (degraded) lastDegraded = performance.now();
    });
    await sleep(500);
    await strike(server);
    const back = performance.now();
    await sleep(3000);
    await load.stop();
    const resumed =
      lastDegraded === 0 ? 'never degraded' : `shared again after ${Math.max(0, lastDegraded - back).toFixed(0)} ms`;
    console.log(`${name}: longest call ${longest.toFixed(0)} ms, ${resumed}`);
    await store.close();
    await server.stop();
  }
}
