import type { Clock } from '../../base/clock.js';
import { RejectedError } from '../../base/errors.js';
import type { Eventually } from '../../base/eventually.js';
import { Backlog, type Debt, isCurrent } from '../outage/backlog.js';
import type { StandIn } from '../outage/stand-in.js';
import { allFit, correction, type Item, type Operation, operation, type StoreAnswer, undoing } from '../store.js';
import { Batch, type Call } from './batch.js';
import type { Courier } from './courier.js';
import { decode } from './decode.js';
import type { KeySpace } from './keys.js';
import { Lane, type LaneOwner } from './lane.js';
import * as wire from './wire.js';

const PROBE_MS = 200;
const DEBTS_PER_BATCH = 128;

export interface Fleet {
  readonly instance: string;
  readonly standIn: StandIn;
  /** How long a heartbeat vouches for this instance. */
  readonly aliveMs: number;
  wentDown(partition: Partition, error: Error): void;
  cameBack(partition: Partition): void;
}

/**
 * The keys of one server, or of one Cluster tag, behind a breaker of their own. From the first failure, calls are
 * decided here at once, until a probe gets through; then the quota that they used is repaid.
 */
export class Partition implements LaneOwner {
  private readonly space: KeySpace;
  private readonly courier: Courier;
  private readonly fleet: Fleet;
  private readonly lane: Lane;
  private readonly backlog = new Backlog();
  private down = false;
  private closed = false;
  private probe: NodeJS.Timeout | undefined = undefined;
  /** Numbered, and sent again under the same number until Redis has confirmed it, so that it counts once. */
  private instalment: { readonly sequence: number; readonly debts: Debt[] } | undefined = undefined;
  private instalments = 0;
  private repaying: Promise<void> | undefined = undefined;

  constructor(space: KeySpace, courier: Courier, fleet: Fleet) {
    this.space = space;
    this.courier = courier;
    this.fleet = fleet;
    this.lane = new Lane(space, courier, this);
  }

  run(asked: Operation, clock: Clock | undefined): Eventually<StoreAnswer[]> {
    if (this.down) return this.runWithoutRedis(asked, clock, false);
    if (asked.kind === 'reset') for (const item of asked.items) this.backlog.forgive(item);
    return new Promise((resolve, reject) => this.lane.submit({ operation: asked, clock, resolve, reject }));
  }

  /** Owes Redis an adjustment of a quota. */
  owe(item: Item, clock: Clock | undefined): void {
    this.backlog.add(item, clock);
    if (!this.down) void this.repay();
  }

  /** Says that this instance is alive for `ms`. Resolves to how many are, or to `undefined` on a failure. */
  async heartbeat(ms: number): Promise<number | undefined> {
    const batch = new Batch(this.space);
    batch.addKeyed(wire.HEARTBEAT, this.space.instances(), ms);
    const reply = await this.exchange(batch);
    return reply && decode(batch, reply, () => {});
  }

  get isDown(): boolean {
    return this.down;
  }

  /** Lets what has been asked reach Redis, if Redis is there. */
  async drain(): Promise<void> {
    this.lane.flush();
    // The next probe would come too late.
    if (this.down && this.owes(0)) await this.tryToResume(0);
    while (!this.down && (this.courier.pending > 0 || this.repaying !== undefined)) await this.heartbeat(0);
  }

  close(): void {
    this.closed = true;
    this.failed(new RejectedError('closed'));
    clearTimeout(this.probe);
  }

  answer({ operation: asked, clock, resolve }: Call, answers: StoreAnswer[]): void {
    const { standIn } = this.fleet;
    if (asked.kind === 'block' || asked.kind === 'reset') standIn.change(asked, clock);
    else standIn.observe(asked.items, answers, clock);
    resolve(answers);
  }

  failed(error: Error): void {
    if (this.down) return;
    this.down = true;
    this.courier.abandon(error);
    this.lane.abandon();
    if (this.closed) return;
    this.fleet.wentDown(this, error);
    this.planProbe();
  }

  orphaned({ operation: asked, clock, resolve, reject }: Call, sent: boolean): void {
    try {
      resolve(this.runWithoutRedis(asked, clock, sent));
    } catch (error) {
      reject(error);
    }
  }

