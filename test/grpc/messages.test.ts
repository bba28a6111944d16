import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { limitMessages, rateLimit } from '../../src/adapters/grpc/index.js';
import { manualClock } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { eventually } from '../support/http.js';
import { kill, start } from '../support/processes.js';
import { REDIS, startRedis } from '../support/redis.js';
import { echoing } from './echo.js';
import { ask, begin, COPIES, codes, connect, grpc, STOCK_RETRIES, serve } from './support.js';

const { OK, RESOURCE_EXHAUSTED } = grpc.status;
const SENDER = fileURLToPath(new URL('fast-sender.js', import.meta.url));

/** `judged` counts the messages that have come to be judged. */
function limited(options) {
  const clock = manualClock(Date.UTC(2027, 0, 1));
  const skip = vi.fn(() => false);
  const limit = limitMessages({ ...options, skip, clock });
  return { limit, clock, judged: (count) => eventually(() => expect(skip).toHaveBeenCalledTimes(count)) };
}

function send(call, ...texts) {
  for (const text of texts) call.write({ text });
  return call;
}

describe.each(COPIES)('on $copy', ({ serve, connect, begin, ask }) => {
  it('delivers every message in order at the rate, and then the end', async () => {
    const { limit, clock, judged } = limited({ limit: 1, per: '1s', burst: 2 });
    const { call, texts, ended } = begin(connect(await serve([limit])), 'Chat');
    send(call, ...'abcd').end();
    for (const passed of ['ab', 'abc']) {
      await judged(passed.length + 1);
      await eventually(() => expect(texts).toEqual([...passed]));
      await clock.advance('1s');
    }
    expect(await ended).toMatchObject({ code: OK, texts: [...'abcd'] });
  });

  it('stops a fast sender by flow control, and keeps its memory flat', async () => {
    const clock = manualClock(0);
    let judged = 0;
    const limit = limitMessages({ limit: 200, per: '1s', skip: () => void judged++, clock });
    const address = await serve([limit], { Upload: (call) => call.resume() });
    const sender = start(process.execPath, [SENDER, address], { stdio: ['ignore', 'ignore', 'inherit', 'ipc'] });
    onTestFinished(() => kill(sender));

    const sizes = [];
    for (let second = 1; second <= 10; second++) {
      await eventually(() => expect(judged).toBe(200 * second + 1));
      // Time for a sender that nothing stops to run ahead.
      await sleep(20);
      sender.send('count');
      const [sent] = await once(sender, 'message');
      expect(sent - judged).toBeLessThan(100);
      if (second === 1 || second === 10) sizes.push(await memoryInUse());
      await clock.advance('1s');
    }
    // 28 MiB has passed meanwhile, and ten times that was on offer.
    expect(sizes[1] - sizes[0]).toBeLessThan(4 * 2 ** 20);
  });

  it('serves other calls on the connection of a stream that is held', async () => {
    const { limit, judged } = limited({ limit: 1, per: '1s' });
    const client = connect(await serve([limit]));
    const { call } = begin(client, 'Upload');
    for (let i = 0; i < 10; i++) call.write({ padding: Buffer.alloc(100_000) });
    await judged(2);
    expect(await ask(client, 'Unary', { request: { padding: Buffer.alloc(500_000) } })).toMatchObject({ code: OK });
  });
});

