import { OptionError } from '../base/errors.js';
import {
  type Complain,
  choice,
  crossChecked,
  discreetFix,
  duration,
  flag,
  mapping,
  oneOrMany,
  readBy,
  secret,
  text,
  wholeNumber,
} from '../rules/schema/fields.js';
import { type Infer, type Schema, union } from '../rules/schema/schema.js';
import { type GossipStoreOptions, readGossipOptions } from '../stores/gossip/options.js';
import { type PostgresStoreOptions, readPostgresOptions } from '../stores/postgres/options.js';
import { isPostgresUrl, readPostgresUrl } from '../stores/postgres/url.js';
import { type RedisStoreOptions, readRedisOptions } from '../stores/redis/options.js';
import { readRedisUrl } from '../stores/redis/url.js';
import type { NamedFiles } from './named-files.js';

const pem = secret.optional().describe("PEM text, or a file's path from the policy's folder.");
const redisUrl = readBy(secret, readRedisUrl);

const fields = {
  maxKeys: wholeNumber(1).optional().describe('The most keys per limit. Default 1,000,000; with gossip, 100,000.'),
  instances: wholeNumber(1)
    .optional()
    .describe('How many instances share each limit: always, or with a server in an outage.'),

  url: readBy(secret, readUrl)
    .optional()
    .describe('Redis or Valkey as redis:// or rediss://, or PostgreSQL as postgres://.'),
  cluster: oneOrMany(redisUrl).optional().describe("URLs of some of a Redis Cluster's nodes."),
  sentinels: oneOrMany(redisUrl).optional().describe('URLs of the Sentinels.'),
  master: text.optional().describe('The name under which the Sentinels watch the master.'),
  username: secret.optional(),
  password: secret.optional(),
  tls: union([
    mapping({ ca: pem, cert: pem, key: pem, servername: text.optional() }, discreetFix),
    flag.transform((on) => on || undefined),
  ]).optional(),
  mode: choice(['exact', 'lease'])
    .optional()
    .describe('Decide in Redis (default), or here from allowance charged in advance.'),
  prefix: text.optional().describe("Starts every Redis key, or the name of PostgreSQL's table. Default headgate."),
  schema: text.optional().describe("The schema of PostgreSQL's table."),
  timeout: duration.optional().describe('The deadline of a call. Default 250ms for Redis, and 1s for PostgreSQL.'),
  connectTimeout: duration
    .optional()
    .describe('The deadline until the server has first answered. Default 2s for Redis, and 5s for PostgreSQL.'),

  peers: oneOrMany(text, 0).optional().describe('For gossip: HOST:PORT of each peer, or a DNS name for all.'),
  listen: text.optional().describe('For gossip: HOST:PORT for UDP.'),
  secret: secret.optional().describe('For gossip: the same on every peer, of at least 16 characters.'),
  interval: duration.optional().describe('For gossip: how often counts are sent. Default 100ms.'),
};

const SERVER = ['url', 'username', 'password', 'tls', 'prefix', 'timeout', 'connectTimeout', 'instances'];
const KINDS = {
  gossip: ['peers', 'listen', 'secret', 'interval', 'maxKeys'],
  Redis: [...SERVER, 'cluster', 'sentinels', 'master', 'mode'],
  PostgreSQL: [...SERVER, 'schema'],
  embedded: ['maxKeys', 'instances'],
};

const options = crossChecked(mapping(fields, discreetFix), checkOptions);
const shorthand = readBy(
  secret,
  (field, value) => /^memory$/i.test(value) || readUrl(field, value.includes(':') ? value : 'unknown://'),
);

export const store: Schema<StoreConfig> = union([
  options,
  shorthand.transform((value) => (value.includes(':') ? { url: value } : {})),
]);

export type StoreConfig = Infer<typeof options>;

/** A store's kind follows from its URL, or else from the first field that the memory store lacks. */
export function kindOf(config: { url?: unknown } = {}): keyof typeof KINDS {
  if (isPostgresUrl(config.url)) return 'PostgreSQL';
  const telling = Object.keys(config).find((field) => !KINDS.embedded.includes(field) && field in fields);
  if (telling === undefined) return 'embedded';
  return KINDS.gossip.includes(telling) ? 'gossip' : 'Redis';
}

/** Returns whether the store is on a server, which each process reaches by itself and which can be unreachable. */
export function isOnServer(config: StoreConfig | undefined): boolean {
  return ['Redis', 'PostgreSQL'].includes(kindOf(config));
}

function readUrl(field: string, url: string): unknown {
  if (isPostgresUrl(url)) return readPostgresUrl(field, url);
  if (/^(?!redis|valkey|unix)[\w+:]+:\/\//i.test(url.trim())) {
    throw new OptionError(
      `${field} is not a Redis URL or a PostgreSQL URL: start it with redis://, rediss:// or postgres://`,
    );
  }
  return readRedisUrl(field, url);
}

function checkOptions(config: Record<string, unknown>, complain: Complain): void {
  const kind = kindOf(config);
  const own = Object.fromEntries(Object.entries(config).filter(([field]) => KINDS[kind].includes(field)));
  for (const field of Object.keys(config).filter((name) => name in fields && !(name in own))) {
    complain([field], new OptionError(` is not for a ${kind} store: remove it`));
  }
  try {
    if (kind === 'Redis') readRedisOptions(own as unknown as RedisStoreOptions);
    if (kind === 'PostgreSQL') readPostgresOptions(own as unknown as PostgresStoreOptions);
    if (kind === 'gossip') readGossipOptions(own as unknown as GossipStoreOptions);
  } catch (error) {
    if (!(error instanceof OptionError)) throw error;
    // The stores' messages start with the field.
    const [named = '', field = '', index] = /^(\w+)(?:\[(\d+)\])?/.exec(error.message) ?? [];
    if (field in fields)
      complain(index ? [field, Number(index)] : [field], new OptionError(error.message.slice(named.length)));
    else complain([], new OptionError(`: ${error.message}`));
  }
}

/** Puts each file that `tls` names in the place of its path. */
export async function readStoreFiles(config: StoreConfig | undefined, files: NamedFiles): Promise<void> {
  const tls = typeof config?.tls === 'object' ? config.tls : {};
  for (const field of ['ca', 'cert', 'key'] as const) {
    if (tls[field] !== undefined) tls[field] = await files.readPem(`store.tls.${field}`, tls[field]);
  }
}
