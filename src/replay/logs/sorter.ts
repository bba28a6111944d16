import { Heap, type HeapItem } from '../../base/heap.js';
import { unpackBlock } from './block.js';
import type { Entry } from './entry.js';
import { type Kept, Scratch } from './scratch.js';

const BATCH = 256;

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
 * The second half of an external merge sort: it keeps sorted runs, and merges them. Entries with the same time stay in their
 * file's order, and those of the file that starts first come first.
 */
export class Sorter {
  private readonly scratch: Scratch;
  private readonly files: Run[][] = [];

  /** Past `memoryBytes`, runs are kept on disk. */
  constructor(memoryBytes: number) {
    this.scratch = new Scratch(memoryBytes);
  }

  startFile(): void {
    this.files.push([]);
  }

  /** The next run of the file in hand, as blocks, with the time of its first entry. */
  add(blocks: readonly Uint8Array[], first: number): void {
    if (blocks.length > 0) this.files.at(-1)?.push({ first, blocks: blocks.map((block) => this.scratch.keep(block)) });
  }

  /** Every entry, some at a time. It can be asked for again. */
  *sorted(): Generator<Entry[]> {
    const cursors = new Heap<Cursor>();
    const firstOf = (runs: readonly Run[]): number =>
      runs.reduce((least, { first }) => Math.min(least, first), Infinity);
    const runs = this.files
      .filter((file) => file.length > 0)
      .sort((a, b) => firstOf(a) - firstOf(b))
      .flat();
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
          if (batch.push(entry) < BATCH) continue;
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
