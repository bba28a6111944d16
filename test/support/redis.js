import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { findProgram } from '../../scripts/programs.js';
import { freePort, kill, start, until } from './processes.js';

export const REDIS = findProgram('redis-server');
export const VALKEY = findProgram('valkey-server');

/** A real server on a free loopback port, with a client for the test's own commands. */
export async function startRedis({ program = REDIS, config = [], args = [] } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'headgate-'));
  const port = await freePort();
  const file = join(dir, 'redis.conf');
  writeFileSync(
    file,
    [`port ${port}`, 'bind 127.0.0.1', `dir ${dir}`, ...(args.length ? [] : ['save ""']), ...config].join('\n'),
  );
  const admin = new Redis({
    port,
    host: '127.0.0.1',
    retryStrategy: () => 20,
    maxRetriesPerRequest: 0,
    lazyConnect: true,
  });
  admin.on('error', () => {});
  let child;
  const server = {
    port,
    url: `redis://127.0.0.1:${port}`,
    admin,
    async start() {
      child = start(program, [file, ...args]);
      await until(() => admin.ping());
    },
    kill: () => kill(child),
    freeze: () => child.kill('SIGSTOP'),
    thaw: () => child.kill('SIGCONT'),
    cutConnections: () => admin.client('KILL', 'TYPE', 'normal'),
    async stop() {
      admin.disconnect();
      await kill(child);
      rmSync(dir, { recursive: true, force: true });
    },
  };
  await server.start();
  return server;
}

/** A Cluster of one node. Like a sharded Redis behind one address, it refuses a script whose keys lie in several slots. */
export async function startSharded({ config = [] } = {}) {
  const node = await startRedis({ config: ['cluster-enabled yes', `cluster-port ${await freePort()}`, ...config] });
  await node.admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await until(async () => (await node.admin.cluster('INFO')).includes('cluster_state:ok'));
  return node;
}

/** Three masters, and with `replicas` one replica of each. */
export async function startCluster({ replicas = false, program = REDIS } = {}) {
  const nodes = [];
  for (let i = 0; i < (replicas ? 6 : 3); i++) {
    const bus = await freePort();
    const config = [
      'cluster-enabled yes',
      `cluster-port ${bus}`,
      'cluster-node-timeout 1000',
      'repl-diskless-sync-delay 0',
    ];
    const node = await startRedis({ program, config });
    nodes.push(Object.assign(node, { bus, id: await node.admin.cluster('MYID') }));
  }
  const edges = [0, 5461, 10_923, 16_384];
  for (const [i, node] of nodes.entries()) {
    await node.admin.call('CLUSTER', 'SET-CONFIG-EPOCH', i + 1);
    if (i < 3) await node.admin.call('CLUSTER', 'ADDSLOTSRANGE', edges[i], edges[i + 1] - 1);
  }
  for (const node of nodes.slice(1)) await nodes[0].admin.call('CLUSTER', 'MEET', '127.0.0.1', node.port, node.bus);
  for (const [i, node] of nodes.slice(3).entries()) {
    await until(() => node.admin.call('CLUSTER', 'REPLICATE', nodes[i].id));
    await until(async () => (await node.admin.info('replication')).includes('master_link_status:up'));
  }
  for (const node of nodes) await until(async () => (await node.admin.cluster('INFO')).includes('cluster_state:ok'));
  return { nodes, urls: nodes.map(({ url }) => url), stop: () => Promise.all(nodes.map((node) => node.stop())) };
}

/** A master, its replica and one Sentinel, which knows them as `main`. */
export async function startSentinel() {
  const master = await startRedis({ config: ['repl-diskless-sync-delay 0'] });
  const replica = await startRedis({ config: [`replicaof 127.0.0.1 ${master.port}`] });
  await until(async () => (await replica.admin.info('replication')).includes('master_link_status:up'));
  const config = [
    `sentinel monitor main 127.0.0.1 ${master.port} 1`,
    'sentinel down-after-milliseconds main 500',
    'sentinel failover-timeout main 2000',
  ];
  const sentinel = await startRedis({ config, args: ['--sentinel'] });
  await until(async () => JSON.stringify(await sentinel.admin.call('SENTINEL', 'REPLICAS', 'main')).includes('"ok"'));
  return { master, replica, sentinel, stop: () => Promise.all([master, replica, sentinel].map((node) => node.stop())) };
}
