// Measures one in-process limiter on one job, and prints the figures.
import { median } from './lib/harness.js';
import { KEY_SHAPES, makeKeys, makeOrder } from './lib/keys.js';

const job = JSON.parse(process.argv[2]);
const { limit = 10_000, per = 86_400_000, keys: keyCount, shape = 'address' } = job;

// The last answer escapes, so that the compiler cannot skip building it.
const sink = { last: undefined, event: undefined };

async function headgate() {
  const { createLimiter, memoryStore } = await import('../dist/index.js');
  const store = memoryStore({ maxKeys: job.maxKeys ?? Math.max(1e6, keyCount) });
  const limiter = createLimiter({ store, ...(job.options ?? { limit, per }) });
  if (job.with === 'listener')
    limiter.on('decision', (event) => {
      sink.event = event;
    });
  if (job.with === 'ban') await limiter.block('another key', '1h');
  if (job.with === 'metrics')
    (await import('../dist/metrics/index.js')).createMetrics().watch({ limiters: { limiter } });
  return limiter;
}

// Each makes [call, passed]: the peer's own quickest call, and how to read its answer.
const contenders = {
  async takeSync() {
    const limiter = await headgate();
    return [(key) => limiter.takeSync(key), (decision) => decision.allowed];
  },
  async take() {
    const limiter = await headgate();
    return [(key) => limiter.take(key), (decision) => decision.allowed];
  },
  async wait() {
    const limiter = await headgate();
    return [(key) => limiter.wait(key), (decision) => decision.allowed];
  },
  async reserve() {
    const limiter = await headgate();
    const call = async (key) => {
      const held = await limiter.reserve(key);
      await held.settle(0.5);
      return held;
    };
    return [call, (decision) => decision.allowed];
  },
  async hitlimit() {
    const store = (await import('@joint-ops/hitlimit/stores/memory')).memoryStore();
    return [(key) => store.hit(key, per, limit), (result) => result.count <= limit];
  },
  async limiter() {
    const { TokenBucket } = await import('limiter');
    const buckets = new Map();
    const call = (key) => {
      let bucket = buckets.get(key);
      if (bucket === undefined) {
        bucket = new TokenBucket({ bucketSize: limit, tokensPerInterval: limit, interval: per });
        bucket.content = limit;
        buckets.set(key, bucket);
      }
      return bucket.tryRemoveTokens(1);
    };
    return [call, (removed) => removed];
  },
  async 'express-rate-limit'() {
    const store = new (await import('express-rate-limit')).MemoryStore();
    store.init({ windowMs: per });
    return [(key) => store.increment(key), (result) => result.totalHits <= limit];
  },
  async 'rate-limiter-flexible'() {
    const { RateLimiterMemory } = (await import('rate-limiter-flexible')).default;
    const limiter = new RateLimiterMemory({ points: limit, duration: per / 1000 });
    const call = job.denied ? (key) => limiter.consume(key).catch(() => null) : (key) => limiter.consume(key);
    return [call, (result) => result !== null];
  },
};

function memoryInUse() {
  gc();
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

const keys = makeKeys(keyCount, shape);
const order = makeOrder(keyCount);
const keyAt = job.fresh ? (i) => KEY_SHAPES[shape](order[i & 0x3fffff]) : (i) => keys[order[i & 0x3fffff]];
const [call, passed] = await contenders[job.contender]();

function runSync(from, count) {
  let allowed = 0;
  for (let i = from; i < from + count; i++) {
    sink.last = call(keyAt(i));
    if (passed(sink.last)) allowed++;
  }
  return allowed;
}

async function runAsync(from, count) {
  let allowed = 0;
  for (let i = from; i < from + count; i++) {
    sink.last = await call(keyAt(i));
    if (passed(sink.last)) allowed++;
  }
  return allowed;
}

const before = memoryInUse();
for (const key of keys) await call(key);
const bytesPerKey = (memoryInUse() - before) / keyCount;

const run = call(keys[0]) instanceof Promise ? runAsync : runSync;
const SLICE = 200_000;
const rates = [];
for (let slice = 0, end = performance.now() + 900; !job.sizeOnly && (slice < 7 || performance.now() < end); slice++) {
  const start = performance.now();
  const allowed = await run(slice * SLICE, SLICE);
  rates.push(SLICE / (performance.now() - start) / 1000);
  if (!job.mixed && (job.denied ? allowed > SLICE / 10 : allowed < SLICE))
    throw new Error(`${job.contender} allowed ${allowed}`);
}
console.log(JSON.stringify({ rate: median(rates.slice(2)), bytesPerKey }));
process.exit();
