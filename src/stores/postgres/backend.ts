import type pg from 'pg';
import type { Eventually } from '../../base/eventually.js';
import type {
  ReadResult,
  RecordAccess,
  RecordChange,
  Shortcuts,
  StoredRecord,
  TransactionalBackend,
} from '../records/backend.js';
import { isInternal } from '../records/keys.js';
import type { Connector } from './connect.js';
import type { PostgresSettings } from './options.js';
import { Sessions } from './sessions.js';
import { Sql } from './sql.js';

interface ReadRow {
  readonly now: string;
  readonly lines: string;
}

/** Keeps records in one table. A transaction takes two round trips, and keeps no state in the session. */
export class PostgresBackend implements TransactionalBackend, Shortcuts {
  readonly name = 'PostgreSQL';
  private readonly sql: Sql;
  private readonly sessions: Sessions;
  private readonly timeout: number;
  /** The keys that have been in every recent transaction, as a limit on all traffic is. */
  private steadyKeys: readonly string[] = [];

  constructor(connector: Connector, { table, timeout }: PostgresSettings) {
    this.sql = new Sql(table);
    this.sessions = new Sessions(connector, this.sql);
    this.timeout = timeout;
  }

  transaction(
    keys: readonly string[],
    work: (records: RecordAccess) => Eventually<void>,
    signal: AbortSignal,
  ): Promise<void> {
    return this.sessions.use(signal, async (session) => {
      // The locking goes out with the first read, and the commit with the write.
      let lock = this.sql.lockScript(keys, this.timeout, this.findBusiest(keys));
      let hasCommitted = false;
      await work({
        read: async (some) => {
          const results = await session.script(lock + this.sql.readScript(some));
          lock = '';
          return toReadResult(some, results.at(-1) as pg.QueryResult);
        },
        write: async (changes, deadline) => {
          const [result] = await session.script(this.sql.writeScript(changes, deadline));
          hasCommitted = true;
          return result?.rowCount === changes.length;
        },
      });
      if (!hasCommitted) await session.script('ROLLBACK');
    });
  }

  async read(keys: readonly string[], signal: AbortSignal): Promise<ReadResult> {
    return toReadResult(keys, await this.sessions.query(signal, this.sql.read, [keys]));
  }

  writePair(
    [checkpoint, change]: readonly [RecordChange, RecordChange],
    deadline: number,
    signal: AbortSignal,
  ): Promise<number | undefined> {
    const values = [checkpoint, change].flatMap(({ key, value, expiresAt }) => [key, value, expiresAt]);
    values.push(deadline, (checkpoint.previous as StoredRecord).value);
    if (change.previous !== undefined) values.push(change.previous.value);
    const statement = change.previous === undefined ? this.sql.insertPair : this.sql.updatePair;
    return this.sessions.use(signal, async (session) => {
      const [row] = session.isReadCommitted ? (await session.query(statement, values)).rows : [];
      return row && Number(row.now) / 1000;
    });
  }

  async deleteExpired(now: number, limit: number, signal: AbortSignal): Promise<number> {
    const [, result] = await this.sessions.use(
      signal,
      (session) => session.script(this.sql.deleteScript(now, limit)),
      true,
    );
    return result?.rowCount ?? 0;
  }

  async list(after: string, before: string, limit: number, signal: AbortSignal): Promise<StoredRecord[]> {
    return (await this.sessions.query(signal, this.sql.list, [after, before, limit])).rows;
  }

  async readUnsafeSettings(signal: AbortSignal): Promise<string[]> {
    const script = "SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'";
    const [result] = await this.sessions.use(signal, (session) => session.script(script));
    return (result as pg.QueryResult).rows.map(({ name }) => `${name} is off (set it to on)`);
  }

  close(): Promise<void> {
    return this.sessions.close();
  }

  private findBusiest(keys: readonly string[]): string | undefined {
    const candidates = keys.filter((key) => !isInternal(key));
    if (candidates.length === 0) return undefined;
    const current = new Set(candidates);
    const steady = this.steadyKeys.filter((key) => current.has(key));
    this.steadyKeys = steady.length > 0 ? steady : candidates;
    return this.steadyKeys[0];
  }
}

function toReadResult(keys: readonly string[], { rows }: pg.QueryResult<ReadRow>): ReadResult {
  const { now, lines } = rows[0] as ReadRow;
  const records = lines.split('\n').map((value, index) => ({ key: keys[index] as string, value }));
  return { now: Number(now) / 1000, records: records.filter(({ value }) => value !== '') };
}
