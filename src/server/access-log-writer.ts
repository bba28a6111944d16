import { appendFile, fstatSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { OptionError } from '../base/errors.js';
import type { Log } from './log.js';

/** This many bytes may wait for a slow disk or reader, which is about 200,000 requests. */
const MAX_WAITING = 2 ** 26;
const CLOSE_MS = 3000;
const STDOUT = 1;
const TOO_SLOW = 'the log is written too slowly';

const append = promisify(appendFile);

export interface AccessLogBatch {
  /** This is a file's absolute path, or `stdout`. */
  readonly destination: string;
  /** These are whole lines. */
  readonly bytes: Uint8Array;
  readonly lineCount: number;
}

/**
 * Writes the access log in the primary process, so that workers' lines never mix. It opens the file for each batch, so
 * the file can be rotated at any time with no signal.
 */
export class AccessLogWriter {
  private readonly log: Log;
  private readonly waiting: AccessLogBatch[] = [];
  private waitingLength = 0;
  private droppedLines = 0;
  private writing: Promise<void> | undefined = undefined;

  constructor(log: Log) {
    this.log = log;
  }

  /** Rejects if the file cannot be written. */
  async check(destination: string | undefined): Promise<void> {
    if (destination === undefined) return;
    await writeTo(destination, new Uint8Array()).catch(({ code }: NodeJS.ErrnoException) => {
      throw new OptionError(`gateway.accessLog cannot be written (${code}): check the folder of ${destination}`);
    });
  }

  write(batch: AccessLogBatch): void {
    if (this.waitingLength > MAX_WAITING) {
      this.drop([batch], TOO_SLOW);
      return;
    }
    this.waitingLength += batch.bytes.length;
    this.waiting.push(batch);
    this.writing ??= this.writeWaiting();
  }

  async close(): Promise<void> {
    await Promise.race([this.writing, sleep(CLOSE_MS, undefined, { ref: false })]);
    if (this.waitingLength > 0) this.drop(this.waiting.splice(0), TOO_SLOW);
  }

  private async writeWaiting(): Promise<void> {
    while (this.waiting[0] !== undefined) {
      const { destination } = this.waiting[0];
      const moved = this.waiting.findIndex((batch) => batch.destination !== destination);
      const batches = this.waiting.splice(0, moved < 0 ? Infinity : moved);
      const parts = batches.map((batch) => batch.bytes);
      const bytes = parts.length === 1 ? (parts[0] as Uint8Array) : Buffer.concat(parts);
      await writeTo(destination, bytes).catch((error: Error) => this.drop(batches, error.message));
      this.waitingLength -= bytes.length;
    }
    this.writing = undefined;
  }

  private drop(batches: readonly AccessLogBatch[], cause: string): void {
    for (const { lineCount } of batches) this.droppedLines += lineCount;
    this.log.warn('access log', 'Lines of the access log were dropped', { cause, totalDropped: this.droppedLines });
  }
}

function writeTo(destination: string, bytes: Uint8Array): Promise<void> {
  if (destination !== 'stdout') return append(destination, bytes, { mode: 0o640 });
  // `process.stdout` would block if it were a file.
  if (fstatSync(STDOUT).isFile()) return append(STDOUT, bytes);
  return new Promise((resolve, reject) => process.stdout.write(bytes, (error) => (error ? reject(error) : resolve())));
}
