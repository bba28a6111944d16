import { randomUUID } from 'node:crypto';
import type { Clock } from '../../base/clock.js';
import { RejectedError } from '../../base/errors.js';
import type { Eventually } from '../../base/eventually.js';
import { Health } from '../outage/health.js';
import { StandIn } from '../outage/stand-in.js';
import { type Item, type Operation, operation, type SharedStore, type StoreAnswer } from '../store.js';
import { runInParts } from './across-partitions.js';
import type { Connection } from './clients.js';
import { Courier } from './courier.js';
import { KeySpace, TAGS, tagIndex } from './keys.js';
import type { RedisSettings } from './options.js';
import { type Fleet, Partition } from './partition.js';

const HEARTBEAT_MS = 1000;

/** Decides in Redis, and in this process for as long as Redis is away. */
export class ExactStore implements SharedStore, Fleet {
  readonly shared = true;
  readonly instance = randomUUID();
  readonly aliveMs = 5 * HEARTBEAT_MS;
  readonly standIn = new StandIn(() => this.instances);
  private readonly health = new Health('Redis cannot be used, so limits follow onStoreFailure');
  readonly on: SharedStore['on'] = this.health.on;
  readonly stats: SharedStore['stats'] = this.health.stats;
  private readonly connection: Connection;
  private readonly settings: RedisSettings;
  private readonly partitions: readonly Partition[];
  /** The one that keeps the count of instances. */
  private readonly first: Partition;
  private readonly away = new Set<Partition>();
  private seenAlive = 1;
  private isCounted = true;
  private readonly pulse: NodeJS.Timeout;
  private closing: Promise<void> | undefined = undefined;

  constructor(connection: Connection, settings: RedisSettings) {
    this.connection = connection;
    this.settings = settings;
    this.partitions = (connection.isCluster ? TAGS : [undefined]).map(
      (tag) =>
        new Partition(new KeySpace(settings.prefix, tag), new Courier(connection, settings, this.instance), this),
    );
    this.first = this.partitions[0] as Partition;
    this.pulse = setInterval(() => this.beat(), HEARTBEAT_MS).unref();
    void this.beat();
  }

  /** How many instances share the limits. */
  get instances(): number {
    return this.settings.instances ?? this.seenAlive;
  }

  run(asked: Operation, clock?: Clock): Eventually<StoreAnswer[]> {
    if (asked.kind !== 'adjust') {
      if (this.closing !== undefined) throw new RejectedError('closed');
      return this.route(asked, clock);
    }
    // A charge is corrected where it was made.
    for (const item of asked.items.filter(({ degraded }) => degraded)) {
      this.standIn.change(operation('adjust', [item]), clock);
      this.partitionOf(item).owe(item, clock);
    }
    const shared = asked.items.filter(({ degraded }) => !degraded);
    return shared.length === 0 ? [] : this.route(operation('adjust', shared), clock);
  }

  standAside(): void {
    this.isCounted = false;
  }

  close(): Promise<void> {
    this.closing ??= this.shutDown();
    return this.closing;
  }

  wentDown(partition: Partition, error: Error): void {
    this.connection.recheck();
    this.away.add(partition);
    if (this.closing === undefined) this.health.degrade(error);
  }

  cameBack(partition: Partition): void {
    this.away.delete(partition);
    if (this.away.size === 0) this.health.recover();
  }

  private route(asked: Operation, clock: Clock | undefined): Eventually<StoreAnswer[]> {
    if (this.partitions.length === 1) return this.first.run(asked, clock);
    const { items } = asked;
    const partition = this.partitionOf(items[0] as Item);
    if (items.length === 1 || items.every((item) => this.partitionOf(item) === partition))
      return partition.run(asked, clock);
    const groups = new Map<Partition, Item[]>();
    for (const item of items) groups.set(this.partitionOf(item), [...(groups.get(this.partitionOf(item)) ?? []), item]);
    return runInParts(asked, [...groups.values()], clock, (part) =>
      part.kind === 'adjust' ? this.run(part, clock) : this.route(part, clock),
    );
  }

  private partitionOf({ key }: Item): Partition {
    return this.partitions[tagIndex(key) % this.partitions.length] as Partition;
  }

  private async beat(): Promise<void> {
    if (this.first.isDown) return;
    this.seenAlive = (await this.first.heartbeat(this.isCounted ? this.aliveMs : 0)) ?? this.seenAlive;
  }

  private async shutDown(): Promise<void> {
    clearInterval(this.pulse);
    await Promise.all(this.partitions.map((partition) => partition.drain()));
    if (!this.first.isDown) await this.first.heartbeat(0);
    for (const partition of this.partitions) partition.close();
    await this.connection.close();
    await this.standIn.close();
  }
}
