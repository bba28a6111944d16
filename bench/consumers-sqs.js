// The least of SQS that the benchmarks need, in constant time a message. moto scans its whole queue on each call, so
// it cannot hold a large backlog, and it hides a client's own cost. Nothing here is ever delivered twice.
import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const queues = new Map();
const md5 = (text) => createHash('md5').update(text).digest('hex');
const succeed = (_, { Entries }) => ({ Successful: Entries.map(({ Id }) => ({ Id })), Failed: [] });

const calls = {
  ListQueues: () => ({}),
  CreateQueue(_, { QueueName }) {
    if (!queues.has(QueueName)) queues.set(QueueName, { bodies: [], taken: 0, polls: new Set() });
    return { QueueUrl: QueueName };
  },
  SendMessageBatch(queue, { Entries }) {
    queue.bodies.push(...Entries.map(({ MessageBody }) => MessageBody));
    for (const answer of queue.polls) if (queue.taken < queue.bodies.length) answer();
    return { Successful: Entries.map(({ Id, MessageBody }) => ({ Id, MD5OfMessageBody: md5(MessageBody) })) };
  },
  ReceiveMessage: (queue, { MaxNumberOfMessages, WaitTimeSeconds }) =>
    new Promise((resolve) => {
      const timer = setTimeout(answer, 1000 * WaitTimeSeconds);
      function answer() {
        clearTimeout(timer);
        queue.polls.delete(answer);
        const Messages = queue.bodies.slice(queue.taken, queue.taken + MaxNumberOfMessages).map((Body) => {
          const id = `${queue.taken++}`;
          return { MessageId: id, ReceiptHandle: id, Body, MD5OfBody: md5(Body) };
        });
        resolve({ Messages });
      }
      if (queue.taken < queue.bodies.length) answer();
      else queue.polls.add(answer);
    }),
  GetQueueAttributes: ({ bodies, taken }) => ({
    Attributes: { ApproximateNumberOfMessages: `${bodies.length - taken}` },
  }),
  DeleteMessageBatch: succeed,
  ChangeMessageVisibilityBatch: succeed,
};

createServer(async (request, response) => {
  const input = await json(request);
  const output = await calls[request.headers['x-amz-target'].split('.')[1]](queues.get(input.QueueUrl), input);
  response.setHeader('content-type', 'application/x-amz-json-1.0').end(JSON.stringify(output));
}).listen(Number(process.argv[2]), '127.0.0.1');
