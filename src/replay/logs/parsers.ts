import { on } from 'node:events';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { type ParsedPiece, pieceParser, type Wanted } from './piece-parser.js';

/** With more, reading the file is the slower part. */
const MAX_THREADS = 4;
/** A thread takes as long to start as this much takes to parse. */
const BYTES_WORTH_THREADS = 2 ** 21;
/** A piece's entries die together, and room for all of them spares the collector from copying any. */
const YOUNG_GENERATION_MB = 96;

interface Thread {
  readonly worker: Worker;
  readonly answers: AsyncIterator<ParsedPiece[]>;
}

/** Parses pieces of logs: here while they are few, and then on a thread for each core. */
export class Parsers {
  private readonly wanted: Wanted;
  private readonly parseHere: (piece: Uint8Array) => ParsedPiece;
  private threads: readonly Thread[] | undefined = undefined;
  private bytes = 0;
  private turn = 0;

  constructor(wanted: Wanted) {
    this.wanted = wanted;
    this.parseHere = pieceParser(wanted);
  }

  /** How many pieces must be under way for no thread to stand idle. */
  get capacity(): number {
    return 2 * (this.threads?.length ?? 0);
  }

  /** It takes the piece's memory away. */
  parse(piece: Uint8Array): Promise<ParsedPiece> {
    this.bytes += piece.length;
    if (this.bytes < BYTES_WORTH_THREADS) return Promise.resolve(this.parseHere(piece));
    this.threads ??= Array.from({ length: Math.min(MAX_THREADS, availableParallelism()) }, () => this.start());
    const { worker, answers } = this.threads[this.turn++ % this.threads.length] as Thread;
    worker.postMessage(piece, [piece.buffer as ArrayBuffer]);
    const result = answers.next().then(({ value }) => value[0]);
    // A failure is reported when its piece's turn comes.
    result.catch(() => {});
    return result;
  }

  close(): void {
    for (const { worker } of this.threads ?? []) void worker.terminate();
  }

  private start(): Thread {
    const worker = new Worker(new URL('./parser-thread.js', import.meta.url), {
      workerData: this.wanted,
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
    });
    return { worker, answers: on(worker, 'message') };
  }
}
