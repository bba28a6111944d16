import type { Clock } from '../../base/clock.js';
import { toError } from '../../base/errors.js';
import type { Debt, Repayment } from '../outage/backlog.js';
import type { KnownUsage } from '../outage/known-usage.js';
import type { Link, LinkListener, StoreCall } from '../outage/link.js';
import { createOperation, type Item, type Limit, type Operation } from '../store.js';
import { Batch } from './batch.js';
import { Batcher, type BatchSender, callsOf } from './batcher.js';
import type { RedisConnection } from './clients.js';
import { decode, type FleetStatus, timeOfReply } from './decode.js';
import type { KeySpace } from './keys.js';
import { readLastWrite } from './maintenance.js';
import type { RedisSettings } from './options.js';
import { Transport } from './transport.js';

/** The store that a link belongs to. */
export interface LinkHost {
  readonly connection: RedisConnection;
  readonly settings: RedisSettings;
  readonly known: KnownUsage;
  /** Returns how long a heartbeat on this link marks this instance as alive, or 0 if it is not counted there. */
  aliveMs(link: RedisLink): number;
  onHeartbeat(link: RedisLink, fleet: FleetStatus): void;
  /** Reports that Redis has lost what was written through this link after `time`. */
  lostData(link: RedisLink, time: number): void;
  /** Returns true if it has dealt with the error, and has taken these calls over. */
  intercept(link: RedisLink, error: Error, calls: readonly StoreCall[]): boolean;
}

/** Carries calls to one Redis server, or to one Cluster tag. */
export class RedisLink implements Link, BatchSender {
  readonly space: KeySpace;
  isUsed = false;
  private readonly host: LinkHost;
  private readonly listener: LinkListener;
  private readonly transport: Transport;
  private readonly batcher: Batcher;
  private readonly deliver: LinkListener['answered'];
  /** The items of the batch that failed first, until a probe of them has succeeded. */
  private failedItems: readonly Item[] | undefined = undefined;
  /** The time of the last heartbeat, on Redis's clock. */
  private lastHeartbeatAt = 0;

  constructor(space: KeySpace, host: LinkHost, listener: LinkListener) {
    this.space = space;
    this.host = host;
    this.listener = listener;
    this.transport = new Transport(host.connection, host.settings, host.known, {
      lostData: (time) => host.lostData(this, time),
    });
    this.batcher = new Batcher(space, this);
    this.deliver = (call, answers) => listener.answered(call, answers);
  }

  get pending(): number {
    return this.transport.pending;
  }

  submit(call: StoreCall): void {
    this.isUsed = true;
    this.batcher.submit(call);
  }

  send(batch: Batch): void {
    const { listener, host } = this;
    this.transport.send({
      batch,
      answered: (reply) => {
        this.batcher.sendQueued();
        decode(batch, reply, host.known, this.deliver);
      },
      failed: (error, serial) => {
        const calls = callsOf(batch);
        if (host.intercept(this, error, calls)) return;
        this.failedItems ??= batch.steps.flatMap(({ items }) => items.map(({ item }) => item));
        for (const call of calls) listener.unanswered(call, true, serial);
        listener.failed(error);
      },
      late: (outcome) => {
        if (typeof outcome === 'string') for (const call of callsOf(batch)) listener.late(call, outcome);
        // The known usage is not updated, because the local counters have continued from it.
        else decode(batch, outcome, undefined, (call, answers) => listener.late(call, answers));
      },
    });
  }

  overflowed(): void {
    this.listener.failed(new Error('Redis cannot keep up with the calls'));
  }

  async drain(): Promise<void> {
    this.batcher.flush();
    while (this.transport.pending > 0 && (await this.heartbeat()));
  }

  abandon(error: Error): void {
    this.transport.abandon(error);
    const calls = this.batcher.takeUnsent();
    if (!this.host.intercept(this, error, calls)) for (const call of calls) this.listener.unanswered(call, false);
  }

  /** Resolves to whether Redis answered. */
  heartbeat(): Promise<boolean> {
    return this.exchange(this.heartbeatBatch());
  }

  /** The probe reads the keys that failed, and writes to a key of its own under each of their limits. */
  async probe(): Promise<boolean> {
    const batch = this.heartbeatBatch();
    batch.writesCheckpoint = false;
    const copies = new Map<Limit, Limit>();
    for (const { limit, key } of this.failedItems ?? []) {
      const copy = copies.get(limit) ?? { ...limit, durable: false };
      if (!copies.has(limit)) addCall(batch, probeCharge(limit));
      copies.set(limit, copy);
      addCall(batch, createOperation('check', [{ limit: copy, key, cost: 0 }]));
    }
    const works = await this.exchange(batch);
    if (works) this.failedItems = undefined;
    return works;
  }

  repay({ payer, sequence, clock }: Repayment, debts: readonly Debt[]): Promise<boolean> {
    const batch = new Batch(this.space);
    this.isUsed = true;
    batch.addOnce(payer, sequence);
    addCall(batch, createOperation('adjust', debts), clock);
    return this.exchange(batch);
  }

  async hasRun(instance: string, write: number): Promise<boolean | undefined> {
    const { connection, settings } = this.host;
    try {
      return write <= (await readLastWrite(connection, this.space.checkpoint(instance), settings.connectTimeout));
    } catch (error) {
      this.listener.failed(toError(error));
      return undefined;
    }
  }

  private heartbeatBatch(): Batch {
    const batch = new Batch(this.space);
    batch.addHeartbeat(this.host.aliveMs(this), this.lastHeartbeatAt);
    return batch;
  }

  /** Sends an internal batch ahead of the queue. Resolves to whether Redis answered. */
  private exchange(batch: Batch): Promise<boolean> {
    return new Promise((resolve) => {
      this.transport.send({
        batch,
        answered: (reply) => {
          const fleet = decode(batch, reply, this.host.known, ignore);
          if (fleet !== undefined) {
            this.lastHeartbeatAt = timeOfReply(reply);
            this.host.onHeartbeat(this, fleet);
          }
          resolve(true);
          this.batcher.sendQueued();
        },
        failed: (error) => {
          resolve(false);
          if (!this.host.intercept(this, error, [])) this.listener.failed(error);
        },
      });
    });
  }
}

function addCall(batch: Batch, operation: Operation, clock?: Clock): void {
  batch.add({ operation, clock, resolve: ignore, reject: ignore });
}

/** Every probe of a limit uses the same key, so each needs a slot id of its own: the script fails on a repeated one. */
function probeCharge(limit: Limit): Operation {
  const slot = Math.ceil(Math.random() * 2 ** 52);
  return { ...createOperation('charge', [{ limit: probeLimit(limit), key: 'probe', cost: 1 }]), slot };
}

/**
 * Returns a limit that needs the same commands and key patterns as `limit`, but never denies and expires in a second.
 */
function probeLimit(limit: Limit): Limit {
  const algorithm = limit.algorithm === 'quota' ? 'fixed-window' : limit.algorithm;
  const unlimited = { rate: Infinity, capacity: Infinity, maxCost: Infinity, ban: 0, calendar: [] };
  return { ...limit, ...unlimited, algorithm, per: 999, id: `${limit.id}:probe`, durable: false };
}

function ignore(): void {}
