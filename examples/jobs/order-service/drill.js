// Offers the service three times what its database can do, slows the database down for a while, and stops the service
// while it is busy.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { credentials, status } from '@grpc/grpc-js';
import { connect } from 'amqplib';
import { CONNECTIONS, QUERY_MS } from './database.js';
import { Orders } from './orders.js';

const CAPACITY = (CONNECTIONS * 1000) / QUERY_MS;
const CALLS_PER_SECOND = 3 * CAPACITY;
const CHECKOUT_EVERY = 12;
const MESSAGES = 2000;
const PHASES = { overloaded: 1, slow: 3, recovered: 1 };

export async function drill(brokerUrl, phaseSeconds) {
  const broker = await connect(brokerUrl);
  const channel = await broker.createConfirmChannel();
  const { queue } = await channel.assertQueue(`order-example-${process.pid}`);
  for (let i = 0; i < MESSAGES; i++) channel.sendToQueue(queue, Buffer.from(`${i}`));
  await channel.waitForConfirms();

  const service = fork(new URL('serve.js', import.meta.url), [brokerUrl, queue], { execArgv: [] });
  const exited = once(service, 'exit');
  const [{ port }] = await once(service, 'message');
  // It never retries, so every refusal shows.
  const orders = new Orders(`127.0.0.1:${port}`, credentials.createInsecure());
  const call = (method) =>
    new Promise((resolve) =>
      orders[method]({}, (error) => resolve({ method, code: status[error?.code ?? status.OK] })),
    );

  const calls = {};
  for (const [phase, slowdown] of Object.entries(PHASES)) {
    service.send({ slowdown });
    calls[phase] = await offer(call, phaseSeconds);
  }
  service.kill('SIGTERM');
  const [[consumer], [exitCode]] = await Promise.all([once(service, 'message'), exited]);

  const phases = {};
  for (const phase in calls) phases[phase] = tally(await Promise.all(calls[phase]));
  const { messageCount } = await channel.deleteQueue(queue);
  orders.close();
  await broker.close();
  const { openQueries, handled } = consumer;
  return { phases, exitCode, openQueries, messages: { sent: MESSAGES, handled, left: messageCount } };
}

/** At a steady rate, whatever comes back. After a stall it does not catch up, which would be a burst. */
async function offer(call, seconds) {
  const calls = [];
  for (
    let due = performance.now();
    calls.length < CALLS_PER_SECOND * seconds;
    await sleep(Math.max(0, due - performance.now()))
  ) {
    calls.push(call(calls.length % CHECKOUT_EVERY === 0 ? 'Checkout' : 'Report'));
    due = Math.max(due, performance.now() - 50) + 1000 / CALLS_PER_SECOND;
  }
  return calls;
}

function tally(results) {
  const counts = { Checkout: {}, Report: {} };
  for (const { method, code } of results) counts[method][code] = (counts[method][code] ?? 0) + 1;
  return counts;
}
