import type { StoreCall } from '../outage/link.js';
import { Batch } from './batch.js';
import type { KeySpace } from './keys.js';

/** This keeps a script call to about a millisecond. */
const MAX_ITEMS = 256;
/** Redis works on one batch while the next is built. A run's calls are counted in a byte, so this must fit in one. */
const MAX_CALLS = 128;
/** While Redis has nothing to do, a smaller batch is sent, so that it works during the rest of the turn. */
const MAX_ITEMS_IF_IDLE = 32;
/** A deadline starts when a batch is sent, so a burst waits here rather than in Redis's buffer. */
const MAX_IN_FLIGHT = 8;
const MAX_QUEUED = 8192;
const RESOLVED = Promise.resolve();

export interface BatchSender {
  /** How many batches have been sent and not answered yet. */
  readonly pending: number;
  send(batch: Batch): void;
  overflowed(): void;
}

/** Gathers the calls of one turn of the event loop into batches, and sends them in order. */
export class Batcher {
  private readonly space: KeySpace;
  private readonly sender: BatchSender;
  private filling: Batch | undefined = undefined;
  private queue: Batch[] = [];
  private scheduled = false;
  /** Whether the last batch had one call, and no other was in flight. */
  private lastWasAlone = false;
  private readonly flushWhenDue = (): void => {
    this.scheduled = false;
    this.flush();
  };

  constructor(space: KeySpace, sender: BatchSender) {
    this.space = space;
    this.sender = sender;
  }

  submit(call: StoreCall): void {
    this.filling ??= new Batch(this.space);
    this.filling.add(call);
    const { items, calls } = this.filling;
    const isIdle = this.sender.pending === 0;
    if (items >= (isIdle ? MAX_ITEMS_IF_IDLE : MAX_ITEMS) || calls >= MAX_CALLS) {
      this.flush();
    } else if (!this.scheduled) {
      this.scheduled = true;
      // Immediates run after all ready sockets have been read, so those sockets' requests share a batch. While calls
      // come one at a time, there is nothing to wait for.
      if (isIdle && this.lastWasAlone) void RESOLVED.then(this.flushWhenDue);
      else setImmediate(this.flushWhenDue);
    }
  }

  flush(): void {
    if (this.filling !== undefined) {
      this.lastWasAlone = this.filling.calls === 1 && this.sender.pending === 0;
      this.queue.push(this.filling);
    }
    this.filling = undefined;
    if (this.queue.length > MAX_QUEUED) this.sender.overflowed();
    this.sendQueued();
  }

  /** Removes and returns the calls that have not been sent. */
  takeUnsent(): StoreCall[] {
    const batches = this.filling === undefined ? this.queue : [...this.queue, this.filling];
    this.queue = [];
    this.filling = undefined;
    return batches.flatMap(callsOf);
  }

  /** Sends as many batches as there is room for. */
  sendQueued(): void {
    while (this.queue.length > 0 && this.sender.pending < MAX_IN_FLIGHT) this.sender.send(this.queue.shift() as Batch);
  }
}

export function callsOf({ steps }: Batch): StoreCall[] {
  return steps.flatMap(({ calls }) => calls);
}
