import { invalid, OptionError } from '../../base/errors.js';
import { checkFields, readChoice } from '../../base/options.js';
import {
  checkTlsOption,
  readServerOptions,
  SERVER_FIELDS,
  type ServerOptions,
  type ServerSettings,
} from '../outage/settings.js';
import type { RedisClient } from './clients.js';
import { readRedisUrl } from './url.js';

/** The options of `tls.connect`, such as `ca`, `cert`, `key` and `servername`. */
export type TlsOptions = import('node:tls').ConnectionOptions;

interface RedisConnectionOptions {
  /** The TLS options, or `true` for TLS with the defaults. */
  tls?: TlsOptions | true;
  /** These replace the credentials in the URL. With `sentinels`, they are the master's. */
  username?: string;
  password?: string;
}

export type RedisTarget =
  | (RedisConnectionOptions & {
      /** `redis://user:password@host:6379/0`, or `rediss://` for TLS. */
      url: string;
    })
  | (RedisConnectionOptions & {
      /** URLs of some of a Cluster's nodes. */
      cluster: readonly string[];
    })
  | (RedisConnectionOptions & {
      /** URLs of the Sentinels, with their own credentials if they have any. */
      sentinels: readonly string[];
      /** The name under which they watch the master. */
      master: string;
    })
  | {
      /** Your own ioredis or iovalkey, or connected node-redis 5+, client. `close()` leaves it open. */
      client: RedisClient;
    };

export type RedisStoreOptions = RedisTarget &
  ServerOptions & {
    /** `exact` decides in Redis. `lease` decides here, from allowance charged in advance. Default `exact`. */
    mode?: 'exact' | 'lease';
    /** The prefix of every key. Instances with the same prefix count as one fleet. Default `headgate`. */
    prefix?: string;
  };

export interface RedisSettings extends ServerSettings {
  readonly lease: boolean;
  readonly prefix: string;
}

const TARGETS = ['url', 'cluster', 'sentinels', 'client'];
const CONNECTION_FIELDS = ['tls', 'username', 'password'];
const FIELDS = [...TARGETS, ...CONNECTION_FIELDS, ...SERVER_FIELDS, 'master', 'mode', 'prefix'];

/** Validates all of the options, and returns those that are not about the connection. */
export function readRedisOptions(options: RedisStoreOptions): RedisSettings {
  checkFields('redisStore()', options, FIELDS);
  const given: Record<string, unknown> = { ...options };
  const targets = TARGETS.filter((field) => given[field] !== undefined);
  if (targets.length !== 1)
    throw new OptionError(
      `A Redis store needs one of ${TARGETS.join(', ')}, and has ${targets.join(' and ') || 'none'}`,
    );
  if (given.url !== undefined) readRedisUrl('url', given.url);
  for (const field of ['cluster', 'sentinels'].filter((name) => given[name] !== undefined)) {
    const urls = given[field];
    if (!Array.isArray(urls) || urls.length === 0)
      throw new OptionError(`${field} is not a list of URLs: give at least one`);
    for (const [index, url] of urls.entries()) readRedisUrl(`${field}[${index}]`, url);
  }
  if (given.sentinels === undefined ? given.master !== undefined : typeof given.master !== 'string') {
    throw invalid('master', given.master, 'give sentinels together with the name under which they watch the master');
  }
  const misplaced =
    given.client === undefined ? undefined : CONNECTION_FIELDS.find((field) => given[field] !== undefined);
  if (misplaced !== undefined) throw new OptionError(`${misplaced} has no effect on your own client: set it there`);
  checkTlsOption(given.tls);

  const { mode = 'exact', prefix = 'headgate' } = options;
  if (typeof prefix !== 'string' || !/^[^{}]+$/.test(prefix))
    throw invalid('prefix', prefix, 'use text with no braces');
  return {
    lease: readChoice('mode', mode, ['exact', 'lease']) === 'lease',
    prefix,
    ...readServerOptions(options, { timeout: 250, connectTimeout: 2000 }),
  };
}
