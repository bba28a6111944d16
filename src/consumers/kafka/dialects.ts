import type { KafkaClient, TopicPartition } from './api.js';

/** KafkaJS's events. Confluent's client has the method too, but it throws. */
interface Instrumented {
  on(event: 'consumer.rebalancing' | 'consumer.stop', listener: () => void): void;
  on(event: 'consumer.group_join', listener: (event: { payload: { memberAssignment: Assignment } }) => void): void;
  on(event: 'consumer.crash', listener: (event: { payload: { error: Error; restart: boolean } }) => void): void;
}

type Assignment = Record<string, number[]>;

/** Hears what becomes of a consumer's partitions. */
export interface Member {
  /** They are about to be dealt out again. */
  rebalancing(): void;
  /** Any of them may have changed hands. */
  suspend(): void;
  assign(partitions: TopicPartition[]): void;
  crashed(error: Error, restarts: boolean): void;
}

/** Where KafkaJS and Confluent's client differ. */
export interface Dialect {
  readonly runOptions?: { autoCommit: boolean };
  /** For a client that has to be asked. */
  checkAssignment?(): void;
}

export function dialectOf(client: KafkaClient, member: Member): Dialect {
  const assignment = client.assignment?.bind(client);
  if (assignment !== undefined) return { checkAssignment: () => member.assign(assignment()) };

  const events = client as unknown as Instrumented;
  events.on('consumer.rebalancing', () => member.rebalancing());
  events.on('consumer.stop', () => member.suspend());
  events.on('consumer.crash', ({ payload }) => member.crashed(payload.error, payload.restart));
  events.on('consumer.group_join', ({ payload }) => {
    // Not every join is announced by a rebalance.
    member.suspend();
    const topics = Object.entries(payload.memberAssignment);
    member.assign(topics.flatMap(([topic, partitions]) => partitions.map((partition) => ({ topic, partition }))));
  });
  // KafkaJS would put a commit's round trip between every batch and the next fetch.
  return { runOptions: { autoCommit: false } };
}
