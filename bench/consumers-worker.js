// One measurement on one broker, printed as JSON.
import { setTimeout as sleep } from 'node:timers/promises';
import { Consumer } from 'sqs-consumer';
import { createLimiter } from '../dist/index.js';
import { range } from '../test/consumers/brokers.js';
import { drivers } from './consumers-drivers.js';
import { compare } from './lib/harness.js';

const { work, broker, port, ...job } = JSON.parse(process.argv[2]);
const driver = await drivers[broker](port);
const { consume, createThrottle } = driver.library;
const ROUNDS = 5;
let queues = 0;

async function filled(bodies) {
  const name = `${work}-${process.pid}-${queues++}`;
  await driver.fill(name, bodies);
  return name;
}

/** A handler around `work`, and its messages a second from the first start to the last end. */
function timed(count, work) {
  let [startedAt, done, resolve] = [undefined, 0, undefined];
  const rate = new Promise((settle) => {
    resolve = settle;
  });
  async function handler(message) {
    startedAt ??= performance.now();
    if (work !== undefined) await work(message);
    if (++done === count) resolve((1000 * count) / (performance.now() - startedAt));
  }
  return { handler, rate };
}

async function headgate(name, slots, handler) {
  const consumer = consume({ ...(await driver.source(name)), gate: { concurrency: slots }, handler });
  return () => consumer.stop();
}

function race(contenders, { count, slots, rounds = ROUNDS }, work) {
  const measure = async (name) => {
    const { handler, rate } = timed(count, work);
    const stop = await contenders[name](await filled(range(count)), slots, handler);
    await rate;
    // The last acknowledgement goes first. What is left of stopping is an idle long poll.
    await sleep(10);
    void stop();
    return rate;
  };
  return compare(Object.keys(contenders), measure, rounds);
}

function memory() {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / 2 ** 20;
}

const works = {
  idle: () => race({ headgate, 'bare client': driver.bare }, job),

  /** Joining a group takes seconds, so all join at once, paused, and are resumed one at a time. */
  async idleInGroups() {
    const topic = await filled(range(job.count));
    const runs = {
      headgate: (client, handler) => consume({ client, handler }),
      eachMessage: (client, eachMessage) => client.run({ eachMessage }),
      eachBatch: (client, handler) =>
        client.run({
          async eachBatch({ batch }) {
            for (const message of batch.messages) await handler(message);
          },
        }),
    };
    const join = async (name, round) => {
      const { client } = await driver.source(topic, { groupId: `${topic}-${name}-${round}` });
      const { handler, rate } = timed(job.count);
      const joined = new Promise((resolve) =>
        client.on('consumer.group_join', () => resolve(client.pause([{ topic }]))),
      );
      runs[name](client, handler);
      await joined;
      return { name, client, rate };
    };
    const members = await Promise.all(
      Object.keys(runs).flatMap((name) => range(ROUNDS).map((round) => join(name, round))),
    );
    const measure = (name) => {
      const [{ client, rate }] = members.splice(
        members.findIndex((member) => member.name === name),
        1,
      );
      client.resume([{ topic }]);
      return rate;
    };
    return compare(Object.keys(runs), measure, ROUNDS);
  },

  uneven() {
    async function peer(name, batchSize, handleMessage) {
      const { client, queueUrl } = driver.source(name);
      const consumer = Consumer.create({
        sqs: client,
        queueUrl,
        batchSize,
        waitTimeSeconds: 1,
        handleMessageBatch: (messages) => Promise.all(messages.map(handleMessage)).then(() => messages),
      });
      consumer.start();
      return () => consumer.stop();
    }
    return race({ headgate, 'sqs-consumer': peer }, job, ({ Body }) => sleep(Body % 10 === 0 ? 20 * job.ms : job.ms));
  },

  fill: () => filled(range(job.count).map((id) => `${id}`.padEnd(job.bytes))),

  async backlog() {
    await driver.fill(job.name, []);
    const source = await driver.source(job.name);
    const before = memory();
    const limiter = createLimiter({ limit: job.rate, per: '1s', burst: job.rate / 10 });
    const consumer = consume({ ...source, limiter, handler: () => sleep(job.ms) });
    await new Promise((resolve) => consumer.on('handled', resolve));
    await sleep(2000);
    const samples = [];
    for (let second = 0; second <= job.seconds; second++) {
      samples.push({ at: performance.now(), ...consumer.stats(), megabytes: memory() - before });
      if (second < job.seconds) await sleep(1000);
    }
    const [first, last] = [samples[0], samples.at(-1)];
    return {
      share: (100_000 * (last.handled - first.handled)) / (last.at - first.at) / job.rate,
      megabytes: {
        first: first.megabytes,
        most: Math.max(...samples.map((each) => each.megabytes)),
        last: last.megabytes,
      },
    };
  },

  async throttled() {
    const { slots, ms, high, seconds } = job;
    const name = await filled(range(1));
    const throttle = createThrottle({ monitor: driver.monitor(name), high, ...driver.throttleOptions });
    let [sent, started, most, busyMs, from] = [1, 0, 0, 0, Infinity];
    const consumer = consume({
      ...(await driver.source(name)),
      ...job.options,
      gate: { concurrency: slots },
      async handler() {
        const startedAt = performance.now();
        started++;
        await sleep(ms);
        busyMs += Math.max(0, Math.min(performance.now(), from + 1000 * seconds) - Math.max(startedAt, from));
      },
    });
    await new Promise((resolve) => consumer.on('handled', resolve));
    from = performance.now() + 2000;
    // Five times what the consumer takes in one handler's time, as five sends.
    for (let due = performance.now(); due < from + 1000 * seconds + 2 * ms; ) {
      await throttle.wait({ cost: slots });
      await driver.send(name, range(slots, sent));
      sent += slots;
      most = Math.max(most, sent - started);
      due = Math.max(due + ms / 5, performance.now());
      await sleep(due - performance.now());
    }
    return { most, last: sent - started, busy: busyMs / (10 * slots * seconds) };
  },
};

process.stdout.write(JSON.stringify(await works[work]()), () => process.exit());
