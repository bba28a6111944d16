// The brokers of tests and benchmarks, each on a free loopback port, and clients for them.
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { connect as connectSocket } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { CreateQueueCommand, ListQueuesCommand, SendMessageBatchCommand, SQSClient } from '@aws-sdk/client-sqs';
import { connect } from 'amqplib';
import kafkajs, { Kafka, logLevel } from 'kafkajs';
import { findProgram, requirePackage } from '../../scripts/programs.js';
import { freePort, kill, start, until } from '../support/processes.js';

export const RABBITMQ = findProgram('rabbitmq-server');
export const KCAT = findProgram('kcat');
export const MOTO = findProgram('moto_server');

process.env.KAFKAJS_NO_PARTITIONER_WARNING = '1';
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

export const range = (count, from = 0) => Array.from({ length: count }, (_, i) => from + i);

/** It starts in four seconds on a quiet machine, and in nearly a minute on a busy one. */
export const RABBITMQ_START_MS = 180_000;

export async function startRabbit() {
  const dir = mkdtempSync(join(tmpdir(), 'headgate-'));
  const [port, distribution, mapper] = [await freePort(), await freePort(), await freePort()];
  const config = [`listeners.tcp.1 = 127.0.0.1:${port}`, 'distribution.listener.interface = 127.0.0.1'];
  writeFileSync(join(dir, 'rabbitmq.conf'), [...config, 'disk_free_limit.absolute = 1MB'].join('\n'));
  writeFileSync(join(dir, 'plugins'), '[].');
  const env = {
    PATH: `${dirname(RABBITMQ)}:${process.env.PATH}`,
    HOME: dir,
    LANG: 'C.UTF-8',
    ERL_EPMD_ADDRESS: '127.0.0.1',
    ERL_EPMD_PORT: mapper,
    ERL_AFLAGS: '-kernel inet_dist_use_interface {127,0,0,1}',
    // The broker would look for consumer timeouts only once a minute, and retry a dead letter only every three.
    RABBITMQ_SERVER_START_ARGS:
      '-rabbit channel_tick_interval 200 -rabbit dead_letter_worker_publisher_confirm_timeout 500',
    RABBITMQ_NODENAME: 'headgate@localhost',
    RABBITMQ_DIST_PORT: distribution,
    RABBITMQ_CONFIG_FILE: join(dir, 'rabbitmq.conf'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(dir, 'plugins'),
    RABBITMQ_MNESIA_BASE: dir,
    RABBITMQ_LOG_BASE: dir,
    // With this the script becomes the server, and so can be killed as one.
    RABBITMQ_ALLOW_INPUT: 'true',
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '-noinput +sbwt none +sbwtdcpu none +sbwtdio none',
  };
  // Erlang would otherwise start its port mapper as a daemon, and leave it running.
  const epmd = start('epmd', [], { env, stdio: 'ignore' });
  const server = start(RABBITMQ, [], { env, cwd: dir, stdio: 'ignore' });
  const accepts = () => rabbitClient(port, false).then((client) => client.close().then(() => true));
  async function stop() {
    await Promise.all([kill(server), kill(epmd)]);
    rmSync(dir, { recursive: true, force: true });
  }
  await until(accepts, 'RabbitMQ', RABBITMQ_START_MS).catch((error) => stop().then(() => Promise.reject(error)));
  return {
    port,
    control: (...args) => promisify(execFile)(join(dirname(RABBITMQ), 'rabbitmqctl'), args, { env, cwd: dir }),
    stop,
  };
}

export async function rabbitClient(port, recovery = { initialDelay: 20 }) {
  const client = await connect(`amqp://127.0.0.1:${port}`, { recovery, noDelay: true });
  return client.on('error', () => {});
}

export async function fillRabbit(client, queue, bodies, options = {}) {
  const channel = await client.createConfirmChannel();
  await channel.assertQueue(queue, options);
  for (const body of bodies) channel.sendToQueue(queue, Buffer.from(`${body}`));
  await channel.waitForConfirms();
  await channel.close();
}

/** librdkafka's test cluster, which speaks Kafka's protocol. It makes a topic, of four partitions, on first use. */
export async function startKafka() {
  // The cluster takes the place of the broker that is named, and lives until kcat's input ends.
  const args = ['-P', '-t', 'unused', '-b', '127.0.0.1:1', '-X', 'test.mock.num.brokers=1'];
  const server = start(KCAT, args, { stdio: ['pipe', 'ignore', 'pipe'] });
  let printed = '';
  server.stderr.on('data', (chunk) => {
    printed += chunk;
  });
  const port = await until(() => Number(/replaced with 127\.0\.0\.1:(\d+)\s/.exec(printed)?.[1]), 'the test cluster');
  return { port, stop: () => kill(server) };
}

/** Every connection goes to `port`, which may be a relay, whatever address the broker gives as its own. */
export function kafkaClient(port, options = {}) {
  return new Kafka({
    ...options,
    brokers: [`127.0.0.1:${port}`],
    logLevel: logLevel.NOTHING,
    connectionTimeout: 10_000,
    socketFactory: ({ onConnect }) => connectSocket({ host: '127.0.0.1', port, noDelay: true }, onConnect),
  });
}

/** The test cluster refuses a member that asks for its partitions after the leader has assigned them. */
function patientAssigner(context) {
  const assigner = kafkajs.PartitionAssigners.roundRobin(context);
  const assign = (group) => sleep(group.members.length > 1 ? 700 : 0).then(() => assigner.assign(group));
  return { ...assigner, assign };
}

/** The test cluster takes nearly the whole session timeout over each rebalance. */
export async function kafkaConsumer(port, topic, options = {}) {
  const timing = { sessionTimeout: 4000, heartbeatInterval: 300, maxWaitTimeInMs: 100 };
  const client = kafkaClient(port).consumer({
    groupId: topic,
    partitionAssigners: [patientAssigner],
    ...timing,
    ...options,
  });
  await client.connect();
  await client.subscribe({ topics: [topic], fromBeginning: true });
  return client;
}

/** Returns Confluent's client, through its KafkaJS-like API. */
export function confluentClient(port) {
  const { KafkaJS } = requirePackage('@confluentinc/kafka-javascript');
  return new KafkaJS.Kafka({ kafkaJS: { brokers: [`127.0.0.1:${port}`], logLevel: KafkaJS.logLevel.NOTHING } });
}

export async function confluentConsumer(port, topic, { sessionTimeout = 4000 } = {}) {
  const timing = { sessionTimeout, heartbeatInterval: 300, maxWaitTimeInMs: 100 };
  const client = confluentClient(port).consumer({ kafkaJS: { groupId: topic, fromBeginning: true, ...timing } });
  await client.connect();
  await client.subscribe({ topics: [topic] });
  return client;
}

/** Body `n` goes to partition `n % partitions`. The test cluster gives a fetch only what one send brought. */
export async function fillKafka(producer, topic, bodies, partitions = 4) {
  for (let at = 0; at < bodies.length; at += 20_000) {
    const messages = bodies
      .slice(at, at + 20_000)
      .map((body) => ({ value: `${body}`, partition: parseInt(body, 10) % partitions }));
    await producer.send({ topic, messages });
  }
}

/** moto, which imitates SQS. */
export async function startSqs() {
  const port = await freePort();
  const server = start(MOTO, ['-H', '127.0.0.1', '-p', `${port}`]);
  const client = sqsClient(port);
  await until(() => client.send(new ListQueuesCommand({})), 'moto');
  client.destroy();
  return { port, stop: () => kill(server) };
}

/** All is given that the SDK would otherwise look for in files or ask the machine's metadata service. */
export function sqsClient(port) {
  return new SQSClient({
    endpoint: `http://127.0.0.1:${port}`,
    useQueueUrlAsEndpoint: false,
    region: 'us-east-1',
    defaultsMode: 'legacy',
    credentials: { accessKeyId: 'test', secretAccessKey: 'test' },
  });
}

/** Makes the queue, and returns its URL. `fieldsOf` adds to each message. */
export async function fillSqs(client, QueueName, bodies, { Attributes, fieldsOf } = {}) {
  const { QueueUrl } = await client.send(new CreateQueueCommand({ QueueName, Attributes }));
  for (let at = 0; at < bodies.length; at += 10) {
    const Entries = bodies
      .slice(at, at + 10)
      .map((body, i) => ({ Id: `${i}`, MessageBody: `${body}`, ...fieldsOf?.(body) }));
    await client.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
  }
  return QueueUrl;
}