  late({ operation: asked, clock }: Call, answers: StoreAnswer[] | undefined): void {
    if (asked.kind === 'charge' && answers !== undefined && allFit(answers)) {
      // It ran in time but its answer did not come in time, so the call has been decided twice.
      void this.run(undoing(asked.items, answers), clock);
    } else if (asked.kind === 'adjust') {
      // Its debts were owed in case it had not run, and its refunds held back in case it had.
      for (const item of asked.items) {
        if (answers === undefined && item.cost < 0) this.owe(item, clock);
        if (answers !== undefined && item.cost > 0) this.owe({ ...item, cost: -item.cost }, clock);
      }
    }
  }

  private runWithoutRedis(asked: Operation, clock: Clock | undefined, sent: boolean): StoreAnswer[] {
    const { kind, items } = asked;
    if (kind === 'block' || kind === 'reset') throw new RejectedError('store-unavailable', 1000);
    if (kind === 'adjust') {
      for (const item of items) if (!sent || item.cost > 0) this.backlog.add(item, clock);
      return [];
    }
    const answers = this.fleet.standIn.decide(asked, clock);
    if (kind === 'charge' && allFit(answers)) {
      for (const [index, item] of items.entries())
        this.backlog.add(correction(item, answers[index] as StoreAnswer, item.cost), clock);
    }
    return answers;
  }

  private planProbe(): void {
    this.probe = setTimeout(async () => {
      if ((await this.tryToResume(this.fleet.aliveMs)) || this.closed) return;
      this.fleet.wentDown(this, new Error('Redis is still away'));
      this.planProbe();
    }, PROBE_MS).unref();
  }

  /** Resolves to whether Redis answered. If it fails again during the repayment, `failed` has planned a probe. */
  private async tryToResume(aliveMs: number): Promise<boolean> {
    if ((await this.heartbeat(aliveMs)) === undefined || this.closed) return false;
    // Redis may not decide while it lacks usage, so all but one instalment go first, and that one leads the calls.
    // The rounds are counted because calls meanwhile owe more.
    for (
      let rounds = 2 * (1 + this.backlog.size / DEBTS_PER_BATCH);
      rounds > 0 && this.owes(DEBTS_PER_BATCH);
      rounds--
    ) {
      if (!(await this.sendInstalment()) || this.closed) return false;
    }
    this.down = false;
    await this.repay();
    if (!this.down) this.fleet.cameBack(this);
    return true;
  }

  private repay(): Promise<void> {
    this.repaying ??= this.sendInstalments().finally(() => {
      this.repaying = undefined;
      if (!this.down && this.backlog.size > 0) void this.repay();
    });
    return this.repaying;
  }

  private async sendInstalments(): Promise<void> {
    while (!this.down && this.owes(0) && (await this.sendInstalment()));
  }

  private owes(moreThan: number): boolean {
    return this.instalment !== undefined || this.backlog.size > moreThan;
  }

  /** Resolves to whether Redis confirmed it. */
  private async sendInstalment(): Promise<boolean> {
    this.instalment ??= { sequence: ++this.instalments, debts: this.backlog.take(DEBTS_PER_BATCH) };
    const { instalment } = this;
    const debts = instalment.debts.filter(isCurrent);
    if (debts.length > 0) {
      const batch = new Batch(this.space);
      batch.addKeyed(wire.ONCE, this.space.repaid(this.fleet.instance), instalment.sequence);
      const items = debts.map(({ item }) => item);
      batch.add({ operation: operation('adjust', items), clock: debts[0]?.clock, resolve: () => {}, reject: () => {} });
      if ((await this.exchange(batch)) === undefined) return false;
    }
    if (this.instalment === instalment) this.instalment = undefined;
    return true;
  }

  /** Sends a batch of the store's own, ahead of the lane. */
  private exchange(batch: Batch): Promise<Buffer | undefined> {
    return new Promise((resolve) => {
      this.courier.send({
        batch,
        answered: (reply) => {
          resolve(reply);
          this.lane.pump();
        },
        failed: (error) => {
          resolve(undefined);
          this.failed(error);
        },
      });
    });
  }
}
