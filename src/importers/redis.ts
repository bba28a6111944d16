import { isIPv6 } from 'node:net';
import type { PolicyPart } from './draft.js';
import type { ConfigField } from './field.js';
import { isPlaceholder, variableIn } from './placeholders.js';
import { concat, DeferredText, policyText, type TextValue, variable, withoutDefaults } from './text-value.js';

/** Kong and Spring both have these settings for Redis. */
export interface RedisFields {
  readonly url?: ConfigField;
  readonly host: ConfigField;
  readonly port: ConfigField;
  readonly database: ConfigField;
  readonly username: ConfigField;
  readonly password: ConfigField;
  readonly tls: boolean;
  readonly serverName?: ConfigField;
  readonly timeout: string | undefined;
  /** Each node is `HOST:PORT`. */
  readonly cluster: readonly TextValue[];
  readonly sentinels: readonly TextValue[];
  readonly master: ConfigField;
}

/** Returns the `store` section of the policy. */
export function redisStoreOf(redis: RedisFields): PolicyPart {
  const { cluster, sentinels } = redis;
  const urlOf = (...address: TextValue[]): TextValue => concat(redis.tls ? 'rediss://' : 'redis://', ...address);
  const host = read(redis.host, 'REDIS_HOST') ?? 'localhost';
  if (typeof host === 'string' && /^["']/.test(host)) redis.host.fail('the quotes are part of the value; remove them');
  const database = read(redis.database, 'REDIS_DATABASE') ?? '0';
  const single = urlOf(
    typeof host === 'string' && isIPv6(host) ? `[${host}]` : host,
    ':',
    read(redis.port, 'REDIS_PORT') ?? '6379',
    database === '0' ? '' : concat('/', database),
  );
  if (cluster.length === 0 && sentinels.length > 0 && database !== '0') {
    redis.database.note('Not carried over: the Redis database behind Sentinel. Database 0 is used.');
  }
  const servername = redis.tls && redis.serverName ? read(redis.serverName, 'REDIS_SERVER_NAME') : undefined;
  const readNodes = (): PolicyPart => {
    if (cluster.length > 0) return { cluster: cluster.map((node) => urlOf(node)) };
    if (sentinels.length === 0) return { url: (redis.url && read(redis.url, 'REDIS_URL')) ?? single };
    return { sentinels: sentinels.map((node) => urlOf(node)), master: read(redis.master, 'REDIS_MASTER') };
  };
  return {
    ...readNodes(),
    username: read(redis.username, 'REDIS_USERNAME'),
    password: read(redis.password, 'REDIS_PASSWORD', true),
    tls: servername && { servername },
    timeout: redis.timeout,
  };
}

/** A placeholder becomes the variable that it names, or the variable `otherwise` if it names none. */
function read(field: ConfigField, otherwise: string, isPassword = false): TextValue | undefined {
  const setting = field.setting();
  if (setting === undefined || (typeof setting === 'string' && !isPlaceholder(setting))) return setting;
  // A policy refuses an empty value, whereas the original program treats it as unset.
  if (setting instanceof DeferredText && setting.value === '') {
    field.note('Not carried over: a Redis setting that is empty by default. If it has a value, add that to store.');
    return undefined;
  }
  const isKept = setting instanceof DeferredText && setting.source !== undefined;
  const deferred = isKept ? setting : variable('', (typeof setting === 'string' && variableIn(setting)) || otherwise);
  const written = deferred.source as string;
  const source = isPassword || /@|password=/i.test(written) ? withoutDefaults(written) : written;
  field.noteVariables(source);
  return policyText(source);
}
