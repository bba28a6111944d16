// The service's process. Its parent may slow the database down.
import { connect } from 'amqplib';
import { createDatabase } from './database.js';
import { startService } from './service.js';

const [brokerUrl, queue] = process.argv.slice(2);
const database = createDatabase();
const broker = await connect(brokerUrl);
const service = await startService({ database, broker, queue, listen: '127.0.0.1:0' });

process.once('SIGTERM', async () => {
  await service.stop();
  await broker.close();
  // With nothing left open, the process then ends by itself.
  process.send({ openQueries: database.open, ...service.consumer.stats() }, () => process.disconnect());
});
process.on('message', ({ slowdown }) => {
  database.slowdown = slowdown;
});
process.send({ port: service.port });
