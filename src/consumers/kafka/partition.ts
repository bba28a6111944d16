import type { Clock } from '../../base/clock.js';
import { Delivery, type Ending, type Holder } from '../delivery.js';
import type { Intake } from '../source.js';
import type { KafkaBatch, KafkaClient, KafkaMessage, KafkaRecord, TopicPartition } from './api.js';

/** The longest that a batch is kept from the client, which meanwhile sends no heartbeat and fetches for no partition. */
export const TURN_MS = 1000;
/** The default low mark, in turns of work. By default, KafkaJS may take 5 s to notice that a partition is resumed. */
const LOW_TURNS = 6;

/** What the partitions of one consumer share. */
export interface Partitions {
  readonly client: KafkaClient;
  readonly intake: Intake<KafkaMessage>;
  readonly clock: Clock;
  readonly high: number;
  readonly low: number | undefined;
  readonly halted: boolean;
}

/**
 * One partition's messages, which go to the loop one at a time.
 *
 * Only finished offsets are ever resolved, so nothing that the client commits by itself can lose a message. The client
 * therefore fetches from the first unfinished one, and a batch may begin with messages that are here already.
 */
export class Partition implements Holder<KafkaMessage> {
  readonly place: TopicPartition;
  /** The offset last finished, if the group has yet to be told. */
  uncommitted: string | undefined = undefined;
  private readonly shared: Partitions;
  /** Those from `cursor` on wait behind `current`. */
  private records: KafkaRecord[] = [];
  private cursor = 0;
  private current: Delivery<KafkaMessage> | undefined = undefined;
  private finished: string | undefined = undefined;
  /** Every message from `floor` to `taken` is finished or held, and the client is not expected to go back further. */
  private floor = 0n;
  private taken = -1n;
  /** The latest batch. There is none after a rebalance, until a new one shows that the partition is still ours. */
  private batch: KafkaBatch | undefined = undefined;
  private endTurn: (() => void) | undefined = undefined;
  private paused = false;
  /** Messages finished in this turn of the clock, and in the last. */
  private pace = 0;
  private lastPace = 0;

  constructor(place: TopicPartition, shared: Partitions) {
    this.place = place;
    this.shared = shared;
  }

  get buffered(): number {
    return this.records.length - this.cursor;
  }

  /** Works on the batch until it is finished or its turn is over. The rest goes on while the client runs. */
  async take(batch: KafkaBatch): Promise<void> {
    const { messages } = batch.batch;
    const first = BigInt((messages[0] as KafkaRecord).offset);
    // The group has been set back, or another member has moved it on.
    if (first < this.floor || first > this.unfinished) this.forget(first);
    if (this.batch === undefined) this.uncommitted = this.finished;
    this.batch = batch;
    this.append(messages);
    this.offerNext();
    if (this.current !== undefined && !this.shared.halted) await this.turn();
    if (this.batch !== batch) return;
    if (batch.isStale()) return this.suspend();
    this.resolve();
    this.floor = this.finished === undefined ? first : min(BigInt(this.finished), lastOffset(messages)) + 1n;
    this.trim(this.shared.high);
    if (this.shared.halted || !this.isLow) this.setPaused(true);
  }

  settle(delivery: Delivery<KafkaMessage>, ending: Ending): void {
    const { offset } = delivery.message.message;
    this.current = undefined;
    if (ending === 'done' && !delivery.aborted) {
      this.finished = offset;
      this.pace++;
      const fetched = this.batch?.batch;
      // A transaction's marker may follow the last message, and would stay as lag.
      this.uncommitted = fetched && (offset === fetched.messages.at(-1)?.offset ? fetched.lastOffset() : offset);
      if (this.endTurn === undefined) this.resolve();
    }
    this.offerNext();
    if (this.current === undefined) this.endTurn?.();
    if (this.paused && this.isLow) this.setPaused(false);
  }

  /** Called once a turn. */
  tick(): void {
    [this.lastPace, this.pace] = [this.pace, 0];
  }

  /** The partition may be changing hands. Only the message in hand goes on, and nothing more is committed for now. */
  suspend(): void {
    this.batch = undefined;
    this.uncommitted = undefined;
    this.trim(0);
    this.endTurn?.();
    // A pause outlives a rebalance, even of a partition that leaves and comes back.
    this.setPaused(false);
  }

  /** The partition is another's. */
  revoke(): void {
    this.suspend();
    this.forget(0n);
  }

  /** The consumer is stopping. */
  halt(): void {
    this.trim(0);
    this.endTurn?.();
  }

  /** The offset of the first message that is not known to be finished. */
  private get unfinished(): bigint {
    const record = this.current?.aborted === false ? this.current.message.message : this.records[this.cursor];
    return record === undefined ? this.taken + 1n : BigInt(record.offset);
  }

  private get isLow(): boolean {
    if (this.current === undefined) return true;
    const pace = Math.max(this.pace, this.lastPace);
    // A partition that is stuck stays paused, or each of its fetches would hold up the others for a turn.
    return pace > 0 && this.buffered <= (this.shared.low ?? LOW_TURNS * pace);
  }

  private turn(): Promise<void> {
    return new Promise((resolve) => {
      const cancel = this.shared.clock.after(TURN_MS, () => this.endTurn?.());
      this.endTurn = () => {
        this.endTurn = undefined;
        cancel();
        resolve();
      };
    });
  }

  private append(messages: KafkaRecord[]): void {
    const from = messages.findIndex(({ offset }) => BigInt(offset) > this.taken);
    if (from < 0 || this.shared.halted) return;
    this.records = this.records.slice(this.cursor).concat(from === 0 ? messages : messages.slice(from));
    this.cursor = 0;
    this.taken = lastOffset(messages);
  }

  /** Keeps `count` of the waiting messages. The others will be fetched again. */
  private trim(count: number): void {
    const dropped = this.records[this.cursor + count];
    if (dropped !== undefined) this.taken = BigInt(dropped.offset) - 1n;
    this.records = this.records.slice(this.cursor, this.cursor + count);
    this.cursor = 0;
  }

  /** Starts afresh at `offset`. A handler that is running still has to end before the next may start. */
  private forget(offset: bigint): void {
    this.trim(0);
    if (offset < this.floor) this.uncommitted = undefined;
    this.floor = offset;
    this.taken = offset - 1n;
    this.finished = undefined;
    if (this.current !== undefined) this.shared.intake.lose(this.current);
  }

  private offerNext(): void {
    if (this.current !== undefined || this.buffered === 0) return;
    const { topic, partition } = this.place;
    this.current = new Delivery({ topic, partition, message: this.records[this.cursor++] as KafkaRecord }, this);
    this.shared.intake.offer(this.current);
  }

  private resolve(): void {
    if (this.finished !== undefined) this.batch?.resolveOffset(this.finished);
  }

  private setPaused(paused: boolean): void {
    if (paused === this.paused || (!paused && this.shared.halted)) return;
    this.paused = paused;
    const { topic, partition } = this.place;
    try {
      this.shared.client[paused ? 'pause' : 'resume']([{ topic, partitions: [partition] }]);
    } catch {
      // The client is not running, and starts again with nothing paused.
      this.paused = false;
    }
  }
}

function lastOffset(messages: KafkaRecord[]): bigint {
  return BigInt((messages.at(-1) as KafkaRecord).offset);
}

function min(a: bigint, b: bigint): bigint {
  return a < b ? a : b;
}
