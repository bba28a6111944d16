import { getEventListeners } from 'node:events';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createChannel, manualClock } from '../../index.js';

async function drain(channel) {
  const items = [];
  for await (const item of channel) items.push(item);
  return items;
}

test.each([
  ['reject', [1, 2], [], { rejected: 2, dropped: 0 }],
  ['drop-oldest', [3, 4], [1, 2], { rejected: 0, dropped: 2 }],
  ['drop-newest', [1, 2], [3, 4], { rejected: 0, dropped: 2 }],
])('answers a full buffer with %s', async (whenFull, kept, lost, counts) => {
  const channel = createChannel({ capacity: 2, whenFull });
  const drops = [];
  channel.on('drop', (item) => drops.push(item));
  const sends = await Promise.allSettled([1, 2, 3, 4].map((item) => channel.send(item)));
  channel.close();
  expect(sends.filter(({ reason }) => reason?.reason === 'overloaded')).toHaveLength(counts.rejected);
  expect([await drain(channel), drops]).toEqual([kept, lost]);
  expect(channel.stats()).toEqual({ capacity: 2, buffered: 0, waiting: 0, delivered: 2, ...counts });
});

test('blocks senders in order, up to maxWaiting', async () => {
  const channel = createChannel({ capacity: 1, maxWaiting: 2 });
  const sent = [];
  for (const item of [1, 2, 3]) channel.send(item).then(() => sent.push(item));
  await expect(channel.send(4)).rejects.toMatchObject({ name: 'RejectedError', reason: 'overloaded' });
  expect([sent, channel.stats().waiting]).toEqual([[1], 2]);
  expect(await channel.receive()).toEqual({ done: false, value: 1 });
  expect([sent, channel.trySend(5)]).toEqual([[1, 2], false]);
});

test('hints at the time between deliveries', async () => {
  const clock = manualClock();
  const channel = createChannel({ capacity: 5, whenFull: 'reject', clock });
  const refusal = async () => {
    while (channel.trySend(0));
    return channel.send(0).catch(({ retryAfterMs }) => retryAfterMs);
  };
  expect(await refusal()).toBe(1);
  for (const interval of [200, 40]) {
    let hint;
    for (let i = 0; i < 10; i++) {
      await clock.advance(interval);
      await channel.receive();
      hint = await refusal();
    }
    expect(hint).toBe(interval);
  }
});

test('close rejects blocked and later sends, and delivers what is buffered', async () => {
  const channel = createChannel({ capacity: 1 });
  await channel.send(undefined);
  const blocked = channel.send(2);
  channel.close();
  channel.close(new Error('too late'));
  for (const send of [blocked, channel.send(3)]) await expect(send).rejects.toMatchObject({ reason: 'closed' });
  expect([channel.trySend(4), await drain(channel)]).toEqual([false, [undefined]]);
});

test('close wakes consumers, and its error comes after the items', async () => {
  const channel = createChannel();
  const receives = [channel.receive(), channel.receive()];
  channel.trySend(1);
  channel.close(new Error('producer failed'));
  expect((await receives[0]).value).toBe(1);
  await expect(receives[1]).rejects.toThrow('producer failed');
  await expect(drain(channel)).rejects.toThrow('producer failed');
});

test('an aborted call sends and takes nothing, and leaves no listener', async () => {
  const channel = createChannel({ capacity: 1 });
  const [leaving, staying] = [new AbortController(), new AbortController()];
  const empty = createChannel();
  await channel.send('first');
  const calls = Array.from({ length: 20 }, () => channel.send('aborted', { signal: leaving.signal }));
  calls.push(empty.receive({ signal: leaving.signal }));
  const live = channel.send('live', { signal: staying.signal });
  leaving.abort('left');
  calls.push(empty.send(1, { signal: leaving.signal }), channel.receive({ signal: leaving.signal }));
  for (const call of calls) await expect(call).rejects.toBe('left');
  expect([(await channel.receive()).value, (await channel.receive()).value, await live]).toEqual([
    'first',
    'live',
    undefined,
  ]);
  expect([leaving, staying].flatMap(({ signal }) => getEventListeners(signal, 'abort'))).toEqual([]);
  expect([empty.trySend(2), empty.stats().buffered]).toEqual([true, 1]);
});

test('a loop that ends early leaves the channel open, and swallows nothing', async () => {
  const channel = createChannel();
  const iterator = channel[Symbol.asyncIterator]();
  const pending = [iterator.next(), iterator.next()];
  await iterator.return();
  await channel.send(1);
  expect((await Promise.all([...pending, iterator.next()])).every(({ done }) => done)).toBe(true);
  expect((await channel.receive()).value).toBe(1);
});

test('accounts for every item, in order and within its bounds', async () => {
  const whenFull = fc.constantFrom('block', 'reject', 'drop-oldest', 'drop-newest');
  const steps = fc.array(fc.constantFrom('send', 'send', 'send', 'receive', 'request'), { size: 'large' });
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 1, max: 40 }), whenFull, steps, async (capacity, whenFull, steps) => {
      const channel = createChannel({ capacity, whenFull });
      const [pulled, pushed, lost, calls] = [[], [], [], []];
      let [subscription, requested, sent] = [undefined, 0, 0];
      channel.on('drop', (item) => lost.push(item));
      channel.subscribe({ onSubscribe: (given) => (subscription = given), onNext: (item) => pushed.push(item) });
      for (const step of steps) {
        const item = sent;
        if (step === 'send') calls.push(channel.send(sent++).catch(() => lost.push(item)));
        else if (step === 'receive')
          calls.push(channel.receive().then(({ done, value }) => done || pulled.push(value)));
        else subscription.request(1, requested++);
        expect(channel.stats().buffered <= capacity && pushed.length <= requested).toBe(true);
      }
      channel.close();
      await Promise.all(calls);
      pulled.push(...(await drain(channel)));
      const ascending = (items) => items.toSorted((a, b) => a - b);
      expect([pulled, pushed]).toEqual([ascending(pulled), ascending(pushed)]);
      expect(ascending([...pulled, ...pushed, ...lost])).toEqual(Array.from({ length: sent }, (_, i) => i));
    }),
  );
});

test.each([
  [{ capacity: 0 }, 'capacity is 0: use a whole number, 1 or more'],
  [{ capacity: Infinity }, 'capacity is Infinity'],
  [{ whenFull: 'drop-olderst' }, 'did you mean drop-oldest?'],
  [{ whenFull: 'reject', maxWaiting: 5 }, 'maxWaiting is 5: sends wait only with'],
  [{ capcity: 5 }, 'did you mean capacity?'],
])('refuses %o', (options, message) => {
  expect(() => createChannel(options)).toThrow(message);
});
