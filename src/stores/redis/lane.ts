import type { StoreAnswer } from '../store.js';
import { Batch, type Call } from './batch.js';
import type { Courier } from './courier.js';
import { decode } from './decode.js';
import type { KeySpace } from './keys.js';

/** Keeps a script call to a fraction of a millisecond, and lets Redis work on one batch while we build the next. */
const MAX_ITEMS = 128;
/** A run's calls are counted in a byte. */
const MAX_CALLS = 128;
/** A deadline starts when a batch is sent, so a burst waits here rather than in Redis's buffer. */
const MAX_IN_FLIGHT = 8;
const MAX_QUEUED = 8192;

export interface LaneOwner {
  answer(call: Call, answers: StoreAnswer[]): void;
  /** Redis is in trouble. */
  failed(error: Error): void;
  /** The call will get no answer from Redis in time. `sent` says whether it may run there all the same. */
  orphaned(call: Call, sent: boolean): void;
  /** What became of an orphan that was sent: its answers, or `undefined` if it did not run. */
  late(call: Call, answers: StoreAnswer[] | undefined): void;
}

/** Gathers the calls of one turn of the event loop into batches, and sends them in order. */
export class Lane {
  private readonly space: KeySpace;
  private readonly courier: Courier;
  private readonly owner: LaneOwner;
  private filling: Batch | undefined = undefined;
  private queue: Batch[] = [];
  private scheduled = false;
  private readonly deliver: LaneOwner['answer'];

  constructor(space: KeySpace, courier: Courier, owner: LaneOwner) {
    this.space = space;
    this.courier = courier;
    this.owner = owner;
    this.deliver = (call, answers) => owner.answer(call, answers);
  }

  submit(call: Call): void {
    this.filling ??= new Batch(this.space);
    this.filling.add(call);
    if (this.filling.items >= MAX_ITEMS || this.filling.calls >= MAX_CALLS) {
      this.flush();
    } else if (!this.scheduled) {
      this.scheduled = true;
      // Immediates run once all ready sockets have been read, so their requests share a batch at no added wait.
      setImmediate(() => {
        this.scheduled = false;
        this.flush();
      });
    }
  }

  flush(): void {
    if (this.filling !== undefined) this.queue.push(this.filling);
    this.filling = undefined;
    if (this.queue.length > MAX_QUEUED) this.owner.failed(new Error('Redis cannot keep up with the calls'));
    this.pump();
  }

  /** Gives up on all that has not been sent. */
  abandon(): void {
    const batches = this.filling === undefined ? this.queue : [...this.queue, this.filling];
    this.queue = [];
    this.filling = undefined;
    for (const call of batches.flatMap(callsOf)) this.owner.orphaned(call, false);
  }

  pump(): void {
    while (this.queue.length > 0 && this.courier.pending < MAX_IN_FLIGHT) this.send(this.queue.shift() as Batch);
  }

  private send(batch: Batch): void {
    const { owner } = this;
    this.courier.send({
      batch,
      answered: (reply) => {
        this.pump();
        decode(batch, reply, this.deliver);
      },
      failed: (error) => {
        for (const call of callsOf(batch)) owner.orphaned(call, true);
        owner.failed(error);
      },
      late: (reply) => {
        if (reply === undefined) for (const call of callsOf(batch)) owner.late(call, undefined);
        else decode(batch, reply, (call, answers) => owner.late(call, answers));
      },
    });
  }
}

function callsOf({ steps }: Batch): Call[] {
  return steps.flatMap(({ calls }) => calls);
}
