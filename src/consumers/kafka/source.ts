import type { Cancel, Clock } from '../../base/clock.js';
import { invalid } from '../../base/errors.js';
import { checkFields, readCount } from '../../base/options.js';
import { describeError } from '../describe-error.js';
import { readClient, readName, type Settings } from '../settings.js';
import type { Intake, Source } from '../source.js';
import type { KafkaBatch, KafkaClient, KafkaConsumerOptions, KafkaMessage, TopicPartition } from './api.js';
import { type Dialect, dialectOf, type Member } from './dialects.js';
import { Partition, type Partitions, TURN_MS } from './partition.js';

/** Batches that the client hands over at once. It is the gate that bounds the work. */
const BATCHES_AT_ONCE = 64;

export class KafkaSource implements Source<KafkaMessage>, Partitions, Member {
  readonly client: KafkaClient;
  readonly intake: Intake<KafkaMessage>;
  readonly clock: Clock;
  readonly high: number;
  readonly low: number | undefined;
  readonly lastResort: Source<KafkaMessage>['lastResort'];
  halted = false;
  private readonly partitions = new Map<string, Partition>();
  private readonly dialect: Dialect;
  private committing: Promise<void> | undefined = undefined;
  private cancelTick: Cancel;
  private closed = false;

  constructor(options: KafkaConsumerOptions, { clock }: Settings<KafkaMessage>, intake: Intake<KafkaMessage>) {
    const { client, high = 10_000, low } = options;
    this.client = readClient('client', client, 'run', 'use kafka.consumer(), connected and subscribed');
    this.intake = intake;
    this.clock = clock;
    this.high = readCount('high', high, 1);
    this.low = low === undefined ? undefined : readCount('low', low, 0);
    if (low !== undefined && low >= high) throw invalid('low', low, `use less than high, which is ${high}`);
    this.lastResort = readDeadLetter(options.deadLetter);
    this.dialect = dialectOf(client, this);
    this.cancelTick = this.planTick();
    client
      .run({
        ...this.dialect.runOptions,
        eachBatchAutoResolve: false,
        partitionsConsumedConcurrently: BATCHES_AT_ONCE,
        eachBatch: (batch) => this.take(batch),
      })
      .then(() => this.dialect.checkRun?.())
      .catch((error) => intake.fail(error));
  }

  get buffered(): number {
    return [...this.partitions.values()].reduce((sum, partition) => sum + partition.buffered, 0);
  }

  wake(): void {}

  async halt(): Promise<void> {
    this.halted = true;
    for (const partition of this.partitions.values()) partition.halt();
  }

  async close(): Promise<void> {
    this.closed = true;
    this.cancelTick();
    await this.committing;
    await this.commit().catch((error) => this.intake.report(error));
    await this.client.disconnect();
  }

  rebalancing(): void {
    // The last chance to spare the next owner what is finished. A broker may refuse it by now, and that is no fault.
    this.commit().catch(() => {});
    this.suspend();
  }

  suspend(): void {
    for (const partition of this.partitions.values()) partition.suspend();
  }

  assign(places: TopicPartition[]): void {
    const kept = new Set(places.map(idOf));
    for (const [id, partition] of this.partitions) if (!kept.has(id)) partition.revoke();
    if (this.closed) this.disconnectAgain();
  }

  crashed(error: Error, restarts: boolean): void {
    if (!restarts) this.intake.fail(error);
    else if (this.closed) this.disconnectAgain();
    else this.intake.report(error);
  }

  /** KafkaJS goes on with a join that was under way when it was disconnected, and restarts for ever if that fails. */
  private disconnectAgain(): void {
    this.clock.after(0, () => this.client.disconnect().catch((error) => this.intake.report(error)));
  }

  private async take(payload: KafkaBatch): Promise<void> {
    const { topic, partition: number, messages } = payload.batch;
    const [first] = messages;
    const place = { topic, partition: number };
    if (first === undefined || !this.dialect.owns(place)) return;
    let partition = this.partitions.get(idOf(place));
    if (partition === undefined) {
      // A group with no commit may start from the end, and after a crash would skip these messages.
      await this.client.commitOffsets([{ ...place, offset: first.offset }]);
      partition = new Partition(place, this);
      this.partitions.set(idOf(place), partition);
    }
    if (this.dialect.owns(place)) await partition.take(payload);
  }

  /** It is the client that keeps the process alive, while it is connected. */
  private planTick(): Cancel {
    return this.clock.after(TURN_MS, () => this.tick(), true);
  }

  private tick(): void {
    this.cancelTick = this.planTick();
    try {
      this.dialect.checkAssignment?.();
    } catch (error) {
      this.intake.fail(error);
    }
    for (const partition of this.partitions.values()) partition.tick();
    this.committing ??= this.commit()
      .catch((error) => this.intake.report(error))
      .then(() => {
        this.committing = undefined;
      });
  }

  private async commit(): Promise<void> {
    const due = [...this.partitions.values()].flatMap((partition) =>
      partition.uncommitted === undefined ? [] : [{ partition, finished: partition.uncommitted }],
    );
    if (due.length === 0) return;
    await this.client.commitOffsets(
      due.map(({ partition, finished }) => ({ ...partition.place, offset: `${BigInt(finished) + 1n}` })),
    );
    for (const { partition, finished } of due)
      if (partition.uncommitted === finished) partition.uncommitted = undefined;
  }
}

function idOf({ topic, partition }: TopicPartition): string {
  return `${partition} ${topic}`;
}

function readDeadLetter(option: KafkaConsumerOptions['deadLetter']): Source<KafkaMessage>['lastResort'] {
  if (option === undefined || typeof option === 'function') return option ?? 'retry';
  checkFields('deadLetter', option, ['producer', 'topic']);
  const producer = readClient('deadLetter.producer', option.producer, 'send', 'use kafka.producer(), connected');
  const target = option.topic === undefined ? undefined : readName('deadLetter.topic', option.topic);
  return ({ topic, partition, message: { offset, key, value, headers } }, error) => {
    if (target === topic) throw invalid('deadLetter.topic', target, 'use a topic that this consumer does not read');
    const origin = {
      'x-headgate-error': describeError(error),
      'x-headgate-topic': topic,
      'x-headgate-partition': `${partition}`,
      'x-headgate-offset': offset,
    };
    return producer.send({
      topic: target ?? `${topic}.dead`,
      messages: [{ key, value, headers: { ...headers, ...origin } }],
    });
  };
}
