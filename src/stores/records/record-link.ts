import { toError } from '../../base/errors.js';
import { nextTask } from '../../base/next-task.js';
import type { Debt, Repayment } from '../outage/backlog.js';
import { Deadlines } from '../outage/deadlines.js';
import type { KnownUsage } from '../outage/known-usage.js';
import type { Link, LinkListener, StoreCall } from '../outage/link.js';
import type { ServerSettings } from '../outage/settings.js';
import { createOperation } from '../store.js';
import { markAlive } from './instances.js';
import { checkpointKey, INSTANCES_KEY } from './keys.js';
import { type CallResult, keysOf, noteStates, type RecordCall, runBatch, toRecordCall } from './operations.js';
import type { Deadline, Update, Updater } from './updater.js';

/** A batch of this size holds its locks for a few milliseconds. */
const MAX_ITEMS = 512;
const MAX_QUEUED_JOBS = 2048;

/** The store that a link belongs to. */
export interface RecordLinkHost {
  readonly serverName: string;
  readonly settings: ServerSettings;
  readonly instance: string;
  readonly isCounted: boolean;
  readonly known: KnownUsage;
  readonly updater: Updater;
  countInstances(link: RecordLink, instances: number): void;
}

/** One piece of work on the backend. Exactly one of `done` and `failed` is called. */
interface BackendJob<Result = unknown> {
  run(deadline: Deadline): Promise<Result>;
  done(result: Result): void;
  failed(error: Error): void;
  /** Whether an error from the backend is an outage. A missed deadline always is. */
  readonly isEssential: boolean;
}

interface GatheredCalls {
  readonly calls: StoreCall[];
  readonly recordCalls: RecordCall[];
  items: number;
}

/**
 * Carries calls to a backend, one job at a time, so that an instance needs a single connection. The calls that arise
 * while a job is running form the next batch.
 */
export class RecordLink implements Link {
  readonly isUsed = true;
  private readonly host: RecordLinkHost;
  private readonly listener: LinkListener;
  private readonly deadlines: Deadlines<BackendJob>;
  /** Until the backend has first answered, no deadline is earlier than this. The first job sets it. */
  private firstDeadline: number | undefined = undefined;
  private aborter = new AbortController();
  private queue: BackendJob[] = [];
  private running: BackendJob | undefined = undefined;
  private isScheduled = false;
  private filling: GatheredCalls | undefined = undefined;
  private pendingHeartbeat: Promise<boolean> | undefined = undefined;
  /** The keys of the batch that failed first, until a probe of them has succeeded. */
  private failedKeys: readonly string[] | undefined = undefined;

  constructor(host: RecordLinkHost, listener: LinkListener) {
    this.host = host;
    this.listener = listener;
    this.deadlines = new Deadlines(host.settings.timeout, () => {
      const ms = Math.max(host.settings.timeout, this.firstDeadline === 0 ? 0 : host.settings.connectTimeout);
      this.failRunning(new Error(`${host.serverName} did not answer within ${ms} ms`), true);
    });
  }

  submit(call: StoreCall): void {
    if (this.filling === undefined || this.filling.items >= MAX_ITEMS) this.openBatch();
    const batch = this.filling as GatheredCalls;
    batch.calls.push(call);
    batch.recordCalls.push(toRecordCall(call.operation, call.clock));
    batch.items += call.operation.items.length;
    if (this.queue.length > MAX_QUEUED_JOBS) {
      this.listener.failed(new Error(`${this.host.serverName} cannot keep up with the calls`));
    }
  }

  /** Runs maintenance in its turn. It rejects on an error, which is not an outage. */
  request<Result>(run: BackendJob<Result>['run']): Promise<Result> {
    return new Promise((done, failed) => this.enqueue({ run, done, failed, isEssential: false }));
  }

  async drain(): Promise<void> {
    await this.request(async () => {}).catch(() => {});
  }

  abandon(error: Error): void {
    const jobs = this.queue;
    this.queue = [];
    this.filling = undefined;
    this.failRunning(error, false);
    for (const job of jobs) job.failed(error);
  }

  heartbeat(): Promise<boolean> {
    this.pendingHeartbeat ??= this.sendHeartbeat('read', []).finally(() => {
      this.pendingHeartbeat = undefined;
    });
    return this.pendingHeartbeat;
  }

  async probe(): Promise<boolean> {
    const works = await this.sendHeartbeat('probe', this.failedKeys ?? []);
    if (works) this.failedKeys = undefined;
    return works;
  }

