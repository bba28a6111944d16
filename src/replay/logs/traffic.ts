import type { Readable } from 'node:stream';
import { Census } from './census.js';
import type { Run, Spool } from './merge.js';
import { Parsers } from './parsers.js';
import type { ParsedPiece, Wanted } from './piece-parser.js';
import { readPieces } from './pieces.js';
import { Scratch } from './scratch.js';

export interface Log {
  readonly name: string;
  /** Called when its turn comes, so that one is open at a time. */
  open(): Readable;
}

export interface ReadOptions {
  readonly wanted: Wanted;
  /** Hears of each piece of a log that has been read. */
  readonly onBytes: (count: number) => void;
  /** How much text is parsed and sorted at once. Default 2 MiB. */
  readonly pieceBytes?: number;
  /** How much of the sorted requests stays off the disk. Default 4 MiB. */
  readonly memoryBytes?: number;
}

interface LogRead {
  readonly name: string;
  lines: number;
  /** The time of its first request. */
  from: number;
  /** Each has a run for each shard. */
  readonly pieces: (readonly Run[])[];
}

/** The requests of some logs. */
export interface Traffic {
  readonly census: Census;
  readonly spool: Spool;
  close(): void;
}

/** Reads every log once. The order of the logs, and of their lines, does not count. */
export async function readTraffic(logs: readonly Log[], options: ReadOptions): Promise<Traffic> {
  const { wanted, onBytes, pieceBytes = 2 ** 21, memoryBytes = 2 ** 22 } = options;
  const census = new Census(wanted.headerNames);
  const scratch = new Scratch(memoryBytes);
  const parsers = new Parsers(wanted);
  const files: LogRead[] = [];
  const underWay: { readonly file: LogRead; readonly result: Promise<ParsedPiece> }[] = [];

  async function collect(leave: number): Promise<void> {
    for (const { file, result } of underWay.splice(0, underWay.length - leave)) {
      const piece = await result;
      census.absorb(piece.census, file.name, file.lines);
      file.lines += piece.census.lines;
      file.from = Math.min(file.from, piece.census.from);
      file.pieces.push(piece.runs.map((run) => ({ ...run, blocks: run.blocks.map((block) => scratch.keep(block)) })));
    }
  }

  try {
    // By name, so that files that start in the same moment take the same turns however they were given.
    for (const log of logs.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
      const file = { name: log.name, lines: 0, from: Number.MAX_VALUE, pieces: [] };
      files.push(file);
      for await (const piece of piecesOf(log, pieceBytes, onBytes)) {
        underWay.push({ file, result: parsers.parse(piece) });
        await collect(parsers.capacity);
      }
    }
    await collect(0);
  } catch (error) {
    scratch.close();
    throw error;
  } finally {
    parsers.close();
  }
  // Of requests with the same time, those of the file that starts first come first.
  const pieces = files.sort((a, b) => a.from - b.from).flatMap((file) => file.pieces);
  const shards = Array.from({ length: wanted.sharding.count }, (_, shard) =>
    pieces.map((runs) => runs[shard] as Run).filter(({ count }) => count > 0),
  );
  return { census, spool: { scratch: scratch.access, shards }, close: () => scratch.close() };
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
