import type { Cancel } from '../../base/clock.js';
import type { KafkaClient, TopicPartition } from './api.js';

/** KafkaJS's events. Confluent's client has the method too, but it throws. */
interface Instrumented {
  on(event: 'consumer.rebalancing' | 'consumer.stop', listener: () => void): Cancel;
  on(event: 'consumer.group_join', listener: (event: { payload: { memberAssignment: Assignment } }) => void): Cancel;
  on(event: 'consumer.crash', listener: (event: { payload: { error: Error; restart: boolean } }) => void): Cancel;
}

type Assignment = Record<string, number[]>;

export interface Member {
  /** Any partition may be changing hands. */
  suspend(): void;
  assign(partitions: TopicPartition[]): void;
  crashed(error: Error, restarts: boolean): void;
}

/** Tells `member` what becomes of its partitions. Returns what is to be called once a turn. */
export function followRebalances(client: KafkaClient, member: Member): () => void {
  if (client.assignment !== undefined) return () => member.assign(client.assignment?.() ?? []);

  const events = client as unknown as Instrumented;
  events.on('consumer.rebalancing', () => member.suspend());
  events.on('consumer.stop', () => member.suspend());
  events.on('consumer.crash', ({ payload }) => member.crashed(payload.error, payload.restart));
  events.on('consumer.group_join', ({ payload }) => {
    // Not every join is announced by a rebalance.
    member.suspend();
    const topics = Object.entries(payload.memberAssignment);
    member.assign(topics.flatMap(([topic, partitions]) => partitions.map((partition) => ({ topic, partition }))));
  });
  return () => {};
}
