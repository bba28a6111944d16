import { RETRY_HINT_MS } from '../../algorithms/charge.js';
import { type Clock, systemClock } from '../../base/clock.js';
import { RejectedError } from '../../base/errors.js';
import { type Eventually, inBackground } from '../../base/eventually.js';
import { oneAtATime } from '../../base/one-at-a-time.js';
import {
  createOperation,
  type Item,
  isQuotaLike,
  type Limit,
  type Operation,
  type SharedStore,
  type StoreAnswer,
} from '../store.js';
import { groupBy, runInParts } from './across-partitions.js';
import { DebtTracker, type Repayment } from './backlog.js';
import { Health } from './health.js';
import type { Link } from './link.js';
import { LocalFallback } from './local-fallback.js';
import type { Partition, PartitionHost } from './partition.js';
import { checksOf, type RestoringCall, runInChunks } from './recovery.js';
import {
  loadLimit,
  loadRepayments,
  type Resumable,
  type ResumingProcesses,
  type SavedUsage,
  saveUsage,
} from './saved-usage.js';

const HEARTBEAT_MS = 1000;
const PAGE_TIMEOUT_MS = 10_000;

/**
 * The part of a shared store that does not depend on its kind of server. It decides on the server, and in this process
 * for as long as the server is unreachable. It counts the instances, repays what an outage admitted, and restores what
 * the server has lost. A subclass supplies the links to its servers, and calls `start`.
 */
export abstract class ServerStore<Server extends Link> implements SharedStore, Resumable, PartitionHost {
  readonly shared = true;
  readonly resumable = this;
  readonly instance = crypto.randomUUID();
  readonly fallback = new LocalFallback(() => this.instances);
  readonly known = this.fallback.known;
  readonly debts = new DebtTracker(this.instance);
  readonly serverName: string;
  readonly health: Health;
  readonly on: SharedStore['on'];
  readonly stats: SharedStore['stats'];
  /** Whether this process counts among the instances that share each limit in an outage. */
  isCounted = true;
  /** The first partition keeps the count of instances. */
  protected partitions: readonly Partition<Server>[] = [];
  private readonly givenInstances: number | undefined;
  private readonly unreachable = new Set<Partition>();
  /** The links through which the server has lost data, each with the bans to put back, until all has been restored. */
  private readonly toRestore = new Map<Server, readonly RestoringCall[]>();
  private readonly sequentially = oneAtATime();
  private settingsCheck: 'needless' | 'due' | 'done' = 'needless';
  private hasAnswered = false;
  private seenAlive = 1;
  private heartbeatTimer: ReturnType<typeof setInterval> | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;

  /** `serverName` starts sentences in messages. `instances` is the user's option. */
  constructor(serverName: string, instances: number | undefined) {
    this.serverName = serverName;
    this.givenInstances = instances;
    this.health = new Health(`${serverName} cannot be used, so limits follow onStoreFailure`);
    this.on = this.health.on;
    this.stats = this.health.stats;
  }

  /** How many instances share the limits. */
  get instances(): number {
    return this.givenInstances ?? this.seenAlive;
  }

  register(limit: Limit): void {
    if (this.settingsCheck === 'needless' && isQuotaLike(limit)) this.settingsCheck = 'due';
    if (this.hasAnswered) this.checkSettings();
  }

  run(operation: Operation, clock?: Clock): Eventually<StoreAnswer[]> {
    if (operation.kind !== 'adjust') {
      if (this.closing !== undefined) throw new RejectedError('closed');
      return this.route(operation, clock);
    }
    // A charge is corrected where it was made.
    for (const item of operation.items.filter(({ degraded }) => degraded)) {
      this.fallback.adjust(item, clock);
      this.partitionOf(item).owe(item, clock);
    }
    const shared = operation.items.filter(({ degraded }) => !degraded);
    return shared.length === 0 ? [] : this.route(createOperation('adjust', shared), clock);
  }

