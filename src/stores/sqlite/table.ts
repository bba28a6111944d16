import type { ReadResult, RecordAccess, RecordChange, StoredRecord } from '../records/backend.js';

/** Runs one statement synchronously. Only `all` returns rows. */
export interface SqlRunner {
  all(statement: string, ...values: (string | number)[]): unknown[];
  run(statement: string, ...values: (string | number)[]): void;
}

interface SqliteRecord extends StoredRecord {
  readonly expiresAt: number;
}

/** The records in one SQLite table. The caller provides the transaction. */
export class SqliteTable implements RecordAccess {
  private readonly sql: SqlRunner;
  private readonly name: string;
  private readonly select: string;
  private readonly update: string;
  private readonly upsert: string;

  /** `name` must need no escaping. */
  constructor(sql: SqlRunner, name: string) {
    this.sql = sql;
    this.name = name;
    this.select = `SELECT value, expires_at FROM "${name}" WHERE key = ?`;
    this.update = `UPDATE "${name}" SET value = ? WHERE key = ?`;
    this.upsert = `INSERT INTO "${name}" VALUES (?, ?, ?)
      ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at`;
  }

  create(): void {
    const { sql, name } = this;
    sql.run(`CREATE TABLE IF NOT EXISTS "${name}"
      (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires_at INTEGER NOT NULL) WITHOUT ROWID`);
    sql.run(`CREATE INDEX IF NOT EXISTS "${name}_expiry" ON "${name}" (expires_at)`);
  }

  read(keys: readonly string[]): ReadResult {
    const records: SqliteRecord[] = [];
    for (const key of keys) {
      const row = this.sql.all(this.select, key)[0] as { value: string; expires_at: number | bigint } | undefined;
      if (row !== undefined) records.push({ key, value: row.value, expiresAt: Number(row.expires_at) });
    }
    return { records };
  }

  write(changes: readonly RecordChange[]): boolean {
    for (const { key, value, expiresAt, previous } of changes) {
      // SQLite rewrites the index entry of a column that is set, even to the same value.
      if ((previous as SqliteRecord | undefined)?.expiresAt === expiresAt) this.sql.run(this.update, value, key);
      else this.sql.run(this.upsert, key, value, expiresAt);
    }
    return true;
  }

  deleteExpired(now: number, limit: number): number {
    const expired = `SELECT key FROM "${this.name}" WHERE expires_at <= ? LIMIT ?`;
    return this.sql.all(`DELETE FROM "${this.name}" WHERE key IN (${expired}) RETURNING 1`, now, limit).length;
  }

  list(after: string, before: string, limit: number): StoredRecord[] {
    const statement = `SELECT key, value FROM "${this.name}" WHERE key > ? AND key < ? ORDER BY key LIMIT ?`;
    return this.sql.all(statement, after, before, limit) as StoredRecord[];
  }

  /** Returns `undefined` if the table is empty. */
  earliestExpiry(): number | undefined {
    const [row] = this.sql.all(`SELECT min(expires_at) AS time FROM "${this.name}"`) as [{ time: number | null }];
    return row.time ?? undefined;
  }
}
