// Each broker behind one shape: fill a queue, send to it, and consume it with Headgate or with the bare client.
import { DeleteMessageBatchCommand, ReceiveMessageCommand, SendMessageBatchCommand } from '@aws-sdk/client-sqs';
import * as kafka from '../dist/consumers/kafka/index.js';
import * as rabbitmq from '../dist/consumers/rabbitmq/index.js';
import * as sqs from '../dist/consumers/sqs/index.js';
import * as brokers from '../test/consumers/brokers.js';

/** `source` gives what `consume` needs. A bare client has `slots` messages at once, and returns how to stop it. */
export const drivers = {
  async kafka(port) {
    const client = brokers.kafkaClient(port);
    const [producer, admin] = [client.producer(), client.admin()];
    await Promise.all([producer.connect(), admin.connect()]);
    const fill = (topic, bodies) => brokers.fillKafka(producer, topic, bodies);
    return {
      library: kafka,
      fill,
      send: fill,
      source: async (topic, options) => ({
        client: await brokers.kafkaConsumer(port, topic, { sessionTimeout: 30_000, ...options }),
      }),
      monitor: (topic) => kafka.monitorLag({ client: admin, groupId: topic, topics: [topic], fromBeginning: true }),
    };
  },

  async rabbitmq(port) {
    const [client, publisher] = [await brokers.rabbitClient(port), await brokers.rabbitClient(port)];
    const outlet = await publisher.createChannel();
    return {
      library: rabbitmq,
      throttleOptions: { client: publisher },
      fill: (queue, bodies) => brokers.fillRabbit(publisher, queue, bodies),
      send: (queue, bodies) => bodies.map((body) => outlet.sendToQueue(queue, Buffer.from(`${body}`))),
      source: (queue) => ({ client, queue }),
      monitor: (queue) => rabbitmq.monitorLag({ client, queue }),
      async bare(queue, slots, handler) {
        const channel = await client.createChannel();
        await channel.prefetch(slots);
        await channel.consume(queue, async (message) => {
          await handler(message);
          channel.ack(message);
        });
        return () => channel.close();
      },
    };
  },

  async sqs(port) {
    const client = brokers.sqsClient(port);
    const urls = {};
    return {
      library: sqs,
      async fill(name, bodies) {
        urls[name] = await brokers.fillSqs(client, name, bodies);
      },
      send(name, bodies) {
        const Entries = bodies.map((body, i) => ({ Id: `${i}`, MessageBody: `${body}` }));
        return client.send(new SendMessageBatchCommand({ QueueUrl: urls[name], Entries }));
      },
      source: (name) => ({ client, queueUrl: urls[name], waitTime: '1s' }),
      monitor: (name) => sqs.monitorLag({ client, queueUrl: urls[name] }),
      bare(name, slots, handler) {
        const QueueUrl = urls[name];
        let running = true;
        async function poll() {
          while (running) {
            const receive = new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: 1 });
            const { Messages = [] } = await client.send(receive);
            await Promise.all(Messages.map(handler));
            const Entries = Messages.map(({ ReceiptHandle }, i) => ({ Id: `${i}`, ReceiptHandle }));
            if (Entries.length > 0) await client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }));
          }
        }
        const polls = brokers.range(slots / 10).map(poll);
        return () => {
          running = false;
          return Promise.all(polls);
        };
      },
    };
  },
};
