import { invalid } from '../../base/errors.js';
import type { QueueDepth } from '../lag/estimator.js';
import type { LagReader } from '../lag/monitor.js';
import { readClient, readName } from '../settings.js';
import type { KafkaAdmin, KafkaMonitorOptions } from './api.js';

/** Reads a group's lag, which is the sum of the distances from each partition's commit to its end. */
export class GroupLagReader implements LagReader {
  private readonly client: KafkaAdmin;
  private readonly groupId: string;
  private readonly topics: string[];
  private readonly fromBeginning: boolean;
  private readonly countsMembers: boolean;
  /** This holds the group's offset in each partition at the last reading. */
  private readonly positions = new Map<string, bigint>();
  private finished = 0;

  constructor({ client, groupId, topics, fromBeginning = false, consumers }: KafkaMonitorOptions) {
    this.client = readClient('client', client, 'fetchOffsets', 'use kafka.admin(), connected');
    this.groupId = readName('groupId', groupId);
    if (!Array.isArray(topics) || topics.length === 0) throw invalid('topics', topics, 'use a list of topic names');
    this.topics = [...new Set(topics.map((topic, index) => readName(`topics[${index}]`, topic)))];
    if (typeof fromBeginning !== 'boolean') throw invalid('fromBeginning', fromBeginning, 'use true or false');
    this.fromBeginning = fromBeginning;
    // Only KafkaJS's admin has `events`. Confluent's crashes the process whenever it fails to describe a group.
    this.countsMembers = consumers === undefined && 'events' in client;
  }

  async read(): Promise<QueueDepth> {
    const { client, groupId, topics } = this;
    const consumers = this.countsMembers ? this.countMembers() : undefined;
    // The commits are read first, so that none of them can be past the end that is read next.
    const commits = await client.fetchOffsets({ groupId, topics });
    const ends = await Promise.all(topics.map((topic) => client.fetchTopicOffsets(topic)));
    let lag = 0;
    for (const [index, topic] of topics.entries()) {
      const { partitions = [] } = commits.find((each) => each.topic === topic) ?? {};
      const committed = new Map(partitions.map(({ partition, offset }) => [partition, BigInt(offset)]));
      for (const { partition, low, high } of ends[index] ?? []) {
        lag += this.lagOf(`${partition} ${topic}`, committed.get(partition) ?? -1n, BigInt(low), BigInt(high));
      }
    }
    return { lag, finished: this.finished, consumers: await consumers, maxConsumers: ends.flat().length };
  }

  private lagOf(id: string, committed: bigint, low: bigint, high: bigint): number {
    const before = this.positions.get(id);
    const position = committed >= 0n ? committed : (before ?? (this.fromBeginning ? low : high));
    this.positions.set(id, position);
    if (before !== undefined && position > before) this.finished += Number(position - before);
    // Messages that retention has removed no longer count as lag.
    return Math.max(0, Number(high - (position > low ? position : low)));
  }

  /** A failure is ignored, since the lag is still useful if the group cannot be described. */
  private countMembers(): Promise<number | undefined> {
    return this.client.describeGroups([this.groupId]).then(
      ({ groups }) => groups[0]?.members.length,
      () => undefined,
    );
  }
}
