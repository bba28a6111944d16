import { combine } from './combine.js';
import type { Spool } from './logs/merge.js';
import { createBoard, type Pass, type PassResult, playShards } from './pass.js';
import { CORES, Thread } from './thread.js';

/** A thread takes as long to load the rules as this many requests take to play. */
const REQUESTS_WORTH_THREADS = 150_000;

/** Plays passes here and, where the requests are many and lie in shards, on the other cores too. */
export class Players {
  private readonly spool: Spool;
  private readonly helpers: readonly Thread<[Pass, Int32Array], PassResult[]>[];

  constructor(spool: Spool, requests: number) {
    const length = spool.shards.length > 1 && requests >= REQUESTS_WORTH_THREADS ? CORES - 1 : 0;
    const script = new URL('./player-thread.js', import.meta.url);
    this.spool = spool;
    this.helpers = Array.from({ length }, () => new Thread(script, { workerData: spool }));
  }

  async play(pass: Pass, onProgress: (part: number) => void): Promise<PassResult> {
    const board = createBoard();
    const helping = this.helpers.map((helper) => helper.ask([pass, board]));
    const results = await Promise.all([...helping, playShards(this.spool, pass, board, onProgress)]);
    return results.flat().reduce((a, b) => combine(a, b, pass.top));
  }

  async close(): Promise<void> {
    await Promise.all(this.helpers.map((helper) => helper.close()));
  }
}
