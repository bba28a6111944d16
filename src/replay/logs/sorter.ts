import { Heap, type HeapItem } from '../../base/heap.js';
import { packBlock, unpackBlock } from './block.js';
import type { Entry } from './entry.js';
import { type Kept, Scratch } from './scratch.js';

export interface SorterSizes {
  /** How much of the logs' text is sorted at once, in characters. Entries keep the text that they were cut from alive. */
  readonly run: number;
  /** How many entries are stored, and read back, together. */
  readonly block: number;
  /** How many bytes of blocks stay in memory. */
  readonly memory: number;
}

const SIZES: SorterSizes = { run: 2 ** 22, block: 256, memory: 2 ** 24 };

/** Entries of one file, in order. */
interface Run {
  readonly first: number;
  readonly blocks: readonly Kept[];
}

/** A place in a run. Its `priority` is the next entry's time. */
interface Cursor extends HeapItem {
  readonly run: Run;
  /** Of two entries with one time, that of the lower rank comes first. */
  readonly rank: number;
  nextBlock: number;
  entries: readonly Entry[];
  next: number;
}

/**
 * Puts any number of entries in order of time, by an external merge sort. Entries with the same time stay in their
 * file's order, and those of the file that starts first come first.
 */
export class Sorter {
  private readonly sizes: SorterSizes;
  private readonly scratch: Scratch;
  private readonly files: Run[][] = [];
  private runs: Run[] = [];
  private pending: Entry[] = [];
  private pendingText = 0;

  constructor(sizes: SorterSizes = SIZES) {
    this.sizes = sizes;
    this.scratch = new Scratch(sizes.memory);
  }

  add(entry: Entry): void {
    this.pending.push(entry);
  }

  /** To be told of every line, whether or not it gave an entry. */
  noteText(length: number): void {
    this.pendingText += length;
    if (this.pendingText >= this.sizes.run) this.endRun();
  }

  endFile(): void {
    this.endRun();
    if (this.runs.length > 0) this.files.push(this.runs);
    this.runs = [];
  }

  /** Every entry of the files that have ended, some at a time. It can be asked for again. */
  *sorted(): Generator<Entry[]> {
    const cursors = new Heap<Cursor>();
    const firstOf = (runs: readonly Run[]): number =>
      runs.reduce((least, { first }) => Math.min(least, first), Infinity);
    const runs = this.files.toSorted((a, b) => firstOf(a) - firstOf(b)).flat();
    runs.forEach((run, rank) => {
      cursors.push({ priority: run.first, position: -1, sequence: 0, run, rank, nextBlock: 0, entries: [], next: 0 });
    });
    let batch: Entry[] = [];
    while (cursors.first !== undefined) {
      const due = takeDue(cursors);
      const until = due.length > 1 ? (due[0] as Cursor).priority + 1 : (cursors.first?.priority ?? Infinity);
      for (const cursor of due) {
        for (let entry = peek(cursor); entry !== undefined; entry = peek(cursor)) {
          if (entry.time >= until) {
            cursor.priority = entry.time;
            cursors.push(cursor);
            break;
          }
          cursor.next++;
          if (batch.push(entry) < this.sizes.block) continue;
          yield batch;
          batch = [];
        }
      }
    }
    yield batch;
  }

  close(): void {
    this.scratch.close();
  }

  private endRun(): void {
    const entries = this.pending.sort((a, b) => a.time - b.time);
    const blocks: Kept[] = [];
    for (let start = 0; start < entries.length; start += this.sizes.block) {
      blocks.push(this.scratch.keep(packBlock(entries.slice(start, start + this.sizes.block))));
    }
    if (entries[0] !== undefined) this.runs.push({ first: entries[0].time, blocks });
    this.pending = [];
    this.pendingText = 0;
  }
}

/** Takes out the cursors that are at the earliest time, which is a whole millisecond. */
function takeDue(cursors: Heap<Cursor>): Cursor[] {
  const due: Cursor[] = [];
  const time = cursors.first?.priority;
  for (let cursor = cursors.first; cursor !== undefined && cursor.priority === time; cursor = cursors.first) {
    cursors.remove(cursor);
    due.push(cursor);
  }
  return due.length > 1 ? due.sort((a, b) => a.rank - b.rank) : due;
}

/** A run's blocks are read only once their turn has come, so that runs that do not overlap cost no memory. */
function peek(cursor: Cursor): Entry | undefined {
  if (cursor.next === cursor.entries.length) {
    const block = cursor.run.blocks[cursor.nextBlock++];
    cursor.entries = block === undefined ? [] : unpackBlock(block());
    cursor.next = 0;
  }
  return cursor.entries[cursor.next];
}
