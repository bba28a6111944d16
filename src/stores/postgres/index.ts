import { checkFields } from '../../base/options.js';
import { RecordStore } from '../records/record-store.js';
import type { SharedStore } from '../store.js';
import { PostgresBackend } from './backend.js';
import { borrowPool, openPools } from './connect.js';
import {
  type PostgresConnectionOptions,
  type PostgresPool,
  type PostgresStoreOptions,
  readPostgresOptions,
  readTable,
  type TableOptions,
} from './options.js';
import { Sql } from './sql.js';

export type { SharedStore, StoreEvents, StoreWarning, UnpaidUsage } from '../store.js';
export type { PostgresStoreOptions } from './options.js';

/**
 * Keeps usage in PostgreSQL, for any number of instances. It connects at once, creates its table if that is missing,
 * and never fails for an outage.
 *
 * @example
 * const store = postgresStore({ url: 'postgres://app:secret@127.0.0.1:5432/app' });
 * const limiter = createLimiter({ namespace: 'api', limit: 100, per: '1m', store });
 */
export function postgresStore(options: PostgresStoreOptions): SharedStore {
  const settings = readPostgresOptions(options);
  const connector =
    settings.address === undefined
      ? borrowPool((options as { pool: PostgresPool }).pool)
      : openPools(settings.address, options as PostgresConnectionOptions, settings.connectTimeout);
  const backend = new PostgresBackend(connector, settings);
  return new RecordStore(backend, settings, backend);
}

/** Returns the SQL that creates the store's table, for a migration. */
export function createTableSql(options: TableOptions = {}): string {
  checkFields('createTableSql()', options, ['prefix', 'schema']);
  return new Sql(readTable(options)).createTable();
}
