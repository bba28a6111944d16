import { setTimeout as sleep } from 'node:timers/promises';
import { GetQueueAttributesCommand, ReceiveMessageCommand, SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { consume, createThrottle, monitorLag } from '../../src/consumers/sqs/index.js';
import { createLimiter, RejectedError } from '../../src/index.js';
import { until } from '../support/processes.js';
import { fillSqs, MOTO, range, sqsClient, startSqs } from './brokers.js';
import { hush, latch, QUICK_RETRY, recorder, sorted, survivesKillAndCut } from './support.js';

const FIFO = { FifoQueue: 'true', ContentBasedDeduplication: 'true' };

describe.skipIf(!MOTO).concurrent('SQS', () => {
  let server;
  let client;
  beforeAll(async () => {
    server = await startSqs();
    client = sqsClient(server.port);
  });
  afterAll(async () => {
    client?.destroy();
    await server?.stop();
  });

  const attributes = async (QueueUrl) =>
    (await client.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }))).Attributes;
  async function counts(queueUrl) {
    const { ApproximateNumberOfMessages: visible, ApproximateNumberOfMessagesNotVisible: hidden } =
      await attributes(queueUrl);
    return { visible: Number(visible), hidden: Number(hidden) };
  }
  async function receive(QueueUrl) {
    const options = { QueueUrl, MessageAttributeNames: ['All'], AttributeNames: ['All' as const] };
    return (await client.send(new ReceiveMessageCommand(options))).Messages?.[0];
  }
  /** Creates a queue with a redrive policy. The messages of a FIFO queue all belong to one group. */
  async function withRedrive(name, bodies, maxReceiveCount) {
    const fifo = name.endsWith('.fifo') && { Attributes: FIFO, fieldsOf: () => ({ MessageGroupId: 'g' }) };
    const dead = await fillSqs(client, `dead-${name}`, [], { ...fifo });
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: (await attributes(dead)).QueueArn, maxReceiveCount });
    const Attributes = { ...fifo.Attributes, RedrivePolicy };
    return { queueUrl: await fillSqs(client, name, bodies, { ...fifo, Attributes }), dead };
  }
  function run(queueUrl, options) {
    const consumer = consume({ client, queueUrl, waitTime: '1s', retry: QUICK_RETRY, ...options });
    return Object.assign(consumer, { errors: hush(consumer) });
  }

  it('handles every message, with a consumer killed and the connection cut', async () => {
    const queueUrl = await fillSqs(client, 'kill', range(50));
    const open = (port, options) =>
      consume({ client: sqsClient(port), queueUrl, visibilityTimeout: '2s', waitTime: '1s', ...options });
    await survivesKillAndCut({ broker: 'sqs', port: server.port, name: queueUrl, count: 50, open });
  });

  it('keeps nine slots working, and the slow message hidden past its visibility timeout', async () => {
    const queueUrl = await fillSqs(client, 'slow', range(60));
    const slow = latch();
    const record = recorder((id) => (id === 0 ? slow.opened : sleep(5)));
    const consumer = run(queueUrl, { handler: record.handler, visibilityTimeout: '6s' });
    await until(() => record.started.includes(0));
    await Promise.all([sleep(7000), until(() => record.finished.length === 59)]);
    slow.open();
    await consumer.stop();
    expect(sorted(record.started)).toEqual(range(60));
    expect(record.most).toBe(10);
    expect(await counts(queueUrl)).toEqual({ visible: 0, hidden: 0 });
  });

  it('receives only as many as the gate and the limiter have room for', async () => {
    const queueUrl = await fillSqs(client, 'room', range(20));
    const slow = latch();
    const gated = run(queueUrl, { handler: () => slow.opened, gate: { concurrency: 3 } });
    const limited = run(queueUrl, { handler() {}, limiter: createLimiter({ limit: 2, per: '1h' }) });
    await until(() => gated.stats().inFlight === 3 && limited.stats().handled === 2);
    await sleep(1000);
    await limited.stop();
    expect(limited.stats().handedBack).toBe(0);
    expect(await counts(queueUrl)).toEqual({ visible: 15, hidden: 3 });
    await gated.stop({ maxWait: 0 });
    expect(await counts(queueUrl)).toEqual({ visible: 18, hidden: 0 });
  });

  it('keeps the order of each FIFO group, through failures', async () => {
    const fieldsOf = (id) => ({ MessageGroupId: `${id % 3}` });
    const queueUrl = await fillSqs(client, 'ordered.fifo', range(45), { Attributes: FIFO, fieldsOf });
    const record = recorder(async (id, { attempt }) => {
      await sleep((id * 7) % 11);
      if (id % 4 === 0 && attempt === 1) throw new Error();
    });
    const consumer = run(queueUrl, { handler: record.handler });
    await until(() => record.finished.length === 45);
    await consumer.stop();
    for (const group of range(3)) {
      expect(record.finished.filter((id) => id % 3 === group)).toEqual(range(15).map((i) => 3 * i + group));
    }
    expect(record.most).toBeLessThanOrEqual(3);
  });

  it.each(['', '.fifo'])('dead-letters a copy with its attributes%s', async (suffix) => {
    const MessageAttributes = { tenant: { DataType: 'String', StringValue: 'acme' } };
    const group = suffix ? { MessageGroupId: 'g' } : {};
    const options = { Attributes: suffix ? FIFO : {}, fieldsOf: () => ({ MessageAttributes, ...group }) };
    const queueUrl = await fillSqs(client, `poison${suffix}`, [1, 2], options);
    const dead = await fillSqs(client, `dead${suffix}`, [], options);
    const record = recorder((id) => id === 1 && Promise.reject(new Error()));
    const consumer = run(queueUrl, { handler: record.handler, deadLetter: { queueUrl: dead } });
    await until(() => consumer.stats().deadLettered === 1 && record.finished.length === 1);
    await consumer.stop();
    expect(await receive(dead)).toMatchObject({ Body: '1', MessageAttributes, Attributes: group });
    expect(await counts(queueUrl)).toEqual({ visible: 0, hidden: 0 });
  });

  it('leaves a message that is out of tries to the redrive policy', async () => {
    const { queueUrl, dead } = await withRedrive('redrive', [1], 2);
    const consumer = run(queueUrl, { handler: () => Promise.reject(new Error()) });
    expect(await until(() => receive(dead))).toMatchObject({ Body: '1' });
    await consumer.stop();
    expect(consumer.stats()).toMatchObject({ failed: 6, handedBack: 2, deadLettered: 0 });
  });

  it.each([
    ['key', 1, () => ({ limiter: createLimiter({ limit: 1, per: '1d' }), key: () => 'tenant', handler() {} })],
    ['pause', 2, () => ({ handler: () => Promise.reject(new RejectedError('rate-limited', 60_000)) })],
    ['handler', 2, () => ({ handler: () => latch().opened })],
  ])('redrives no message that stops found waiting for its %s', async (name, maxReceiveCount, optionsOf) => {
    const { queueUrl, dead } = await withRedrive(`waiting-${name}`, range(3), maxReceiveCount);
    const options = optionsOf();
    await options.limiter?.take('tenant');
    for (const _stop of range(4)) {
      const consumer = run(queueUrl, { ...options, gate: { concurrency: 3 } });
      await until(() => consumer.stats().held === 3);
      await consumer.stop({ maxWait: 0 });
      expect(consumer.errors).toEqual([]);
    }
    const record = recorder();
    const consumer = run(queueUrl, { handler: record.handler });
    await until(() => record.finished.length === 3);
    await consumer.stop();
    expect([sorted(record.finished), await counts(dead)]).toEqual([range(3), { visible: 0, hidden: 0 }]);
  });

  it.each([
    [2, 20],
    [1, 0],
  ])("with a maxReceiveCount of %i, handles %i messages behind a spent key's", async (maxReceiveCount, handled) => {
    const { queueUrl } = await withRedrive(`behind-spent-${maxReceiveCount}`, range(45), maxReceiveCount);
    const limiter = createLimiter({ limit: 100, per: '100d' });
    await limiter.take('spent', { cost: 100 });
    const consumer = run(queueUrl, { handler() {}, limiter, key: ({ Body }) => (Body < 25 ? 'spent' : 'other') });
    const expected = { handled, held: handled === 0 ? 10 : 25 };
    await until(() => consumer.stats().handled === handled && consumer.stats().held === expected.held);
    await sleep(300);
    expect(consumer.stats()).toMatchObject(expected);
    await consumer.stop();
  });

  it('leaves a waiting message to the redrive policy, and says so, if its copy is refused', async () => {
    const { queueUrl, dead } = await withRedrive('no-send', [1], 1);
    const send = (command, options) =>
      command instanceof SendMessageCommand ? Promise.reject(new Error('AccessDenied')) : client.send(command, options);
    const consumer = run(queueUrl, { client: { send }, handler: () => latch().opened });
    await until(() => consumer.stats().held === 1);
    await consumer.stop({ maxWait: 0 });
    expect([consumer.errors[0].message, await receive(queueUrl)]).toEqual([
      expect.stringContaining('redriven'),
      undefined,
    ]);
    expect(await receive(dead)).toMatchObject({ Body: '1' });
  });

  it('says so when the first message of a FIFO group has waited through its last receive', async () => {
    const { queueUrl } = await withRedrive('waited.fifo', [1], 2);
    const errors = [];
    for (const _stop of range(2)) {
      const consumer = run(queueUrl, { handler: () => latch().opened, gate: { concurrency: 1 } });
      await until(() => consumer.stats().held === 1);
      await consumer.stop({ maxWait: 0 });
      errors.push(consumer.errors.map(({ message }) => message));
    }
    expect(errors).toEqual([[], [expect.stringContaining('waited through its last receive')]]);
  });

  it('redrives only the failing message of a FIFO group, and not those behind it', async () => {
    const { queueUrl, dead } = await withRedrive('behind.fifo', range(8), 2);
    const record = recorder((id) => id === 3 && Promise.reject(new Error()));
    const consumer = run(queueUrl, { handler: record.handler });
    await until(async () => record.finished.length + (await counts(dead)).visible === 8);
    await consumer.stop();
    expect(record.finished).toEqual([0, 1, 2, 4, 5, 6, 7]);
  });

  it('reports a queue that is missing, and goes on once it is there', async () => {
    const queueUrl = (await fillSqs(client, 'other', [])).replace(/other$/, 'late');
    const record = recorder();
    const consumer = run(queueUrl, { handler: record.handler });
    await until(() => consumer.errors.length > 0);
    await fillSqs(client, 'late', [1]);
    await until(() => record.finished.length === 1);
    await consumer.stop();
    expect(consumer.errors[0].name).toMatch(/QueueDoesNotExist|NonExistentQueue/);
  });

  it('reads lag, and refuses a producer at the high mark', async () => {
    const monitor = monitorLag({ client, queueUrl: await fillSqs(client, 'lagging', range(12)) });
    const throttle = createThrottle({ monitor, high: 12, whenFull: 'reject' });
    await expect(throttle.wait()).rejects.toMatchObject({ reason: 'overloaded', retryAfterMs: 1000 });
    expect(monitor.stats().reading).toMatchObject({ lag: 12, consumersNeeded: undefined });
    await monitor.close();
  });
});
