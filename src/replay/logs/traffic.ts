import type { Readable } from 'node:stream';
import { Census } from './census.js';
import type { Fields } from './dialects.js';
import type { Entry } from './entry.js';
import { LineParser } from './line-parser.js';
import { readLines } from './lines.js';
import { Sorter } from './sorter.js';

export interface Log {
  readonly name: string;
  /** Called when its turn comes, so that one is open at a time. */
  open(): Readable;
}

export interface ReadOptions {
  /** The headers to keep, in lower case. */
  readonly headerNames: readonly string[];
  readonly fields: Fields;
  /** Hears of each piece of a log that has been read. */
  readonly onBytes: (count: number) => void;
}

/** The requests of some logs. */
export interface Traffic {
  readonly census: Census;
  /** In order of arrival, some at a time. It can be asked for again. */
  sorted(): Iterable<readonly Entry[]>;
  close(): void;
}

/** Reads every log once. The order of the logs, and of their lines, does not count. */
export async function readTraffic(logs: readonly Log[], options: ReadOptions): Promise<Traffic> {
  const parser = new LineParser(options.headerNames, options.fields);
  const census = new Census(options.headerNames);
  const sorter = new Sorter();

  function take(lines: readonly string[], file: string, firstNumber: number): void {
    for (let index = 0; index < lines.length; index++) {
      // This drops a byte-order mark too, at the start of a file or of each of several that were joined.
      const line = (lines[index] as string).trim();
      if (line === '') continue;
      const entry = parser.parse(line);
      if (typeof entry === 'string') {
        census.skip(file, firstNumber + index, entry, line);
      } else {
        census.count(entry);
        sorter.add(entry);
      }
      sorter.noteText(line.length);
    }
  }

  try {
    // By name, so that files that start in the same moment take the same turns however they were given.
    for (const log of logs.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
      let number = 1;
      for await (const lines of linesOf(log, options.onBytes)) {
        take(lines, log.name, number);
        number += lines.length;
      }
      sorter.endFile();
    }
  } catch (error) {
    sorter.close();
    throw error;
  }
  return { census, sorted: () => sorter.sorted(), close: () => sorter.close() };
}

async function* linesOf(log: Log, onBytes: (count: number) => void): AsyncGenerator<string[]> {
  const input = log.open();
  try {
    yield* readLines(input, onBytes);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const why = code?.startsWith('Z_') ? `its gzip data is damaged (${message}): pipe in what zcat can save` : message;
    throw new Error(`Cannot read ${log.name}: ${why}`);
  } finally {
    input.destroy();
  }
}
