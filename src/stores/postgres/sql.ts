import { sha256 } from '#crypto';
import type { RecordChange } from '../records/backend.js';
import type { TableName } from './options.js';

/** The database's time in milliseconds. Unlike `now()`, it is read after any wait for a lock. */
const NOW = "(date_part('epoch', clock_timestamp()) * 1000)";
/** A server may print a `float8` with too few digits, so the time travels as whole microseconds. */
const NOW_MICROS = `(${NOW} * 1000)::bigint::text`;

const BEGIN = 'BEGIN ISOLATION LEVEL READ COMMITTED';

/** A statement with parameters. Its name follows from its text, so two statements of one name are the same. */
export interface Statement {
  readonly name: string;
  readonly text: string;
}

/** The SQL for one table. A script is several statements that go in one round trip, and so can have no parameters. */
export class Sql {
  readonly table: string;
  /** Takes the keys, and returns one row: the time, and a line for each key with its value, which may be empty. */
  readonly read: Statement;
  /**
   * These take the key, value and expiry of the checkpoint and then of the record, the deadline, and the old values. They
   * return the time if they have written both, and no row if they have written neither.
   */
  readonly insertPair: Statement;
  readonly updatePair: Statement;
  readonly list: Statement;
  private readonly schema: string | undefined;
  private readonly name: string;

  constructor({ schema, name }: TableName) {
    const table = [schema, name].flatMap((part) => (part === undefined ? [] : identifier(part))).join('.');
    this.table = table;
    this.schema = schema;
    this.name = name;
    this.read = statement(this.select('$1::text[]'));
    const pair = (write: string): Statement =>
      statement(`WITH checkpoint AS (SELECT FROM ${table} WHERE key = $1 AND value = $8 AND ${NOW} <= $7 FOR UPDATE),
        written AS (${write} RETURNING 1)
        UPDATE ${table} SET value = $2, expires_at = $3 FROM written WHERE key = $1 RETURNING ${NOW_MICROS} AS now`);
    this.insertPair = pair(`INSERT INTO ${table} AS record SELECT $4::text, $5::text, $6::bigint FROM checkpoint
      ON CONFLICT (key) DO UPDATE SET value = $5, expires_at = $6 WHERE record.value = '' OR record.expires_at <= ${NOW}`);
    this.updatePair = pair(
      `UPDATE ${table} SET value = $5, expires_at = $6 FROM checkpoint WHERE key = $4 AND value = $9`,
    );
    this.list = statement(`SELECT key, value FROM ${table} WHERE key > $1 AND key < $2 ORDER BY key LIMIT $3`);
  }

  /** Free space in each page lets most updates skip the indexes, and autovacuum comes early to a table that churns. */
  createTable(): string {
    return `CREATE TABLE IF NOT EXISTS ${this.table} (
  key text COLLATE "C" PRIMARY KEY,
  value text NOT NULL,
  expires_at bigint NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 1);
CREATE INDEX IF NOT EXISTS ${identifier(`${this.name}_expiry`)} ON ${this.table} (expires_at);`;
  }

  /** An administrator runs this for `role`, which is quoted. It names the schema, since search paths differ by role. */
  setUpScript(role: string, defaultSchema = 'public'): string {
    const schema = this.schema ?? defaultSchema;
    const qualified = new Sql({ schema, name: this.name });
    return `CREATE SCHEMA IF NOT EXISTS ${identifier(schema)};
${qualified.createTable()}
GRANT USAGE ON SCHEMA ${identifier(schema)} TO ${role};
GRANT SELECT, INSERT, UPDATE, DELETE ON ${qualified.table} TO ${role};`;
  }

  /** `IF NOT EXISTS` alone fails when two instances run it at once. The script is one implicit transaction. */
  createTableScript(): string {
    return this.advisoryLock('!table') + this.createTable();
  }

  /**
   * Starts a transaction and locks the keys, in their order. A key that has no row gets an empty one. If this process
   * then stalls, the server ends the transaction in time for other instances to meet their deadlines.
   *
   * Waiters for a busy row race each time that it changes, so some wait far longer than others. So the transaction first
   * takes an advisory lock on `busiest`, which is granted in order of arrival.
   */
  lockScript(keys: readonly string[], timeout: number, busiest: string | undefined): string {
    return `${BEGIN};
      SET LOCAL lock_timeout = ${Math.ceil(2 * timeout)};
      SET LOCAL idle_in_transaction_session_timeout = ${Math.ceil(timeout / 2)};
      ${busiest === undefined ? '' : this.advisoryLock(busiest)}
      INSERT INTO ${this.table} SELECT key, '', 0 FROM unnest(${textArray(keys)}) AS key
        ON CONFLICT (key) DO UPDATE SET value = '' WHERE false;`;
  }

  readScript(keys: readonly string[]): string {
    return this.select(textArray(keys));
  }

  /** Writes the changes unless the deadline has passed, and commits. */
  writeScript(changes: readonly RecordChange[], deadline: number): string {
    const keys = textArray(changes.map(({ key }) => key));
    const values = textArray(changes.map(({ value }) => value));
    const expiries = `'{${changes.map(({ expiresAt }) => expiresAt).join()}}'::bigint[]`;
    return `INSERT INTO ${this.table} SELECT * FROM unnest(${keys}, ${values}, ${expiries})
        WHERE (SELECT ${NOW}) <= ${Math.floor(deadline)}
        ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at;
      COMMIT`;
  }

  /** It skips the rows that are in use, so it never waits and cannot deadlock. */
  deleteScript(now: number, limit: number): string {
    return `${BEGIN};
      DELETE FROM ${this.table} WHERE key = ANY (ARRAY(
        SELECT key FROM ${this.table} WHERE expires_at <= ${now} ORDER BY expires_at LIMIT ${limit} FOR UPDATE SKIP LOCKED));
      COMMIT`;
  }

  private advisoryLock(key: string): string {
    return `SELECT pg_advisory_xact_lock(hashtextextended(${literal(`${this.name} ${key}`)}, 0));`;
  }

  /**
   * The subquery looks each key up, where a join might scan a table of many thousand rows. One row of lines costs both
   * ends less than a row for each key. A value that has been damaged is kept to its own line.
   */
  private select(keys: string): string {
    return `SELECT ${NOW_MICROS} AS now, array_to_string(ARRAY(
      SELECT (SELECT replace(value, chr(10), ' ') FROM ${this.table} WHERE key = wanted AND expires_at > (SELECT ${NOW}))
      FROM unnest(${keys}) WITH ORDINALITY AS list (wanted, place) ORDER BY place), chr(10), '') AS lines`;
  }
}

function statement(text: string): Statement {
  return { name: `headgate_${sha256(text, 'hex').slice(0, 16)}`, text };
}

function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** The `E` form reads the same whatever `standard_conforming_strings` is set to. */
function literal(text: string): string {
  return `E'${text.replace(/['\\]/g, '$&$&')}'`;
}

/** Keys and values are single lines, so a list of them needs no quoting of its own. */
function textArray(texts: readonly string[]): string {
  return `string_to_array(${literal(texts.join('\n'))}, chr(10))`;
}
