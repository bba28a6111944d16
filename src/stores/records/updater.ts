import { andThen, type Eventually } from '../../base/eventually.js';
import type { Backend, ReadResult, RecordAccess, RecordChange, Shortcuts, TransactionalBackend } from './backend.js';
import { checkpointKey } from './keys.js';
import { RecentRecords } from './recent-records.js';
import { type Calculated, loadAndCalculate, type RecordView } from './view.js';

/** A connection may have been closed while it was idle, or a transaction ended while this process was stalled. */
const MAX_FAILURES = 3;
const MAX_CONFLICTS = 500;
/** An instance that is cut off for longer than this week assumes that the store has lost everything. */
const CHECKPOINT_LIFE_MS = 604_800_000;

/** An atomic change to some records. */
export interface Update<Result> {
  readonly keys: readonly string[];
  /** It may run several times, and its last result counts. */
  calculate(view: RecordView): Result;
  /**
   * - `write` is expected to change something, and `read` is not.
   * - `probe` locks its keys, and writes even if it changes nothing.
   * - `inquiry` is a probe that writes only if its result is false.
   */
  readonly kind: 'read' | 'write' | 'probe' | 'inquiry';
  /** Receives the outcome of an update that failed while it `isInDoubt`: its result if it ran, or else `undefined`. */
  late?(result: Result | undefined): void;
}

export interface Deadline {
  /** It aborts when the deadline has passed. */
  readonly signal: AbortSignal;
  timeLeft(): number;
  restart(): void;
}

/** A write that has been sent and not confirmed. */
interface Doubt {
  readonly serial: number;
  readonly update: Update<unknown>;
  readonly result: unknown;
}

/**
 * Applies one instance's updates to a backend, one at a time, each exactly once. Every write also advances the
 * instance's checkpoint record. After a failure, the checkpoint shows whether the last write was committed, and
 * advancing it once more stops that write from being committed later.
 */
export class Updater {
  /** The store's time at the last read. */
  now = 0;
  private readonly backend: Backend;
  private readonly shortcuts: Shortcuts | undefined;
  private readonly checkpointKey: string;
  private readonly onDataLost: (time: number) => void;
  private readonly recent = new RecentRecords();
  private lastSerial = 0;
  private confirmedSerial = 0;
  private doubt: Doubt | undefined = undefined;
  private lastBatchWrote = true;

  /** `onDataLost` hears that the store no longer has what this instance wrote after `time`. */
  constructor(
    backend: Backend,
    shortcuts: Shortcuts | undefined,
    instance: string,
    onDataLost: (time: number) => void,
  ) {
    this.backend = backend;
    this.shortcuts = shortcuts;
    this.checkpointKey = checkpointKey(instance);
    this.onDataLost = onDataLost;
  }

  isInDoubt(update: Update<unknown>): boolean {
    return this.doubt?.update === update;
  }

  /** The number of the write that is in doubt. */
  get serialInDoubt(): number | undefined {
    return this.doubt?.serial;
  }

  /** Once the deadline's signal has aborted, this changes nothing more, and the next update may start. */
  async apply<Result>(update: Update<Result>, deadline: Deadline): Promise<Result> {
    for (let failures = 0, conflicts = 0; conflicts < MAX_CONFLICTS; ) {
      try {
        const { doubt } = this;
        const done = await this.attempt(doubt === undefined ? update : this.inquiryInto(doubt), deadline);
        if (done === undefined) {
          // The store has answered, so losing a race to another instance does not count towards an outage.
          deadline.restart();
          if (++conflicts > 3) await new Promise((resolve) => setTimeout(resolve, Math.random() * 3));
        } else if (doubt === undefined) {
          return done.result as Result;
        } else {
          this.doubt = undefined;
          if (doubt.update !== update) doubt.update.late?.(done.result ? doubt.result : undefined);
          else if (done.result) return doubt.result as Result;
        }
      } catch (error) {
        if (deadline.signal.aborted || update.kind === 'probe' || ++failures === MAX_FAILURES) throw error;
      }
    }
    throw new Error(`The backend refused ${MAX_CONFLICTS} writes in a row`);
  }

  /** Returns the update that finds out whether a write was committed. */
  private inquiryInto({ serial }: Doubt): Update<unknown> {
    return { keys: [], kind: 'inquiry', calculate: (view) => this.checkpointIn(view)[0] === serial };
  }

  /** Resolves to `undefined` if the backend refused the write. */
  private async attempt(update: Update<unknown>, deadline: Deadline): Promise<Calculated<unknown> | undefined> {
    const { backend, shortcuts } = this;
    const keys = [this.checkpointKey, ...update.keys].sort();
    const mayDoWithoutLocks = update.kind === 'read' || update.kind === 'write';
    let done = shortcuts && mayDoWithoutLocks ? await this.tryShortcuts(shortcuts, update, keys, deadline) : undefined;
    const work = (records: RecordAccess): Eventually<void> =>
      andThen(this.read(records, update, keys, deadline), (calculated) => {
        const write = (changes: RecordChange[], until: number) => native(records.write(changes, until));
        return andThen(this.write(write, update, calculated, deadline), (written) => {
          done = written ? calculated : undefined;
        });
      });
    if (done === undefined && isTransactional(backend)) await backend.transaction(keys, work, deadline.signal);
    else if (done === undefined) await work(backend as RecordAccess);
    deadline.signal.throwIfAborted();
    if (done === undefined) return undefined;

    const { view } = done;
    if (this.isInDoubt(update)) this.doubt = undefined;
    if (view.changes.size > 0) this.confirmedSerial = this.checkpointIn(view)[0];
    if (shortcuts !== undefined) this.recent.noteWritten(view);
    if (update.kind === 'write' && update.keys.length > 1) this.lastBatchWrote = view.changes.size > 0;
    return done;
  }

