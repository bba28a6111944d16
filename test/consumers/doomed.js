// A consumer that is there to be killed. It finishes messages below `hangFrom`, prints them, and hangs on the rest.
import { confluentConsumer, kafkaConsumer, rabbitClient, sqsClient } from './brokers.js';

const { broker, client = broker, port, name, hangFrom, concurrency } = JSON.parse(process.argv[2]);
const { consume } = await import(`../../dist/consumers/${broker}/index.js`);
const sources = {
  kafka: async () => ({ client: await kafkaConsumer(port, name) }),
  confluent: async () => ({ client: await confluentConsumer(port, name) }),
  rabbitmq: async () => ({ client: await rabbitClient(port), queue: name }),
  sqs: async () => ({ client: sqsClient(port), queueUrl: name, visibilityTimeout: '2s', waitTime: '1s' }),
};

consume({
  ...(await sources[client]()),
  gate: { concurrency },
  async handler(message) {
    const id = Number(message.message?.value ?? message.content ?? message.Body);
    console.log(`${id < hangFrom ? 'finished' : 'hanging'} ${id}`);
    if (id >= hangFrom) await new Promise(() => {});
  },
});
