import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { connectionOn, type RedisConnection, type Send, wrapClient } from './clients.js';
import type { RedisSettings, RedisTarget, TlsOptions } from './options.js';
import { ScriptCommand } from './script-command.js';
import { tlsFor } from './tls.js';
import { type RedisAddress, readRedisUrl } from './url.js';

const RETRY_MS = 200;
const SENTINEL_PORT = 26_379;

type OwnTarget = Exclude<RedisTarget, { client: unknown }>;

export function connect(target: RedisTarget, settings: RedisSettings): RedisConnection {
  if ('client' in target && target.client !== undefined) return wrapClient(target.client);
  const own = target as OwnTarget;
  let client = open(own, settings);
  let sendNow = sendWhenReady(client);
  let closed = false;
  const send: Send = (...command) =>
    sendNow(...command).catch((error: Error) => {
      if (!error.message.startsWith('MOVED') || !('url' in own) || closed) throw error;
      // The URL names one node of a Cluster, as a hosting service's configuration endpoint does.
      if (client instanceof Redis) {
        client.quit().catch(() => {});
        client = openCluster(own, [readRedisUrl('url', own.url)], settings);
        sendNow = sendWhenReady(client);
      }
      return sendNow(...command);
    });
  const silenceMs = Math.max(1000, 2 * settings.timeout);
  return {
    ...connectionOn(send, client.isCluster),
    recheck() {
      for (const node of client instanceof Cluster ? client.nodes() : [client]) replaceIfSilent(node, silenceMs);
      if (client instanceof Cluster && client.status === 'ready') client.refreshSlotsCache();
    },
    async close() {
      closed = true;
      client.disconnect();
    },
  };
}

/** Only the first attempt to connect is waited for. After it, a call fails at once with the connection's last error. */
function sendWhenReady(client: Redis | Cluster): Send {
  let lastError = new Error('The connection to Redis is down');
  let connecting: Promise<void> | undefined = new Promise((resolve) => {
    for (const event of ['ready', 'error', 'close', 'end']) client.once(event, () => resolve());
  });
  void connecting.then(() => {
    connecting = undefined;
  });
  let seed: Redis | undefined;
  let cause: Promise<Error> | undefined;
  client.on('ready', () => {
    cause = undefined;
  });
  client.on('error', (error: Error & { command?: { name: string } }) => {
    lastError = error;
    // Otherwise ioredis would carry on in database 0, which may belong to another application.
    if (error.command?.name === 'select' && client instanceof Redis) client.stream.destroy();
  });
  client.once('+node', (node: Redis) => {
    seed = node;
  });
  const sendIfReady: Send = (...command) => {
    if (client.status === 'ready') return client.sendCommand(new ScriptCommand(...command)) as Promise<unknown>;
    if (seed === undefined) return Promise.reject(lastError);
    cause ??= causeOfFailure(seed, lastError);
    return cause.then((error) => Promise.reject(error));
  };
  return (...command) =>
    connecting === undefined ? sendIfReady(...command) : connecting.then(() => sendIfReady(...command));
}

/**
 * Finds out why a Cluster cannot connect, by connecting to its first node. The Cluster itself says only that its
 * connection closed.
 */
function causeOfFailure(node: Redis, fallback: Error): Promise<Error> {
  const probe = node.duplicate({ lazyConnect: true });
  return new Promise<Error>((resolve) => {
    probe.on('error', resolve);
    probe.cluster('SLOTS').then(() => resolve(fallback), resolve);
  }).finally(() => probe.disconnect());
}

const lastRead = new WeakMap<Redis['stream'], { bytes: number; at: number }>();

/**
 * Destroys a connection that has stopped answering, as one to a frozen master does. ioredis's `socketTimeout` is not
 * used for this, because it also fires when this process's event loop has stalled.
 */
function replaceIfSilent(node: Redis, silenceMs: number): void {
  const { stream } = node;
  if (stream === undefined || stream.destroyed || stream.connecting) return;
  const last = lastRead.get(stream);
  if (last?.bytes !== stream.bytesRead || node.commandQueue.length === 0) {
    lastRead.set(stream, { bytes: stream.bytesRead, at: performance.now() });
  } else if (performance.now() - last.at > silenceMs) {
    stream.destroy(new Error('Redis has stopped answering'));
  }
}

