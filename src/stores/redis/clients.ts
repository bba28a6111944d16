import { createHash } from 'node:crypto';
import { invalid } from '../../base/errors.js';
import { SCRIPT } from './script.generated.js';

/** The part of an ioredis `Redis` or `Cluster` that the store uses. */
export interface IoRedisClient {
  readonly isCluster: boolean;
  readonly status: string;
  callBuffer(command: string, args: (string | Buffer | number)[]): Promise<unknown>;
}

/** The part of a node-redis client, cluster or sentinel that the store uses. */
export interface NodeRedisClient {
  readonly isOpen: boolean;
  withTypeMapping(mapping: never): unknown;
}

type NodeRedisEval = (script: string, options: { keys: string[]; arguments: (string | Buffer)[] }) => Promise<unknown>;

export type RedisClient = IoRedisClient | NodeRedisClient;

/** Runs the script, on whichever client. */
export interface Connection {
  readonly isCluster: boolean;
  run(keys: string[], args: (string | Buffer)[]): Promise<Buffer>;
  /** A call has failed: a chance to look for where the master has gone. */
  recheck(): void;
  close(): Promise<void>;
}

const SHA = createHash('sha1').update(SCRIPT).digest('hex');
/** The first byte of a bulk string in Redis's protocol, which is how node-redis names that type. */
const BLOB_STRING = 36;

/** A connection on a client that somebody else opens and closes. */
export function borrow(client: RedisClient): Connection {
  const passive = { recheck: () => {}, close: async () => {} };
  if (typeof (client as IoRedisClient)?.callBuffer === 'function') {
    const ioredis = client as IoRedisClient;
    const run = withScript((command, script, keys, args) => {
      // Queued, a call would wait out its deadline for nothing.
      if (ioredis.status === 'reconnecting') return Promise.reject(new Error('The connection to Redis is down'));
      return ioredis.callBuffer(command, [script, keys.length, ...keys, ...args]);
    });
    return { ...passive, isCluster: ioredis.isCluster, run };
  }
  if (typeof (client as NodeRedisClient)?.withTypeMapping !== 'function') {
    throw invalid('client', client, 'use an ioredis client, or one of node-redis 5 or later');
  }
  const binary = (client as NodeRedisClient).withTypeMapping({ [BLOB_STRING]: Buffer } as never) as Record<
    'eval' | 'evalSha',
    NodeRedisEval
  >;
  const run = withScript(async (command, script, keys, args) => binary[command](script, { keys, arguments: args }));
  return { ...passive, isCluster: 'masters' in client, run };
}

/** Sends the script's text only to a server that lacks it, as after a restart, a failover or `SCRIPT FLUSH`. */
function withScript(
  send: (command: 'eval' | 'evalSha', script: string, keys: string[], args: (string | Buffer)[]) => Promise<unknown>,
): Connection['run'] {
  return (keys, args) =>
    send('evalSha', SHA, keys, args).catch((error: Error) =>
      error.message.startsWith('NOSCRIPT') ? send('eval', SCRIPT, keys, args) : Promise.reject(error),
    ) as Promise<Buffer>;
}
