import { isIPv6 } from 'node:net';
import type { Fields } from './draft.js';
import type { Field } from './field.js';
import { concat, Deferred, type Setting } from './setting.js';

/** The settings that Kong and Spring both have for Redis. */
export interface RedisFields {
  readonly url?: Field;
  readonly host: Field;
  readonly port: Field;
  readonly database: Field;
  readonly username: Field;
  readonly password: Field;
  readonly tls: boolean;
  readonly serverName?: Field;
  readonly timeout: string | undefined;
  /** Each node is `HOST:PORT`. */
  readonly cluster: readonly Setting[];
  readonly sentinels: readonly Setting[];
  readonly master: Field;
}

/** A policy's `store`. */
export function redisStoreOf(redis: RedisFields): Fields {
  const { cluster, sentinels } = redis;
  const urlOf = (...address: Setting[]): Setting => concat(redis.tls ? 'rediss://' : 'redis://', ...address);
  const host = read(redis.host) ?? 'localhost';
  const database = read(redis.database) ?? '0';
  const single = urlOf(
    typeof host === 'string' && isIPv6(host) ? `[${host}]` : host,
    ':',
    read(redis.port) ?? '6379',
    database === '0' ? '' : concat('/', database),
  );
  if (cluster.length === 0 && sentinels.length > 0 && database !== '0') {
    redis.database.note('Not carried over: the Redis database behind Sentinel. Database 0 is used.');
  }
  const servername = redis.tls && redis.serverName ? read(redis.serverName) : undefined;
  return {
    ...(cluster.length > 0
      ? { cluster: cluster.map((node) => urlOf(node)) }
      : sentinels.length > 0
        ? { sentinels: sentinels.map((node) => urlOf(node)), master: read(redis.master) }
        : { url: (redis.url && read(redis.url)) ?? single }),
    username: read(redis.username),
    password: read(redis.password),
    tls: servername && { servername },
    timeout: redis.timeout,
  };
}

function read(field: Field): Setting | undefined {
  const setting = field.setting();
  if (!(setting instanceof Deferred)) return setting;
  // A policy refuses an empty value, where the original takes it for none.
  if (setting.value === '' || setting.source === undefined) {
    field.note(`Not carried over: ${setting.written}. If it has a value, add that to store.`);
    return undefined;
  }
  for (const [, name] of setting.source.matchAll(/(?<!\$)\$\{(\w+)\}/g))
    field.note(`The policy needs the variable ${name}.`);
  return setting;
}
