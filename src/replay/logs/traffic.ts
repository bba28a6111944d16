import type { Readable } from 'node:stream';
import { Census } from './census.js';
import type { Entry } from './entry.js';
import { Parsers } from './parsers.js';
import type { ParsedPiece, Wanted } from './piece-parser.js';
import { readPieces } from './pieces.js';
import { Sorter } from './sorter.js';

export interface Log {
  readonly name: string;
  /** Called when its turn comes, so that one is open at a time. */
  open(): Readable;
}

export interface ReadOptions {
  readonly wanted: Wanted;
  /** Hears of each piece of a log that has been read. */
  readonly onBytes: (count: number) => void;
  /** How much text is parsed and sorted at once. Default 4 MiB. */
  readonly pieceBytes?: number;
  /** How much of the sorted requests stays off the disk. Default 16 MiB. */
  readonly memoryBytes?: number;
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
  const { wanted, onBytes, pieceBytes = 2 ** 22, memoryBytes = 2 ** 24 } = options;
  const census = new Census(wanted.headerNames);
  const sorter = new Sorter(memoryBytes);
  const parsers = new Parsers(wanted);
  const underWay: { readonly log: Log; readonly result: Promise<ParsedPiece> }[] = [];
  let file: { log: Log; lines: number } | undefined;

  async function collect(leave: number): Promise<void> {
    for (const { log, result } of underWay.splice(0, underWay.length - leave)) {
      const piece = await result;
      if (file?.log !== log) {
        sorter.startFile();
        file = { log, lines: 0 };
      }
      census.absorb(piece.census, log.name, file.lines);
      sorter.add(piece.blocks, piece.census.from);
      file.lines += piece.census.lines;
    }
  }

  try {
    // By name, so that files that start in the same moment take the same turns however they were given.
    for (const log of logs.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
      for await (const piece of piecesOf(log, pieceBytes, onBytes)) {
        underWay.push({ log, result: parsers.parse(piece) });
        await collect(parsers.capacity);
      }
    }
    await collect(0);
  } catch (error) {
    sorter.close();
    throw error;
  } finally {
    parsers.close();
  }
  return { census, sorted: () => sorter.sorted(), close: () => sorter.close() };
}

async function* piecesOf(log: Log, size: number, onBytes: (count: number) => void): AsyncGenerator<Buffer> {
  const input = log.open();
  try {
    yield* readPieces(input, size, onBytes);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const why = code?.startsWith('Z_') ? `its gzip data is damaged (${message}): pipe in what zcat can save` : message;
    throw new Error(`Cannot read ${log.name}: ${why}`);
  } finally {
    input.destroy();
  }
}
