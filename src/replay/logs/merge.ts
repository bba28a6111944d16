import { Heap, type HeapItem } from '../../base/heap.js';
import { unpackBlock } from './block.js';
import type { Entry } from './entry.js';
import { type Kept, readBack, type ScratchAccess } from './scratch.js';

/** Entries in order of time. */
export interface Run<Block = Kept> {
  /** The time of the first. */
  readonly from: number;
  readonly count: number;
  readonly blocks: readonly Block[];
}

/** The first half of an external merge sort, done: for each shard, its runs. It is plain data, for any thread. */
export interface Spool {
  readonly scratch: ScratchAccess;
  readonly shards: readonly (readonly Run[])[];
}

/** A place in a run. Its `priority` is the next entry's time. */
interface Cursor extends HeapItem {
  readonly run: Run;
  readonly rank: number;
  nextBlock: number;
  entries: readonly Entry[];
  next: number;
}

const BATCH = 256;

/** Every entry in order of time, some at a time. Of entries with the same time, those of an earlier run come first. */
export function* merge(runs: readonly Run[], scratch: ScratchAccess): Generator<Entry[]> {
  const cursors = new Heap<Cursor>();
  runs.forEach((run, rank) => {
    cursors.push({ priority: run.from, position: -1, sequence: 0, run, rank, nextBlock: 0, entries: [], next: 0 });
  });
  let batch: Entry[] = [];
  while (cursors.first !== undefined) {
    const due = takeDue(cursors);
    const until = due.length > 1 ? (due[0] as Cursor).priority + 1 : (cursors.first?.priority ?? Infinity);
    for (const cursor of due) {
      for (let entry = peek(cursor, scratch); entry !== undefined; entry = peek(cursor, scratch)) {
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
function peek(cursor: Cursor, scratch: ScratchAccess): Entry | undefined {
  if (cursor.next === cursor.entries.length) {
    const block = cursor.run.blocks[cursor.nextBlock++];
    cursor.entries = block === undefined ? [] : unpackBlock(readBack(block, scratch));
    cursor.next = 0;
  }
  return cursor.entries[cursor.next];
}
