import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import pg from 'pg';
import { OptionError, toError } from '../../base/errors.js';
import { ChannelBoundClient } from './channel-binding.js';
import type { PostgresConnectionOptions, PostgresPool } from './options.js';
import { type PostgresAddress, readPostgresUrl } from './url.js';

/** How long `close` waits for a server that does not answer. */
const CLOSE_WAIT_MS = 200;

/** Lends the store one connection at a time. */
export interface Connector {
  connect(): Promise<pg.PoolClient>;
  /** Is called after a failure, so that the next connection goes to the next server. */
  moveOn(): void;
  close(): Promise<void>;
}

export function borrowPool(given: PostgresPool): Connector {
  const pool = given as pg.Pool;
  // A pool with no listener ends the process when the server closes an idle connection, which the store leaves in it.
  if (!pool.listeners('error').includes(ignore)) pool.on('error', ignore);
  return { connect: () => pool.connect(), moveOn: ignore, close: async () => {} };
}

/** Opens a pool of one connection for each server in the URL, and for each way in which `sslmode` may reach it. */
export function openPools(
  address: PostgresAddress,
  options: Omit<PostgresConnectionOptions, 'url'>,
  connectTimeout: number,
  overrides: pg.PoolConfig = {},
): Connector {
  const ways = tlsWays(address, options.tls);
  const servers = address.servers.map(({ host, port }) =>
    (host?.startsWith('/') ? [false] : ways).map((ssl) =>
      new pg.Pool({
        host,
        port,
        ssl: ssl && { host, ...(ssl as ConnectionOptions) },
        database: address.database,
        user: options.username ?? address.username,
        password: options.password ?? address.password,
        options: address.options,
        application_name: address.applicationName ?? 'headgate',
        enableChannelBinding: address.channelBinding !== 'disable',
        ...(address.channelBinding === 'require' && { Client: ChannelBoundClient }),
        ...(address.directTls && ssl && { sslnegotiation: 'direct' }),
        connectionTimeoutMillis: connectTimeout,
        keepAlive: true,
        max: 1,
        idleTimeoutMillis: 0,
        allowExitOnIdle: true,
        ...overrides,
      }).on('error', ignore),
    ),
  );
  return {
    async connect() {
      const pools = servers[0] as pg.Pool[];
      const [first, second] = pools as [pg.Pool, pg.Pool?];
      try {
        return await first.connect();
      } catch (error) {
        // The server has no TLS, or its pg_hba.conf refuses this way of connecting.
        const lacksTls = /does not support SSL/.test(toError(error).message);
        if (second === undefined || !(lacksTls || (error as pg.DatabaseError).code === '28000')) throw error;
        const client = await second.connect();
        if (pools[0] === first) pools.reverse();
        return client;
      }
    },
    moveOn: () => void servers.push(servers.shift() as pg.Pool[]),
    close: () =>
      new Promise((resolve) => {
        const timer = setTimeout(resolve, CLOSE_WAIT_MS);
        void Promise.allSettled(servers.flat().map((pool) => pool.end())).then(() => resolve(clearTimeout(timer)));
      }),
  };
}

/** Returns the TLS settings to try in turn, as libpq reads `sslmode`. `false` stands for no TLS. */
function tlsWays(address: PostgresAddress, tls: PostgresConnectionOptions['tls']): (ConnectionOptions | false)[] {
  const { files, keyPassword } = address;
  const mode =
    tls !== undefined || files.ca === 'system'
      ? 'verify-full'
      : (address.sslMode ??
        readPostgresUrl('PGSSLMODE', `postgres://?sslmode=${process.env.PGSSLMODE ?? ''}`).sslMode ??
        'prefer');
  if (mode === 'disable') return [false];
  const ca = files.ca === 'system' ? undefined : readPem('sslrootcert', files.ca);
  const settings: ConnectionOptions = {
    ca,
    cert: readPem('sslcert', files.cert),
    key: readPem('sslkey', files.key),
    passphrase: keyPassword,
    rejectUnauthorized: mode.startsWith('verify') || ca !== undefined,
    // Anyone can get a certificate from a public authority, so there the name must match too.
    ...(mode !== 'verify-full' && ca !== undefined && { checkServerIdentity: () => undefined }),
    ...(tls === true ? {} : tls),
  };
  if (mode === 'allow') return [false, settings];
  return mode === 'prefer' ? [settings, false] : [settings];
}

function readPem(parameter: string, path: string | undefined): Buffer | undefined {
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (error) {
    throw new OptionError(`The ${parameter} in url cannot be read: ${toError(error).message}`);
  }
}

export function ignore(): void {}
