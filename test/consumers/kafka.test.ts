import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { hasConfluent } from '../../scripts/confluent.js';
import { consume, monitorLag } from '../../src/consumers/kafka/index.js';
import { createLimiter } from '../../src/index.js';
import { until } from '../support/processes.js';
import { startRelay } from '../support/relay.js';
import {
  confluentClient,
  confluentConsumer,
  fillKafka,
  KCAT,
  kafkaClient,
  kafkaConsumer,
  range,
  startKafka,
} from './brokers.js';
import { hush, killAtWork, latch, QUICK_RETRY, recorder, sorted, survivesKillAndCut } from './support.js';

const CLIENTS = [
  { name: 'KafkaJS', isThere: true, kafkaOf: kafkaClient, consumerOf: kafkaConsumer },
  { name: "Confluent's client", isThere: hasConfluent(), kafkaOf: confluentClient, consumerOf: confluentConsumer },
];

describe.concurrent.each(CLIENTS)('Kafka through $name', ({ name, isThere, kafkaOf, consumerOf }) => {
  if (!KCAT || !isThere) return it.skip('needs programs that are missing');
  const isKafkaJs = name === 'KafkaJS';
  let server;
  let producer;
  let admin;
  /** These two are of the client under test, while the test's own calls go through KafkaJS. */
  let own;
  beforeAll(async () => {
    server = await startKafka();
    const kafka = kafkaClient(server.port);
    [producer, admin] = [kafka.producer(), kafka.admin()];
    own = { producer: kafkaOf(server.port).producer(), admin: kafkaOf(server.port).admin() };
    await Promise.all([producer, admin, own.producer, own.admin].map((client) => client.connect()));
  });
  afterAll(async () => {
    await Promise.all([producer, admin, own?.producer, own?.admin].map((client) => client?.disconnect()));
    await server?.stop();
  });

  /** Resolves to the group's commit in each partition, with 0 for none. */
  async function commits(topic) {
    const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
    return partitions.sort((a, b) => a.partition - b.partition).map(({ offset }) => Math.max(0, Number(offset)));
  }
  async function run(topic, options, clientOptions = {}) {
    const client = await consumerOf(server.port, topic, clientOptions);
    const consumer = consume({ client, retry: QUICK_RETRY, ...options });
    return Object.assign(consumer, { client, errors: hush(consumer) });
  }
  const inPartition = (ids, partition) => ids.filter((id) => id % 4 === partition);

  it.runIf(isKafkaJs)('handles every message, with a consumer killed and the connection cut', async () => {
    await fillKafka(producer, 'kill', range(60));
    const open = async (port, options) => consume({ client: await kafkaConsumer(port, 'kill'), ...options });
    await survivesKillAndCut({ broker: 'kafka', port: server.port, name: 'kill', count: 60, open });
  });

  // Confluent's client connects to the address that the broker gives as its own, so no relay can cut its connection.
  it.runIf(!isKafkaJs)('handles every message, with a consumer killed', async () => {
    await fillKafka(producer, 'kill', range(60));
    const finished = await killAtWork({ broker: 'kafka', client: 'confluent', port: server.port, name: 'kill' });
    const record = recorder();
    const consumer = await run('kill', { handler: record.handler });
    await until(() => new Set([...finished, ...record.finished]).size === 60);
    await consumer.stop();
    expect(await commits('kill')).toEqual([15, 15, 15, 15]);
  });

  it('resumes every partition after a rebalance while they are paused, and commits no unfinished offset', async () => {
    await fillKafka(producer, 'rebalance', range(200));
    const slow = latch();
    const record = recorder((id) => id >= 20 && slow.opened);
    const first = await run('rebalance', { handler: record.handler, high: 10 });
    await until(() => first.client.paused()[0]?.partitions.length === 4);
    const second = await run('rebalance', { handler: record.handler, high: 10 });
    await until(() => [first, second].every(({ client }) => client.paused()[0]?.partitions.length === 2));
    expect(await commits('rebalance')).toEqual([5, 5, 5, 5]);
    // The first consumer now gets back the partitions that were paused when it lost them.
    await second.stop({ maxWait: 0 });
    slow.open();
    await until(() => new Set(record.finished).size === 200);
    await until(async () => `${await commits('rebalance')}` === '50,50,50,50');
    await first.stop();
  });

  it('keeps its session, and the other partitions going, while one message outlasts the session timeout', async () => {
    await fillKafka(producer, 'slow', range(40));
    const slow = latch();
    const record = recorder((id) => id === 4 && slow.opened);
    const consumer = await run('slow', { handler: record.handler }, { sessionTimeout: 6000 });
    await until(() => record.finished.length === 31);
    let joins = 0;
    if (isKafkaJs) consumer.client.on('consumer.group_join', () => joins++);
    await sleep(7500);
    await fillKafka(producer, 'slow', range(40, 40));
    await until(async () => `${await commits('slow')}` === '1,20,20,20');
    slow.open();
    await until(() => record.finished.length === 80);
    await consumer.stop();
    expect([sorted(record.started), joins]).toEqual([range(80), 0]);
    expect(await commits('slow')).toEqual([20, 20, 20, 20]);
  });

  it('keeps order and its marks under a limiter, and commits exactly what it finished on stop', async () => {
    await fillKafka(producer, 'marks', range(4000));
    const record = recorder((id, { attempt }) => id % 37 === 0 && attempt === 1 && Promise.reject(new Error()));
    const limiter = createLimiter({ limit: 100, per: '1s', burst: 5 });
    const options = { handler: record.handler, limiter, high: 40, low: 10 };
    const consumer = await run('marks', options, { sessionTimeout: 30_000 });
    // Confluent's client gives at most 32 messages at a time, so it may never need pausing.
    await until(() => !isKafkaJs || consumer.client.paused()[0]?.partitions.length === 4);
    await until(() => record.finished.length > 500 && consumer.stats().held <= 4 * 41);
    await consumer.stop();
    const lists = range(4).map((partition) => inPartition(record.finished, partition));
    for (const [partition, ids] of lists.entries()) expect(ids).toEqual(inPartition(range(4 * ids.length), partition));
    expect(await commits('marks')).toEqual(lists.map((ids) => ids.length));
  });

  it('passes over no message that stops found waiting for the limiter', async () => {
    await fillKafka(producer, 'spent', range(12));
    const record = recorder();
    const limiter = createLimiter({ limit: 5, per: '1d' });
    for (const _stop of range(2)) {
      const consumer = await run('spent', { handler: record.handler, limiter });
      await until(() => record.finished.length === 5 && consumer.stats().held >= (isKafkaJs ? 7 : 1));
      await consumer.stop();
    }
    const consumer = await run('spent', { handler: record.handler });
    await until(() => record.finished.length === 12);
    await consumer.stop();
    expect(sorted(record.finished)).toEqual(range(12));
  });

  it('dead-letters to TOPIC.dead, and goes on', async () => {
    const messages = ['1', '2'].map((value) => ({ value, key: 'k', partition: 1, headers: { tenant: 'acme' } }));
    await producer.send({ topic: 'poison', messages });
    const record = recorder((id) => id === 1 && Promise.reject(new RangeError('no such order')));
    const consumer = await run('poison', { handler: record.handler, deadLetter: { producer: own.producer } });
    let dead;
    const reader = await run('poison.dead', { handler: ({ message }) => (dead = message) });
    await until(() => dead && record.finished.length === 1);
    await Promise.all([consumer.stop(), reader.stop()]);
    expect([record.started, `${dead.key} ${dead.value}`]).toEqual([[1, 1, 1, 2], 'k 1']);
    expect(Object.entries(dead.headers).map((entry) => entry.join('='))).toEqual([
      'tenant=acme',
      'x-headgate-error=RangeError: no such order',
      'x-headgate-topic=poison',
      'x-headgate-partition=1',
      'x-headgate-offset=0',
    ]);
    expect(await commits('poison')).toEqual([0, 2, 0, 0]);
  });

  it('with nowhere to dead-letter, keeps trying and passes nothing over', async () => {
    await fillKafka(producer, 'stuck', range(3), 1);
    const record = recorder((id) => id === 1 && Promise.reject(new Error()));
    const consumer = await run('stuck', { handler: record.handler });
    await until(() => consumer.stats().failed > 10);
    await consumer.stop();
    expect([record.finished, await commits('stuck')]).toEqual([[0], [1, 0, 0, 0]]);
  });

  it.runIf(isKafkaJs)('pins the position of a group that starts from the end, before it handles anything', async () => {
    await fillKafka(producer, 'latest', range(3), 1);
    const client = kafkaClient(server.port).consumer({ groupId: 'latest', maxWaitTimeInMs: 100 });
    await client.subscribe({ topics: ['latest'] });
    const fetched = new Promise((resolve) => client.on('consumer.fetch', resolve));
    const record = recorder(() => latch().opened);
    const consumer = consume({ client, handler: record.handler });
    await fetched;
    await fillKafka(producer, 'latest', [3], 1);
    await until(() => record.inFlight === 1);
    expect([record.started, await commits('latest')]).toEqual([[3], [3, 0, 0, 0]]);
    await consumer.stop({ maxWait: 0 });
  });

  it.runIf(isKafkaJs)('leaves no client restarting, when it is stopped while the broker is out of reach', async () => {
    const relay = await startRelay(server.port);
    const retry = { retries: 1, initialRetryTime: 50 };
    const client = kafkaClient(relay.port, { retry }).consumer({ groupId: 'unreachable', retry });
    await client.subscribe({ topics: ['unreachable'] });
    let crashes = 0;
    client.on('consumer.crash', () => crashes++);
    relay.close();
    const consumer = consume({ client, handler() {} });
    hush(consumer);
    await consumer.stop();
    await until(() => crashes > 0);
    await sleep(2000);
    expect(crashes).toBe(1);
  });

  it.runIf(isKafkaJs)('fails on a client that is running already', async () => {
    const client = await kafkaConsumer(server.port, 'taken');
    await client.run({ eachMessage: async () => {} });
    await expect(consume({ client, handler() {} }).done).rejects.toThrow('is running already');
  });

  // The test cluster answers neither the metadata request of Confluent's admin client, nor its request for a group.
  it.runIf(!isKafkaJs)('fails to read lag without crashing the process', async () => {
    const monitor = monitorLag({ client: own.admin, groupId: 'lagging', topics: ['lagging'] });
    monitor.on('error', () => {});
    await expect(monitor.read()).rejects.toThrow(/Timed out|no lag/);
    await monitor.close();
  });

  it.runIf(isKafkaJs)('reads lag from commits, and needs no more consumers than partitions', async () => {
    await fillKafka(producer, 'lagging', range(100));
    const options = { client: own.admin, groupId: 'lagging', topics: ['lagging'], consumerRate: 0.01, consumers: 1 };
    const [fromStart, fromEnd] = [
      monitorLag({ ...options, fromBeginning: true }),
      monitorLag({ ...options, consumers: undefined }),
    ];
    expect(await fromStart.read()).toMatchObject({ lag: 100, consumersNeeded: 4 });
    expect(await fromEnd.read()).toMatchObject({ lag: 0 });
    const consumer = await run('lagging', { handler: recorder((id) => id >= 40 && latch().opened).handler });
    await until(async () => (await fromStart.read()).lag === 60 && (await fromEnd.read()).lag === 60);
    await Promise.all([consumer.stop({ maxWait: 0 }), fromStart.close(), fromEnd.close()]);
  });
});
