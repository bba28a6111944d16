import { createHash } from 'node:crypto';
import { invalid } from '../../base/errors.js';
import { SCRIPT } from './script.generated.js';

/** The part of an ioredis `Redis` or `Cluster` that the store uses. */
export interface IoRedisClient {
  readonly isCluster: boolean;
  readonly status: string;
  callBuffer(command: string, args: (string | Buffer | number)[]): Promise<unknown>;
}

type BinaryEval = Record<'evalBuffer' | 'evalshaBuffer', (...args: unknown[]) => Promise<unknown>>;

/** Every version has the two binary commands, though its types leave them out. */
interface IoRedisCommands extends BinaryEval {
  readonly options: { readonly enableAutoPipelining?: boolean };
  pipeline(): BinaryEval & { exec(): Promise<[[Error | null, unknown]]> };
}

/** The part of a node-redis client, cluster or sentinel that the store uses. */
export interface NodeRedisClient {
  readonly isOpen: boolean;
  withTypeMapping(mapping: never): unknown;
}

type NodeRedisEval = (script: string, options: { keys: string[]; arguments: (string | Buffer)[] }) => Promise<unknown>;

export type RedisClient = IoRedisClient | NodeRedisClient;

/** Runs the store's script through any supported client. */
export interface RedisConnection {
  readonly isCluster: boolean;
  run(keys: string[], args: (string | Buffer)[]): Promise<Buffer>;
  /** Runs another script, by its text. */
  evaluate(script: string, keys: string[], args: string[]): Promise<unknown>;
  /** Is called after a failure, so that the connection can look for a new master. */
  recheck(): void;
  close(): Promise<void>;
}

const SHA = createHash('sha1').update(SCRIPT).digest('hex');
/** The first byte of a bulk string in Redis's protocol, which is how node-redis names that type. */
const BLOB_STRING = 36;

export type Send = (
  command: 'eval' | 'evalsha',
  script: string,
  keys: string[],
  args: (string | Buffer)[],
) => Promise<unknown>;

/** Wraps a client that the user opens and closes. */
export function wrapClient(client: RedisClient): RedisConnection {
  if (typeof (client as IoRedisClient)?.callBuffer === 'function') {
    return connectionOn(sendByIoRedis(client as IoRedisClient), (client as IoRedisClient).isCluster);
  }
  if (typeof (client as NodeRedisClient)?.withTypeMapping === 'function') {
    return connectionOn(sendByNodeRedis(client as NodeRedisClient), 'masters' in client);
  }
  throw invalid('client', client, 'use an ioredis client, an iovalkey client, or one of node-redis 5 or later');
}

/** Sends the script's text only to a server that lacks it, as after a restart, a failover or `SCRIPT FLUSH`. */
export function connectionOn(send: Send, isCluster: boolean): RedisConnection {
  return {
    isCluster,
    run: (keys, args) =>
      send('evalsha', SHA, keys, args).catch((error: Error) =>
        error.message.startsWith('NOSCRIPT') ? send('eval', SCRIPT, keys, args) : Promise.reject(error),
      ) as Promise<Buffer>,
    evaluate: (script, keys, args) => send('eval', script, keys, args),
    recheck: () => {},
    close: async () => {},
  };
}

/** Only the named commands get the client's `keyPrefix`, its routing by key and its automatic pipelining right. */
function sendByIoRedis(client: IoRedisClient): Send {
  const commands = client as unknown as IoRedisCommands;
  // ioredis 5 and iovalkey pipeline a Cluster's commands by their first argument, which here is not a key.
  const needsOwnPipeline = client.isCluster && commands.options.enableAutoPipelining;
  return (command, script, keys, args) => {
    // A call that was queued during a reconnection would only miss its deadline.
    if (client.status === 'reconnecting') return Promise.reject(new Error('The connection to Redis is down'));
    const method = `${command}Buffer` as const;
    if (!needsOwnPipeline) return commands[method](script, keys.length, ...keys, ...args);
    const pipeline = commands.pipeline();
    pipeline[method](script, keys.length, ...keys, ...args);
    return pipeline.exec().then(([[error, reply]]) => (error === null ? reply : Promise.reject(error)));
  };
}

function sendByNodeRedis(client: NodeRedisClient): Send {
  const binary = client.withTypeMapping({ [BLOB_STRING]: Buffer } as never) as Record<
    'eval' | 'evalSha',
    NodeRedisEval
  >;
  return async (command, script, keys, args) =>
    binary[command === 'eval' ? 'eval' : 'evalSha'](script, { keys, arguments: args });
}
