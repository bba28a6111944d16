import { toError } from '../../base/errors.js';
import type { Eventually } from '../../base/eventually.js';
import type { RecordAccess, StoredRecord, TransactionalBackend } from '../records/backend.js';
import { SqliteTable, type SqlRunner } from './table.js';

/** The part of a `node:sqlite`, `bun:sqlite` or better-sqlite3 database that the store uses. */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  prepare(sql: string): { all(...values: never[]): unknown[]; run(...values: never[]): unknown };
}

/** SQLite blocks the event loop while it waits for another process's lock, so it may wait only this long at a time. */
const BUSY_TIMEOUT_MS = 5;
/** The second error means that the application has a transaction open on the same handle, which it may roll back. */
const MUST_WAIT = /database (table )?is locked|within a transaction/;

/** Each transaction is synchronous, so the application's own statements on the handle never fall inside one. */
export class SqliteBackend implements TransactionalBackend {
  readonly name = 'SQLite';
  private readonly database: SqliteDatabase;
  private readonly sql: SqlRunner;
  private readonly table: SqliteTable;
  private hasTable = false;

  constructor(database: SqliteDatabase, tableName: string) {
    const statements = new Map<string, ReturnType<SqliteDatabase['prepare']>>();
    const prepared = (text: string): ReturnType<SqliteDatabase['prepare']> => {
      if (!statements.has(text)) statements.set(text, database.prepare(text));
      return statements.get(text) as ReturnType<SqliteDatabase['prepare']>;
    };
    this.database = database;
    this.sql = {
      all: (text, ...values) => prepared(text).all(...(values as never[])),
      run: (text, ...values) => void prepared(text).run(...(values as never[])),
    };
    this.table = new SqliteTable(this.sql, tableName);
  }

  transaction(
    _keys: unknown,
    work: (records: RecordAccess) => Eventually<void>,
    signal: AbortSignal,
  ): Promise<unknown> {
    return this.whenFree(() => work(this.table), signal);
  }

  deleteExpired(now: number, limit: number, signal: AbortSignal): Promise<number> {
    return this.whenFree(() => this.table.deleteExpired(now, limit), signal);
  }

  list(after: string, before: string, limit: number, signal: AbortSignal): Promise<StoredRecord[]> {
    return this.whenFree(() => this.table.list(after, before, limit), signal);
  }

  /** Runs `work` in a transaction, as soon as no other is open. */
  private async whenFree<Result>(work: () => Result, signal: AbortSignal): Promise<Result> {
    for (;;) {
      signal.throwIfAborted();
      try {
        return this.withShortBusyTimeout(() => this.inTransaction(work));
      } catch (error) {
        if (!MUST_WAIT.test(toError(error).message)) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, 1));
    }
  }

  private withShortBusyTimeout<Result>(work: () => Result): Result {
    const [{ timeout }] = this.sql.all('PRAGMA busy_timeout') as [{ timeout: number | bigint }];
    this.database.exec(`PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}`);
    try {
      return work();
    } finally {
      this.database.exec(`PRAGMA busy_timeout = ${timeout}`);
    }
  }

  private inTransaction<Result>(work: () => Result): Result {
    this.sql.run('BEGIN IMMEDIATE');
    try {
      if (!this.hasTable) this.table.create();
      const result = work();
      this.sql.run('COMMIT');
      this.hasTable = true;
      return result;
    } catch (error) {
      this.hasTable = false;
      this.rollBack();
      throw error;
    }
  }

  private rollBack(): void {
    try {
      this.sql.run('ROLLBACK');
    } catch {
      // After some errors, such as a full disk, SQLite has rolled back already.
    }
  }
}
