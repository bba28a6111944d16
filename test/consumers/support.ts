import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect } from 'vitest';
import { kill, start, until } from '../support/processes.js';
import { startRelay } from '../support/relay.js';
import { RABBITMQ_START_MS, rabbitClient, range, startRabbit } from './brokers.js';

const idOf = (message) => Number(message.message?.value ?? message.content ?? message.Body);

export const QUICK_RETRY = { attempts: 3, baseDelay: 5, maxDelay: 20 };

/** Runs RabbitMQ around a suite, and gives `use` its `server`, a `client`, and a confirm channel as `admin`. */
export function withRabbit(use) {
  let server;
  let client;
  beforeAll(async () => {
    server = await startRabbit();
    client = await rabbitClient(server.port);
    use({ server, client, admin: await client.createConfirmChannel() });
  }, 2 * RABBITMQ_START_MS);
  afterAll(async () => {
    await client?.close();
    await server?.stop();
  });
}

/** Wraps `work` in a handler that records the messages that it is given. */
export function recorder(work: (id: number, context, message) => unknown = () => {}) {
  const record = {
    started: [] as number[],
    finished: [] as number[],
    inFlight: 0,
    most: 0,
    async handler(message, context) {
      record.started.push(idOf(message));
      record.most = Math.max(record.most, ++record.inFlight);
      try {
        await work(idOf(message), context, message);
        record.finished.push(idOf(message));
      } finally {
        record.inFlight--;
      }
    },
  };
  return record;
}

export function latch() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export const sorted = (ids: Iterable<number>) => [...ids].sort((a, b) => a - b);

/** Keeps a consumer's errors off the console, and returns its broker errors. */
export function hush(consumer) {
  const errors: Error[] = [];
  consumer.on('failure', () => {});
  consumer.on('error', ({ error }) => errors.push(error));
  return errors;
}

const concurrency = 3;

/** Kills a consumer of the queue while all its slots are busy, and resolves to the messages that it had finished. */
export async function killAtWork(queue) {
  const script = fileURLToPath(new URL('doomed.js', import.meta.url));
  const job = JSON.stringify({ ...queue, concurrency, hangFrom: 10 });
  const child = start(process.execPath, [script, job], { stdio: ['ignore', 'pipe', 'inherit'] });
  const printed = { finished: [], hanging: [] };
  createInterface(child.stdout).on('line', (line) => printed[line.split(' ')[0]].push(Number(line.split(' ')[1])));
  await until(() => printed.hanging.length >= concurrency);
  // This is long enough for the consumer to acknowledge what it has finished, or wrongly to acknowledge more.
  await sleep(1200);
  await kill(child);
  expect(printed.hanging).toHaveLength(concurrency);
  return printed.finished;
}

/**
 * Kills one consumer of a queue of `count` messages, and then cuts the next consumer's connections twice while it
 * works. `open` creates that consumer on a port, with the options that it is given.
 */
export async function survivesKillAndCut({ count, open, ...queue }) {
  const finished = await killAtWork(queue);
  const relay = await startRelay(queue.port);
  const record = recorder(async () => {
    if ([5, 20].includes(record.started.length)) relay.cut();
    await sleep(10);
  });
  const consumer = await open(relay.port, { handler: record.handler, gate: { concurrency } });
  hush(consumer);
  const handled = () => new Set([...finished, ...record.finished]);
  await until(() => handled().size === count);
  await consumer.stop();
  relay.close();
  expect(sorted(handled())).toEqual(range(count));
  expect(record.started.length).toBeGreaterThan(20);
  expect(record.most).toBeLessThanOrEqual(concurrency);
}