  repay(repayment: Repayment, debts: readonly Debt[]): Promise<boolean> {
    const { known } = this.host;
    const operation = createOperation('adjust', debts);
    const batch = { calls: [toRecordCall(operation, repayment.clock)], repayment };
    return this.exchange(
      { keys: keysOf(batch), kind: 'write', calculate: (view) => runBatch(view, batch, known) },
      ([result]) => noteStates(known, operation, repayment.clock, result as CallResult),
    );
  }

  async hasRun(instance: string, write: number): Promise<boolean | undefined> {
    const key = checkpointKey(instance);
    let hasRun: boolean | undefined;
    // A probe takes the record's lock, and so waits for a write that is still being committed.
    await this.exchange(
      { keys: [key], kind: 'probe', calculate: (view) => view.getJson<number[]>(key)?.[0] },
      (last) => {
        hasRun = last === write;
      },
    );
    return hasRun;
  }

  private sendHeartbeat(kind: 'read' | 'probe', keys: readonly string[]): Promise<boolean> {
    const { host } = this;
    return this.exchange(
      { keys: [INSTANCES_KEY, ...keys], kind, calculate: (view) => markAlive(view, host.instance, host.isCounted) },
      (instances) => host.countInstances(this, instances),
    );
  }

  /** Applies an update of the store's own. Resolves to whether that succeeded. */
  private exchange<Result>(update: Update<Result>, onResult: (result: Result) => void): Promise<boolean> {
    return new Promise((resolve) => {
      this.enqueue<Result>({
        run: (deadline) => this.host.updater.apply(update, deadline),
        done(result) {
          onResult(result);
          resolve(true);
        },
        failed: () => resolve(false),
        isEssential: true,
      });
    });
  }

  private openBatch(): void {
    const { listener } = this;
    const { known, updater } = this.host;
    const batch: GatheredCalls = { calls: [], recordCalls: [], items: 0 };
    const { calls, recordCalls } = batch;
    let update: Update<CallResult[]> | undefined;
    this.filling = batch;
    this.enqueue<CallResult[]>({
      run: (deadline) => {
        if (this.filling === batch) this.filling = undefined;
        update = {
          keys: keysOf({ calls: recordCalls }),
          kind: calls.every(({ operation }) => operation.kind === 'check') ? 'read' : 'write',
          calculate: (view) => runBatch(view, { calls: recordCalls }, known),
          late(results) {
            for (const [index, call] of calls.entries())
              listener.late(call, results?.[index]?.answers ?? 'did-not-run');
          },
        };
        return updater.apply(update, deadline);
      },
      done(results) {
        results.forEach((result, index) => {
          const call = calls[index] as StoreCall;
          noteStates(known, call.operation, call.clock, result);
          listener.answered(call, result.answers);
        });
      },
      failed: () => {
        this.failedKeys ??= update?.keys;
        const wasSent = update !== undefined && updater.isInDoubt(update);
        for (const call of calls) listener.unanswered(call, wasSent, wasSent ? updater.serialInDoubt : undefined);
      },
      isEssential: true,
    });
  }

  private enqueue<Result>(job: BackendJob<Result>): void {
    this.queue.push(job);
    this.schedule();
  }

  /** The next job starts after a turn of the event loop, so that all calls which are ready by then join its batch. */
  private schedule(): void {
    if (this.isScheduled || this.running !== undefined || this.queue.length === 0) return;
    this.isScheduled = true;
    nextTask(() => {
      this.isScheduled = false;
      const job = this.queue.shift();
      if (job !== undefined) this.start(job);
    });
  }

  private start(job: BackendJob): void {
    const { deadlines } = this;
    const { timeout, connectTimeout } = this.host.settings;
    this.firstDeadline ??= performance.now() + connectTimeout;
    const restart = (): void => deadlines.set(job, Math.max(performance.now() + timeout, this.firstDeadline ?? 0));
    const timeLeft = (): number => (deadlines.get(job) ?? 0) - performance.now();
    this.running = job;
    restart();
    job.run({ signal: this.aborter.signal, timeLeft, restart }).then(
      (result) => {
        if (this.running !== job) return;
        this.firstDeadline = 0;
        this.finish(job);
        job.done(result);
      },
      (error) => {
        if (this.running === job) this.failRunning(toError(error), job.isEssential);
      },
    );
  }

  private failRunning(error: Error, isOutage: boolean): void {
    const job = this.running;
    if (job === undefined) return;
    this.aborter.abort(error);
    this.aborter = new AbortController();
    this.finish(job);
    job.failed(error);
    if (isOutage) this.listener.failed(error);
  }

  private finish(job: BackendJob): void {
    this.running = undefined;
    this.deadlines.delete(job);
    this.schedule();
  }
}