function open(target: OwnTarget, settings: RedisSettings): Redis | Cluster {
  if ('cluster' in target && target.cluster !== undefined) {
    return openCluster(
      target,
      target.cluster.map((url) => readRedisUrl('cluster', url)),
      settings,
    );
  }
  if ('sentinels' in target && target.sentinels !== undefined) {
    const sentinels = target.sentinels.map((url) => readRedisUrl('sentinels', url, SENTINEL_PORT));
    return openSentinel(target, sentinels, settings);
  }
  const address = readRedisUrl('url', (target as { url: string }).url);
  const { host, port, path, db } = address;
  const tls = tlsOf(target, address);
  return new Redis({
    ...singleOptions(address, settings),
    ...credentialsOf(target, address),
    ...(path === undefined ? { host, port } : { path }),
    db,
    tls: tls && tlsFor(host, [], tls),
  });
}

function openCluster(target: OwnTarget, nodes: readonly RedisAddress[], settings: RedisSettings): Cluster {
  const first = nodes[0] as RedisAddress;
  const tls = tlsOf(target, first);
  const named = nodes.map(({ host }) => host);
  const nodeAt = ({ host, port }: HostAndPort): HostAndPort & { tls?: TlsOptions } =>
    tls === undefined ? { host, port } : { host, port, tls: tlsFor(host, named, tls) };
  return new Cluster(nodes.map(nodeAt), {
    redisOptions: { ...commonOptions(first, settings), ...credentialsOf(target, first), tls },
    natMap: (address) => nodeAt(splitAddress(address)),
    clusterRetryStrategy: () => RETRY_MS,
    slotsRefreshTimeout: Math.max(500, settings.timeout),
    enableReadyCheck: false,
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
    retryDelayOnTryAgain: 10,
    // A certificate names the host, not its address.
    dnsLookup: (host, callback) => callback(null, host),
  });
}

function openSentinel(
  target: OwnTarget & { master: string },
  sentinels: readonly RedisAddress[],
  settings: RedisSettings,
): Redis {
  const first = sentinels[0] as RedisAddress;
  const tls = tlsOf(target, first);
  const named = sentinels.map(({ host }) => host);
  return new Redis({
    ...singleOptions(first, settings),
    username: target.username,
    password: target.password,
    db: first.db,
    name: target.master,
    tls,
    natMap(announced) {
      const address = splitAddress(announced);
      return { ...(tls && tlsFor(address.host, named, tls)), ...address };
    },
    sentinels: sentinels.map(({ host, port }) => ({ host, port })),
    sentinelUsername: first.username,
    sentinelPassword: first.password,
    sentinelTLS: first.tls && tls ? tlsFor(first.host, named, tls) : undefined,
    enableTLSForSentinelMode: tls !== undefined,
    sentinelRetryStrategy: () => RETRY_MS,
    sentinelCommandTimeout: 500,
    failoverDetector: true,
  });
}

function commonOptions({ family }: RedisAddress, { connectTimeout }: RedisSettings) {
  return {
    family,
    connectTimeout,
    // A command that was cut off may have run, so it is neither queued nor sent again.
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    disconnectTimeout: 100,
    // The ready check runs INFO, which a restricted ACL user may not. A server that is still loading refuses the script
    // anyway.
    enableReadyCheck: false,
  } satisfies RedisOptions;
}

function singleOptions(address: RedisAddress, settings: RedisSettings) {
  return {
    ...commonOptions(address, settings),
    enableOfflineQueue: false,
    retryStrategy: () => RETRY_MS,
    // The master has become a replica.
    reconnectOnError: (error: Error) => error.message.includes('READONLY'),
  } satisfies RedisOptions;
}

function credentialsOf(target: OwnTarget, address: RedisAddress): Pick<RedisOptions, 'username' | 'password'> {
  return { username: target.username ?? address.username, password: target.password ?? address.password };
}

function tlsOf({ tls }: OwnTarget, address: RedisAddress): TlsOptions | undefined {
  if (tls === undefined && !address.tls) return undefined;
  return { ...(address.verify ? {} : { rejectUnauthorized: false }), ...(tls === true ? {} : tls) };
}

interface HostAndPort {
  readonly host: string;
  readonly port: number;
}

function splitAddress(address: string): HostAndPort {
  const colon = address.lastIndexOf(':');
  return { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
}
