import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { borrow, type Connection } from './clients.js';
import { type RedisAddress, type RedisSettings, type RedisTarget, readRedisUrl, type TlsOptions } from './options.js';

const RETRY_MS = 200;
const SENTINEL_PORT = 26_379;

type OwnTarget = Exclude<RedisTarget, { client: unknown }>;

export function connect(target: RedisTarget, settings: RedisSettings): Connection {
  if ('client' in target && target.client !== undefined) return borrow(target.client);
  const client = open(target as OwnTarget, settings);
  const connection = borrow(client);
  const silenceMs = Math.max(1000, 2 * settings.timeout);
  let lastError = new Error('The connection to Redis is down');
  let connecting: Promise<void> | undefined = new Promise((resolve) => {
    for (const event of ['ready', 'error', 'close', 'end']) client.once(event, () => resolve());
  });
  void connecting.then(() => {
    connecting = undefined;
  });
  client.on('error', (error: Error & { command?: { name: string } }) => {
    lastError = error;
    // ioredis would go on in database 0, which is somebody else's.
    if (error.command?.name === 'select' && client instanceof Redis) client.stream.destroy();
  });
  const run: Connection['run'] = (keys, args) =>
    client.status === 'ready' ? connection.run(keys, args) : Promise.reject(lastError);
  return {
    isCluster: connection.isCluster,
    run: (keys, args) => (connecting === undefined ? run(keys, args) : connecting.then(() => run(keys, args))),
    recheck() {
      for (const node of client instanceof Cluster ? client.nodes() : [client]) replaceIfSilent(node, silenceMs);
      if (client instanceof Cluster && client.status === 'ready') client.refreshSlotsCache();
    },
    close: async () => client.disconnect(),
  };
}

const lastHeard = new WeakMap<Redis['stream'], { bytes: number; at: number }>();

/**
 * A connection can die without a sign, and a frozen master must be left behind. ioredis's own `socketTimeout` would
 * do this too, but it also fires when our event loop has stalled.
 */
function replaceIfSilent(node: Redis, silenceMs: number): void {
  const { stream } = node;
  if (stream === undefined || stream.destroyed || stream.connecting) return;
  const last = lastHeard.get(stream);
  if (last?.bytes !== stream.bytesRead || node.commandQueue.length === 0) {
    lastHeard.set(stream, { bytes: stream.bytesRead, at: performance.now() });
  } else if (performance.now() - last.at > silenceMs) {
    stream.destroy(new Error('Redis has gone silent'));
  }
}

function open(target: OwnTarget, { timeout, connectTimeout }: RedisSettings): Redis | Cluster {
  const shared = {
    connectTimeout,
    // A command that was cut off may have run, so it is neither queued nor sent again.
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    disconnectTimeout: 100,
    // It is INFO, which a narrow ACL user lacks. A server that is still loading refuses the script anyway.
    enableReadyCheck: false,
  } satisfies RedisOptions;
  const access = ({
    username,
    password,
    tls,
  }: Partial<RedisAddress>): { username?: string; password?: string; tls?: TlsOptions } => ({
    username: target.username ?? username,
    password: target.password ?? password,
    tls: target.tls === true || (tls && target.tls === undefined) ? {} : target.tls,
  });

  if ('cluster' in target && target.cluster !== undefined) {
    const nodes = target.cluster.map((url) => readRedisUrl('cluster', url));
    return new Cluster(
      nodes.map(({ host, port }) => ({ host, port })),
      {
        redisOptions: { ...shared, ...access(nodes[0] as RedisAddress) },
        clusterRetryStrategy: () => RETRY_MS,
        slotsRefreshTimeout: Math.max(500, timeout),
        enableReadyCheck: false,
        retryDelayOnFailover: 0,
        retryDelayOnClusterDown: 0,
        retryDelayOnTryAgain: 10,
        // A certificate names the host, not its address.
        dnsLookup: (host, callback) => callback(null, host),
      },
    );
  }
  const single = {
    ...shared,
    enableOfflineQueue: false,
    retryStrategy: () => RETRY_MS,
    // The master has become a replica.
    reconnectOnError: (error: Error) => error.message.includes('READONLY'),
  } satisfies RedisOptions;
  if ('sentinels' in target && target.sentinels !== undefined) {
    const sentinels = target.sentinels.map((url) => readRedisUrl('sentinels', url, SENTINEL_PORT));
    const first = sentinels[0] as RedisAddress;
    const { tls, ...master } = access({ tls: first.tls });
    return new Redis({
      ...{ ...single, ...master, tls, db: first.db, name: target.master },
      sentinels: sentinels.map(({ host, port }) => ({ host, port })),
      sentinelUsername: first.username,
      sentinelPassword: first.password,
      sentinelTLS: first.tls ? tls : undefined,
      enableTLSForSentinelMode: tls !== undefined,
      sentinelRetryStrategy: () => RETRY_MS,
      sentinelCommandTimeout: 500,
      failoverDetector: true,
    });
  }
  const address = readRedisUrl('url', (target as { url: string }).url);
  return new Redis({ ...single, ...access(address), host: address.host, port: address.port, db: address.db });
}
