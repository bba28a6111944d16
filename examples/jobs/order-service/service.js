// An order service whose calls share a database with a queue consumer. One gate stands before that database, so
// whatever it can do goes first to checkouts, and the rest is shared by reports and the queue.
import { promisify } from 'node:util';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { createGate } from 'headgate';
import { rateLimit } from 'headgate/grpc';
import { consume } from 'headgate/rabbitmq';
import { Orders } from './orders.js';

export async function startService({ database, broker, queue, listen }) {
  const gate = createGate();
  const rules = [
    { name: 'checkout', match: { path: '/shop.Orders/Checkout' }, priority: 'critical' },
    { name: 'reports', match: { path: '/shop.Orders/Report' }, priority: 'sheddable' },
  ];
  const server = new Server({ interceptors: [rateLimit({ policy: { rules }, gate })] });
  const answer = (text) => (_call, done) => database.query().then(() => done(null, { text }), done);
  server.addService(Orders.service, { Checkout: answer('paid'), Report: answer('figures') });
  const port = await promisify(server.bindAsync).call(server, listen, ServerCredentials.createInsecure());

  // At a higher priority a backlog would shut reports out, and at a lower one they would starve it. At the same one,
  // the two callers take turns. A message that is shed waits, and is not lost.
  const consumer = consume({
    client: broker,
    queue,
    gate,
    caller: 'queue',
    priority: 'sheddable',
    handler: () => database.query(),
  });

  /** Takes nothing new, and finishes what it has. The gate closes last, or it would refuse the calls that wait. */
  async function stop() {
    await Promise.all([promisify(server.tryShutdown).call(server), consumer.stop()]);
    await gate.close();
  }

  return { port, consumer, stop };
}
