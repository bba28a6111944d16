import type { ConnectionOptions } from 'node:tls';
import { invalid, OptionError } from '../../base/errors.js';
import { checkFields, isRecord } from '../../base/options.js';
import {
  checkTlsOption,
  readServerOptions,
  SERVER_FIELDS,
  type ServerOptions,
  type ServerSettings,
} from '../outage/settings.js';
import { readTableName } from '../records/table-name.js';
import { type PostgresAddress, readPostgresUrl } from './url.js';

/** The part of a `pg.Pool` that the store uses. */
export interface PostgresPool {
  readonly totalCount: number;
  connect(): Promise<unknown>;
}

export interface PostgresConnectionOptions {
  /** `postgres://user:password@host:5432/database`, with `sslmode` and libpq's other parameters. */
  url: string;
  /** Requires TLS with a verified certificate. It is `true`, or options of `tls.connect` such as `{ ca }`. */
  tls?: ConnectionOptions | true;
  /** These replace the credentials in the URL. A function is called for each connection, as a short-lived token needs. */
  username?: string;
  password?: string | (() => string | Promise<string>);
}

export interface TableOptions {
  /** The table is named `PREFIX_state_v1`. Instances with the same table count as one fleet. Default `headgate`. */
  prefix?: string;
  /** The table's schema. Default: the role's `search_path` decides. */
  schema?: string;
}

export type PostgresStoreOptions = ServerOptions &
  TableOptions &
  (
    | PostgresConnectionOptions
    | {
        /** Your own `pg.Pool`. The store borrows one connection at a time, and `close()` leaves the pool open. */
        pool: PostgresPool;
      }
  );

export interface PostgresSettings extends ServerSettings {
  readonly table: TableName;
  /** It is `undefined` for the user's own pool. */
  readonly address: PostgresAddress | undefined;
}

export interface TableName {
  readonly schema: string | undefined;
  readonly name: string;
}

const CONNECTION_FIELDS = ['tls', 'username', 'password'];

export function readPostgresOptions(options: PostgresStoreOptions): PostgresSettings {
  checkFields('postgresStore()', options, ['url', 'pool', 'prefix', 'schema', ...CONNECTION_FIELDS, ...SERVER_FIELDS]);
  const given: Record<string, unknown> = { ...options };
  if (given.pool !== undefined) {
    const { pool } = given;
    const misplaced = ['url', ...CONNECTION_FIELDS].find((field) => given[field] !== undefined);
    if (misplaced !== undefined) throw new OptionError(`${misplaced} has no effect on your own pool: set it there`);
    if (!isRecord(pool) || typeof pool.connect !== 'function' || !('totalCount' in pool)) {
      throw invalid('pool', pool, 'use a Pool of the package pg, not a Client; or give url');
    }
  } else if (given.url === undefined) {
    throw invalid('url', undefined, 'give a PostgreSQL URL, or your own pool');
  }
  checkTlsOption(given.tls);
  const address = given.url === undefined ? undefined : readPostgresUrl('url', given.url);
  const table = readTable({ prefix: options.prefix, schema: options.schema ?? address?.schema });
  return { ...readServerOptions(options), table, address };
}

export function readTable({ prefix, schema }: { prefix?: unknown; schema?: unknown }): TableName {
  if (schema !== undefined && (typeof schema !== 'string' || !/^[^\0]{1,63}$/.test(schema))) {
    throw invalid('schema', schema, "use a schema's name, of up to 63 characters");
  }
  return { schema, name: readTableName(prefix) };
}