async function memoryInUse() {
  // Buffers are freed a moment after the collection that finds them dead.
  gc();
  await sleep(20);
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

it("shares a key's limit among its streams", async () => {
  const { limit, judged } = limited({ limit: 2, per: '1m' });
  const client = connect(await serve([limit]));
  const streams = [begin(client, 'Chat'), begin(client, 'Chat')];
  for (const { call } of streams) send(call, ...'abc');
  await judged(4);
  await eventually(() => expect(streams.flatMap(({ texts }) => texts)).toHaveLength(2));
});

it('costs a message by its content, and ends a stream at one that can never pass', async () => {
  const { limit } = limited({ limit: 5, per: '1s', cost: ({ message }) => message.text.length });
  const { call, ended } = begin(connect(await serve([limit])), 'Chat');
  send(call, 'abc', 'too long', 'a');
  expect(await ended).toMatchObject({ code: RESOURCE_EXHAUSTED, texts: ['abc'] });
});

it('ends a stream that would wait too long, so that a stock client does not send it again', async () => {
  const Upload = vi.fn(echoing.Upload);
  const limit = limitMessages({ limit: 2, per: '2s', maxWait: 0, clock: manualClock(0) });
  const { call, ended } = begin(connect(await serve([limit], { Upload }), STOCK_RETRIES), 'Upload');
  send(call, ...'abc').end();
  expect(await ended).toMatchObject({ code: RESOURCE_EXHAUSTED, trailers: { 'grpc-retry-pushback-ms': '1000' } });
  expect(Upload).toHaveBeenCalledOnce();
  await eventually(() => expect(Upload.mock.calls[0][0].destroyed).toBe(true));
});

it('waits a minute at most by default, and leaves other kinds of call alone', async () => {
  const rules = [
    { name: 'daily', algorithm: 'quota', limit: 1, per: 'day' },
    { name: 'standing', priority: 'critical' },
  ];
  const client = connect(await serve([limitMessages({ policy: { rules }, clock: manualClock(0) })]));
  expect(await codes(client, 2, 'Upload')).toEqual([OK, RESOURCE_EXHAUSTED]);
  expect([...(await codes(client, 1)), ...(await codes(client, 1, 'Download'))]).toEqual([OK, OK]);
});

it('charges nothing for a held message whose sender leaves', async () => {
  const { limit, clock, judged } = limited({ limit: 1, per: '10s' });
  const Chat = vi.fn(echoing.Chat);
  const client = connect(await serve([limit], { Chat }));
  const { call } = begin(client, 'Chat');
  send(call, 'a', 'b');
  await judged(2);
  call.cancel();
  await eventually(() => expect(Chat.mock.calls[0][0].cancelled).toBe(true));
  await clock.advance('10s');
  expect(await ask(client, 'Chat')).toMatchObject({ code: OK, texts: ['hi'] });
});

it.each([0, 1])('works in place %i beside rateLimit, which frees the slot of a stream that it ends', async (place) => {
  const interceptors = [rateLimit({ algorithm: 'concurrent', limit: 1 })];
  interceptors.splice(place, 0, limitMessages({ limit: 1, per: '1h', key: 'header:user' }));
  const client = connect(await serve(interceptors));
  expect(await codes(client, 2, 'Chat', { headers: { user: 'a' } })).toEqual([OK, RESOURCE_EXHAUSTED]);
  expect(await codes(client, 1, 'Chat', { headers: { user: 'b' } })).toEqual([OK]);
});

describe.skipIf(!REDIS).each([{}, { mode: 'lease' as const }])('on Redis, with %o', (options) => {
  /** A client of each of two servers that share a rule. */
  async function fleet(rule) {
    const redis = await startRedis();
    const stores = [0, 1].map(() => redisStore({ url: redis.url, timeout: '30s', ...options }));
    onTestFinished(async () => {
      await Promise.all(stores.map((store) => store.close()));
      await redis.stop();
    });
    return Promise.all(
      stores.map(async (store) => connect(await serve([limitMessages({ name: 'm', store, ...rule })]))),
    );
  }

  it('delivers all that it holds back, in order', async () => {
    const texts = Array.from({ length: 30 }, (_, i) => `${i}`);
    const streams = (await fleet({ limit: 100, per: '1s', burst: 5 })).map((client) => begin(client, 'Chat'));
    for (const { call } of streams) send(call, ...texts).end();
    for (const { ended } of streams) expect(await ended).toMatchObject({ code: OK, texts });
  });

  it('shares one limit between servers', async () => {
    const ends = [];
    for (const client of await fleet({ limit: 5, per: '1d' })) {
      const { call, ended } = begin(client, 'Chat');
      send(call, ...'abcd').end();
      ends.push(await ended);
    }
    expect(ends).toMatchObject([
      { code: OK, texts: [...'abcd'] },
      { code: RESOURCE_EXHAUSTED, texts: ['a'] },
    ]);
  });
});

it('has no gate', () => {
  expect(() => limitMessages({ limit: 1, per: '1s', gate: {} })).toThrow('give it to rateLimit()');
});
