import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { freePort, kill, start, until } from '../test/support/processes.js';
import { report } from './lib/harness.js';

const script = (name) => fileURLToPath(new URL(`consumers-${name}.js`, import.meta.url));

async function startStandIn() {
  const port = await freePort();
  const server = start(process.execPath, [script('sqs'), port]);
  const headers = { 'x-amz-target': 'AmazonSQS.ListQueues' };
  await until(() => fetch(`http://127.0.0.1:${port}`, { method: 'POST', headers, body: '{}' }));
  return { port, stop: () => kill(server) };
}

/** Starts the servers that are named, and gives `use` a function for each, which runs a job on it. */
async function onServers(names, use) {
  const { startKafka, startRabbit, startSqs } = await import('../test/consumers/brokers.js');
  const kinds = {
    Kafka: ['kafka', startKafka],
    RabbitMQ: ['rabbitmq', startRabbit],
    'SQS stand-in': ['sqs', startStandIn],
    moto: ['sqs', startSqs],
  };
  const servers = await Promise.all(names.map((name) => kinds[name][1]()));
  // If one job fails, those beside it would go on reconnecting.
  const jobs = new AbortController();
  const runnerOf = (name, index) => async (job) => {
    const argument = JSON.stringify({ ...job, broker: kinds[name][0], port: servers[index].port });
    const args = ['--expose-gc', script('worker'), argument];
    return JSON.parse(
      (await promisify(execFile)(process.execPath, args, { timeout: 300_000, signal: jobs.signal })).stdout,
    );
  };
  try {
    await use(Object.fromEntries(names.map((name, index) => [name, runnerOf(name, index)])));
  } finally {
    jobs.abort();
    await Promise.all(servers.map((server) => server.stop()));
  }
}

const RATE = { unit: 'messages/s', digits: 0 };

/** A handler that does nothing, beside the bare client with as many messages at once. */
export function consumers() {
  return onServers(['Kafka', 'RabbitMQ', 'SQS stand-in'], async (on) => {
    const { headgate, ...bare } = await on.Kafka({ work: 'idleInGroups', count: 200_000 });
    for (const [name, rate] of Object.entries(bare)) report('Kafka', { headgate, [name]: rate }, RATE);
    for (const [name, slots, count] of [
      ['RabbitMQ', 10, 10_000],
      ['RabbitMQ', 200, 20_000],
      ['SQS stand-in', 10, 3000],
      ['SQS stand-in', 100, 5000],
    ]) {
      report(`${name}, ${slots} slots`, await on[name]({ work: 'idle', slots, count }), RATE);
    }
  });
}

/** Ten slots, and one message in ten takes 20 times as long. */
export function uneven() {
  return onServers(['moto', 'SQS stand-in'], async (on) => {
    for (const [name, run] of Object.entries(on)) {
      report(`${name}, 25 and 500 ms`, await run({ work: 'uneven', slots: 10, count: 150, ms: 25, rounds: 1 }), RATE);
    }
  });
}

/** 100,000 messages of 100 bytes wait, and a limiter sets the rate. */
export function backlog(seconds = 10) {
  return onServers(['Kafka', 'RabbitMQ', 'SQS stand-in'], async (on) => {
    const runs = Object.entries(on);
    const names = await Promise.all(runs.map(([, run]) => run({ work: 'fill', count: 100_000, bytes: 100 })));
    const measure = async ([title, run], index) => {
      const { share, megabytes } = await run({ work: 'backlog', name: names[index], rate: 400, ms: 5, seconds });
      report(`${title}, 400 a second`, { headgate: share }, { unit: '% of the set rate' });
      const sizes = Object.entries(megabytes).map(([when, size]) => `${when} ${size.toFixed(1)}`);
      console.log(`${title}, memory in use (MB): ${sizes.join(', ')}`);
    };
    await Promise.all(runs.map(measure));
  });
}

/** A producer five times as fast as its consumer, behind a throttle. */
export function throttle() {
  return onServers(['Kafka', 'RabbitMQ', 'SQS stand-in', 'moto'], async (on) => {
    const job = { work: 'throttled', slots: 4, ms: 100, high: 200, seconds: 8 };
    const measure = async (name, options) => {
      const { most, last, busy } = await on[name]({ ...job, options });
      const title = options ? `${name}, prefetch ${options.prefetch}` : name;
      console.log(`${title}, high mark ${job.high}: most lag ${most}, last ${last}, consumer ${busy.toFixed(1)}% busy`);
    };
    await Promise.all(['Kafka', 'RabbitMQ', 'SQS stand-in'].map((name) => measure(name)));
    await measure('moto');
    await measure('moto', { prefetch: job.slots });
  });
}