  async resume(saved: SavedUsage, { processes, running }: ResumingProcesses, clock?: Clock): Promise<void> {
    if (!this.hasAnswered) this.seenAlive = Math.max(saved.instances, processes);
    for (const usage of saved.limits) {
      const limit = loadLimit(usage.limit);
      for (const [key, time, used, extra, expiresAt] of usage.known) {
        this.known.note({ limit, key }, clock, { time, used, extra, expiresAt });
      }
    }
    this.known.changed = new Set();
    this.debts.changed = new Set();
    const repayments = loadRepayments(saved, clock);
    const now = (clock ?? systemClock).wallNow();
    for (const debt of repayments.flatMap(({ debts, condition }) => (condition ? [] : debts))) {
      if (debt.until > now) this.fallback.adjust({ ...debt, cost: debt.cost / processes }, clock);
    }
    this.takeOver(repayments.filter(({ payer }) => !running.includes(payer)));
    await this.repayAll();
    // The server may have lost data while no process was there to notice.
    for (const { link } of this.partitions) this.toRestore.set(link, []);
    void this.restore();
  }

  takeChanges(): SavedUsage {
    const changes = saveUsage(this.seenAlive, this.known.changed ?? [], this.debts.changed ?? []);
    this.known.changed?.clear();
    this.debts.changed?.clear();
    return changes;
  }

  excludeThisInstance(): void {
    this.isCounted = false;
  }

  close(): Promise<void> {
    this.closing ??= this.shutDown();
    return this.closing;
  }

  onPartitionDown(partition: Partition, error: Error): void {
    this.unreachable.add(partition);
    if (this.closing === undefined) this.health.degrade(error);
  }

  onPartitionUp(partition: Partition): void {
    this.unreachable.delete(partition);
    void this.restore().then(() => this.unreachable.size === 0 && this.health.recover());
  }

  /** Takes the count of live instances from a heartbeat's reply. */
  countInstances(link: Server, instances: number): void {
    this.hasAnswered = true;
    if (link === this.partitions[0]?.link) this.seenAlive = Math.max(1, instances);
    this.checkSettings();
  }

  /** Starts to restore what was written through `link` after `time`, which the server has lost. */
  lostData(link: Server, time: number): void {
    let lost = 0;
    for (const known of this.known.all()) {
      if (known.time <= time || this.partitionOf(known).link !== link) continue;
      known.inDoubt = true;
      lost++;
    }
    if (lost > 0 && this.toRestore.size === 0) {
      this.health.warn(
        'data-lost',
        `${this.serverName} has lost recent writes, so the usage that this instance saw is being restored`,
      );
    }
    this.toRestore.set(link, [...this.fallback.bansToRestore()]);
    queueMicrotask(() => void this.restore());
  }

  protected get isClosing(): boolean {
    return this.closing !== undefined;
  }

  /** Reads one page of a listing. While the server is unreachable or is still owed usage, a listing would be too low. */
  protected async readPage<Page>(partition: Partition<Server>, read: () => Promise<Page>): Promise<Page> {
    await this.restore();
    await partition.repay();
    let timer: ReturnType<typeof setTimeout> | undefined;
    return new Promise<Page>((resolve, reject) => {
      const fail = (): void => reject(new RejectedError('store-unavailable', RETRY_HINT_MS));
      if (partition.isDown) return fail();
      timer = setTimeout(fail, PAGE_TIMEOUT_MS);
      read().then(resolve, reject);
    }).finally(() => clearTimeout(timer));
  }

  protected abstract partitionOf(item: Pick<Item, 'key'>): Partition<Server>;

  /** Resolves to the server's settings under which it can lose usage, each with its fix. */
  protected abstract readUnsafeSettings(): Promise<string[]>;

  protected abstract disconnect(): Promise<void>;

  protected start(partitions: readonly Partition<Server>[]): void {
    this.partitions = partitions;
    this.heartbeatTimer = setInterval(() => this.sendHeartbeats(), HEARTBEAT_MS);
    this.heartbeatTimer.unref?.();
    this.sendHeartbeats();
  }

