import type { ConsumerOptions, DeadLetter } from '../api.js';
import type { MonitorOptions } from '../lag/api.js';

export type KafkaHeaders = Record<string, Buffer | string | (Buffer | string)[] | undefined>;

/** A message as the client fetches it. */
export interface KafkaRecord {
  key: Buffer | null;
  value: Buffer | null;
  offset: string;
  timestamp: string;
  headers?: KafkaHeaders | undefined;
}

export interface TopicPartition {
  topic: string;
  partition: number;
}

/** As the client gives it to `eachMessage`. */
export interface KafkaMessage extends TopicPartition {
  message: KafkaRecord;
}

export interface KafkaBatch {
  batch: TopicPartition & { messages: KafkaRecord[]; lastOffset(): string };
  resolveOffset(offset: string): void;
  isStale(): boolean;
}

/** The part of a consumer that is used. KafkaJS tells of a rebalance by `on`, and Confluent's by `assignment`. */
export interface KafkaClient {
  run(config: {
    eachBatchAutoResolve: boolean;
    partitionsConsumedConcurrently: number;
    eachBatch(payload: KafkaBatch): Promise<void>;
  }): Promise<void>;
  pause(topics: { topic: string; partitions: number[] }[]): unknown;
  resume(topics: { topic: string; partitions: number[] }[]): unknown;
  commitOffsets(offsets: (TopicPartition & { offset: string })[]): Promise<void>;
  disconnect(): Promise<void>;
  assignment?(): TopicPartition[];
}

export interface KafkaProducer {
  send(record: {
    topic: string;
    messages: { key: Buffer | null; value: Buffer | null; headers: KafkaHeaders }[];
  }): Promise<unknown>;
}

export interface KafkaConsumerOptions extends ConsumerOptions<KafkaMessage> {
  /** A consumer that is connected and subscribed, and not yet running. `stop()` disconnects it. */
  client: KafkaClient;
  /**
   * Where a message goes once it is out of tries: a connected producer, and a topic, by default `TOPIC.dead`. Default:
   * nowhere, so it is tried for ever, and its partition waits.
   */
  deadLetter?: { producer: KafkaProducer; topic?: string | undefined } | DeadLetter<KafkaMessage> | undefined;
  /** A partition whose fetch is not finished within a second is paused, and keeps this much of it. Default 10,000. */
  high?: number | undefined;
  /** It is fetched again once it is down to this many. Default: six seconds' work at its present pace. */
  low?: number | undefined;
}

/** The part of an admin client that is used. */
export interface KafkaAdmin {
  fetchTopicOffsets(topic: string): Promise<{ partition: number; high: string; low: string }[]>;
  fetchOffsets(options: {
    groupId: string;
    topics: string[];
  }): Promise<{ topic: string; partitions: { partition: number; offset: string }[] }[]>;
  describeGroups(groupIds: string[]): Promise<{ groups: { members: unknown[] }[] }>;
}

export interface KafkaMonitorOptions extends MonitorOptions {
  /** An admin client that is connected. It stays so. */
  client: KafkaAdmin;
  groupId: string;
  topics: string[];
  /** As the group has it: whether a partition with no commit is read from its beginning. Default `false`. */
  fromBeginning?: boolean | undefined;
}