  /** Tries to do without a transaction. Resolves to `undefined` if the update needs one. */
  private async tryShortcuts(
    shortcuts: Shortcuts,
    update: Update<unknown>,
    keys: readonly string[],
    deadline: Deadline,
  ): Promise<Calculated<unknown> | undefined> {
    const writePair = (calculated: Calculated<unknown>): Eventually<boolean> => {
      const { changes, loaded, missing } = calculated.view;
      if (changes.size !== 2 || missing.size > 0 || loaded.get(this.checkpointKey) === undefined) return false;
      const send = async ([change, checkpoint]: RecordChange[], until: number): Promise<boolean> => {
        const sentAt = performance.now();
        const pair = [checkpoint, change] as [RecordChange, RecordChange];
        const now = await shortcuts.writePair(pair, until, deadline.signal);
        if (now !== undefined) this.recent.noteTime(now, sentAt);
        return now !== undefined;
      };
      return this.write(send, update, calculated, deadline);
    };

    const isSingle = update.keys.length === 1;
    const view = isSingle && update.kind === 'write' ? this.recent.guess(keys) : undefined;
    const guessed = view && { view, result: view.attempt(() => this.calculate(update, view)) };
    if (guessed !== undefined && (await writePair(guessed))) return guessed;
    // A flood of denials changes nothing, and needs no locks.
    if (!isSingle && update.kind === 'write' && this.lastBatchWrote) return undefined;
    const read = await this.read({ read: (some) => shortcuts.read(some, deadline.signal) }, update, keys, deadline);
    return read.view.changes.size === 0 || (await writePair(read)) ? read : undefined;
  }

  private read(
    records: Pick<RecordAccess, 'read'>,
    update: Update<unknown>,
    keys: readonly string[],
    { signal }: Deadline,
  ): Eventually<Calculated<unknown>> {
    const sentAt = performance.now();
    let isFirst = true;
    const read = (some: readonly string[]): Eventually<ReadResult> => native(records.read(some));
    return loadAndCalculate(read, keys, (view) => {
      signal.throwIfAborted();
      if (isFirst) this.noteRead(update, view, sentAt);
      isFirst = false;
      return this.calculate(update, view);
    });
  }

  private noteRead({ keys }: Update<unknown>, view: RecordView, sentAt: number): void {
    const [serial, time] = this.checkpointIn(view);
    if (serial < this.confirmedSerial) this.onDataLost(time);
    this.confirmedSerial = serial;
    this.now = view.now;
    if (this.shortcuts === undefined) return;
    this.recent.noteTime(view.now, sentAt);
    if (keys.length === 1) this.recent.noteRead(keys[0] as string, view);
  }

  /** Runs the update's calculation, and adds the checkpoint as the last of any changes. */
  private calculate(update: Update<unknown>, view: RecordView): unknown {
    const result = update.calculate(view);
    if (view.changes.size > 0 || update.kind === 'probe' || (update.kind === 'inquiry' && !result)) {
      view.set(this.checkpointKey, `[${++this.lastSerial},${view.now}]`, CHECKPOINT_LIFE_MS, 86_400_000);
    }
    return result;
  }

  private write(
    send: (changes: RecordChange[], deadline: number) => Eventually<boolean>,
    update: Update<unknown>,
    { view, result }: Calculated<unknown>,
    deadline: Deadline,
  ): Eventually<boolean> {
    if (view.changes.size === 0) return true;
    deadline.signal.throwIfAborted();
    // An inquiry leaves the doubt that it is about in place.
    if (this.doubt === undefined || this.isInDoubt(update)) this.doubt = { serial: this.lastSerial, update, result };
    return andThen(send([...view.changes.values()], view.now + deadline.timeLeft()), (written) => {
      deadline.signal.throwIfAborted();
      if (typeof written !== 'boolean') throw new TypeError("A backend's write must return true or false");
      if (!written && this.isInDoubt(update)) this.doubt = undefined;
      return written;
    });
  }

  /** Returns the number of this instance's last write, and its time. */
  private checkpointIn(view: RecordView): [serial: number, time: number] {
    return view.getJson(this.checkpointKey) ?? [0, 0];
  }
}

function isTransactional(backend: Backend): backend is TransactionalBackend {
  return (backend as Partial<TransactionalBackend>).transaction !== undefined;
}

/** A database driver may return a promise of its own kind. */
function native<Value>(value: Eventually<Value>): Eventually<Value> {
  return typeof (value as Partial<PromiseLike<Value>> | undefined)?.then === 'function'
    ? Promise.resolve(value)
    : value;
}
