import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { createChannel, createLimiter, pace } from '../dist/index.js';

const job = JSON.parse(process.argv[2]);

async function consume(items) {
  for await (const _item of items);
}

function* repeat(item, count) {
  for (let i = 0; i < count; i++) yield item;
}

/** Each moves `count` items from a producer that respects backpressure to a consumer. */
const movers = {
  async headgate(count) {
    const channel = createChannel({ capacity: job.capacity });
    const consumed = consume(channel);
    for (let i = 0; i < count; i++) await channel.send(i);
    channel.close();
    await consumed;
  },
  async 'Node stream'(count) {
    const stream = new PassThrough({ objectMode: true, highWaterMark: job.capacity });
    const consumed = consume(stream);
    for (let i = 0; i < count; i++) if (!stream.write(i)) await once(stream, 'drain');
    stream.end();
    await consumed;
  },
  async 'web stream'(count) {
    const { readable, writable } = new TransformStream({}, undefined, { highWaterMark: job.capacity });
    const [consumed, writer] = [consume(readable), writable.getWriter()];
    for (let i = 0; i < count; i++) await writer.write(i);
    await Promise.all([writer.close(), consumed]);
  },
  credit(count) {
    const channel = createChannel({ capacity: job.capacity });
    let subscription;
    channel.subscribe({
      onSubscribe(given) {
        subscription = given;
      },
      onNext() {},
    });
    for (let i = 0; i < count; i++) {
      if (i % job.capacity === 0) subscription.request(job.capacity);
      channel.trySend(i);
    }
  },
  unbound: (count) => consume(pace(repeat(0, count), { limiter: createLimiter({ limit: 1e12, per: '1s' }) })),
};

async function itemsPerMicrosecond(move, count = 200_000) {
  await move(count / 4);
  const start = performance.now();
  await move(count);
  return count / (performance.now() - start) / 1000;
}

/** The bytes beyond the first burst, over two seconds of real time. */
async function shareOfRate({ rate, burst, chunk }) {
  const count = Math.ceil((2 * rate) / chunk);
  const limiter = createLimiter({ limit: rate, per: '1s', burst });
  const chunks = pace(repeat(new Uint8Array(chunk), count), { limiter, by: 'bytes' });
  const start = performance.now();
  await consume(chunks);
  return (100 * (count * chunk - burst)) / ((performance.now() - start) / 1000) / rate;
}

console.log(job.name === 'bytes' ? await shareOfRate(job) : await itemsPerMicrosecond(movers[job.name]));