  /** Replaces the only partition with several, which take over its debts. `error` showed that this was needed. */
  protected split(partitions: readonly Partition<Server>[], error: Error): void {
    const whole = this.partitions[0] as Partition<Server>;
    this.partitions = partitions;
    whole.close();
    this.takeOver(whole.backlog.repayments);
    if (this.toRestore.delete(whole.link)) for (const { link } of partitions) this.toRestore.set(link, []);
    // After an outage, each new partition is probed and repaid before it takes calls.
    if (this.unreachable.delete(whole)) for (const partition of partitions) partition.failed(error);
    else void this.repayAll().then(() => this.restore());
  }

  protected route(operation: Operation, clock: Clock | undefined): Eventually<StoreAnswer[]> {
    const { items } = operation;
    const partition = this.partitionOf(items[0] as Item);
    if (this.partitions.length === 1 || items.every((item) => this.partitionOf(item) === partition)) {
      return partition.run(operation, clock);
    }
    const groups = groupBy(items, (item) => this.partitionOf(item));
    return runInParts(operation, groups, clock, (part) =>
      part.kind === 'adjust' ? this.run(part, clock) : this.route(part, clock),
    );
  }

  /** Each partition gets its own part of each repayment, under the same number. */
  private takeOver(repayments: readonly Repayment[]): void {
    for (const partition of this.partitions) {
      const parts = repayments.map((whole) => ({
        ...whole,
        debts: whole.debts.filter((debt) => this.partitionOf(debt) === partition),
      }));
      partition.backlog.repayments.push(...parts.filter(({ debts }) => debts.length > 0));
    }
  }

  private async repayAll(): Promise<void> {
    await Promise.all(this.partitions.map((partition) => partition.repay()));
  }

  /** A partition that is down, or that fails meanwhile, is restored when it comes back. */
  private restore(): Promise<void> {
    return this.sequentially(async () => {
      for (const partition of this.partitions) {
        if (partition.isDown || !this.toRestore.has(partition.link)) continue;
        const shouldContinue = (): boolean => !partition.isDown && this.closing === undefined;
        await runInChunks(
          this.callsToRestore(partition),
          (operation, clock) => partition.run(operation, clock),
          shouldContinue,
        );
        if (shouldContinue()) this.toRestore.delete(partition.link);
      }
    });
  }

  private *callsToRestore(partition: Partition<Server>): Generator<RestoringCall> {
    for (const calls of [this.toRestore.get(partition.link) ?? [], checksOf(this.known.all())]) {
      for (const call of calls) if (this.partitionOf(call[0].items[0] as Item) === partition) yield call;
    }
  }

  private sendHeartbeats(): void {
    for (const [index, { link, isDown }] of this.partitions.entries()) {
      if (!isDown && (index === 0 || link.isUsed)) void link.heartbeat();
    }
    this.known.sweep();
    this.health.reportUnpaid(this.debts.unpaid.splice(0));
  }

  private checkSettings(): void {
    if (this.settingsCheck !== 'due') return;
    this.settingsCheck = 'done';
    void inBackground(async () => {
      const unsafe = await this.readUnsafeSettings();
      if (unsafe.length > 0)
        this.health.warn('unsafe-settings', `${this.serverName} can lose quota usage: ${unsafe.join(', and ')}`);
    });
  }

  private async shutDown(): Promise<void> {
    clearInterval(this.heartbeatTimer);
    this.isCounted = false;
    // The first round may find that the server is sharded.
    for (let drained: readonly Partition<Server>[] = []; drained !== this.partitions; ) {
      drained = this.partitions;
      await Promise.all(drained.map((partition) => partition.drain()));
    }
    const first = this.partitions[0] as Partition<Server>;
    if (!first.isDown) await first.link.heartbeat();
    for (const partition of this.partitions) partition.close();
    // Where changes are tracked, the debts outlive this process.
    if (this.debts.changed) for (const partition of this.partitions) partition.handOverDoubts();
    const owed = this.debts.changed ? [] : this.partitions.flatMap(({ backlog }) => backlog.owed());
    this.health.reportUnpaid([...this.debts.unpaid, ...owed]);
    await this.disconnect();
    await this.fallback.close();
  }
}
