import { expect, it } from 'vitest';
import { createLimiter, manualClock } from '../../index.js';
import { consume } from './index.js';

/** This fake queue does what moto cannot: it runs on virtual time, and its calls can be made to fail. */
function setUp(count: number, optionsOn: (tools) => object, latencyMs = 10) {
  const clock = manualClock();
  const sleep = (ms) => new Promise<void>((resolve) => clock.after(ms, resolve));
  const messages = Array.from({ length: count }, () => ({ visibleAt: 0, receives: 0 }));
  const calls = { ReceiveMessage: [], DeleteMessageBatch: [], ChangeMessageVisibilityBatch: [], SendMessage: [] };
  const faults = {};
  const hide = (id, seconds) => Object.assign(messages[id], { visibleAt: clock.now() + 1000 * seconds });
  async function send({ input, constructor: { name } }) {
    const call = name.replace('Command', '');
    if (call === 'GetQueueAttributes') return faults[call]?.() ?? {};
    calls[call].push(input);
    await sleep(latencyMs);
    if (faults[call]) return faults[call](input);
    if (call !== 'ReceiveMessage') {
      for (const entry of input.Entries) hide(entry.ReceiptHandle, entry.VisibilityTimeout ?? Infinity);
      return {};
    }
    const ids = [...messages.keys()].filter((id) => messages[id].visibleAt <= clock.now());
    const given = ids.slice(0, input.MaxNumberOfMessages);
    for (const id of given) hide(id, input.VisibilityTimeout).receives++;
    if (given.length === 0) await sleep(1000 * input.WaitTimeSeconds);
    return { Messages: given.map((id) => ({ ReceiptHandle: id })) };
  }
  const options = {
    client: { send },
    queueUrl: 'q',
    clock,
    random: () => 1,
    handler() {},
    ...optionsOn({ clock, sleep }),
  };
  const consumer = consume(options as never);
  consumer.on('error', () => {});
  /** Time advances in small steps, since the consumer waits for a turn of the event loop before it receives. */
  const pass = async (ms, step = 10) => {
    for (let passed = 0; passed < ms; passed += step) await clock.advance(step);
  };
  const deleted = () => messages.filter(({ visibleAt }) => visibleAt === Infinity).length;
  return { consumer, messages, calls, faults, pass, deleted };
}

it('receives and deletes in full batches, and polls an idle queue once at a time', async () => {
  const { calls, pass, deleted } = setUp(500, () => ({ gate: { concurrency: 1000 } }));
  await pass(1000);
  expect([deleted(), calls.DeleteMessageBatch.length]).toEqual([500, 50]);
  await pass(20_000, 100);
  calls.ReceiveMessage.length = 0;
  await pass(50_000, 100);
  expect(calls.ReceiveMessage.length).toBeLessThanOrEqual(10);
});

it('holds `prefetch` messages beyond its slots, which then never stand idle', async () => {
  const { consumer, pass } = setUp(1000, ({ sleep }) => ({ prefetch: 10, handler: () => sleep(50) }));
  await pass(1045, 1);
  expect(consumer.stats()).toMatchObject({ handled: 200, inFlight: 10, held: 20 });
});

it('has nothing delivered twice while a permit takes longer than the visibility timeout', async () => {
  const { messages, pass, deleted } = setUp(4, ({ clock }) => ({
    limiter: createLimiter({ limit: 1, per: '2m', clock }),
    key: () => 'unknown before the message is',
  }));
  await pass(7 * 60_000, 500);
  expect([deleted(), messages.map(({ receives }) => receives)]).toEqual([4, [1, 1, 1, 1]]);
});

it("meets a limiter's rate, though its burst is less than a receive takes", async () => {
  const { consumer, pass } = setUp(3000, ({ clock }) => ({
    limiter: createLimiter({ limit: 200, per: '1s', burst: 1, clock }),
  }));
  await pass(10_000, 1);
  expect(consumer.stats().handled).toBeGreaterThan(0.98 * 2000);
});

it("meets a limiter's rate that takes several receives at once", async () => {
  const limited = ({ clock }) => ({
    gate: { concurrency: 200 },
    limiter: createLimiter({ limit: 500, per: '1s', burst: 1, clock }),
  });
  const { consumer, pass } = setUp(3000, limited, 100);
  await pass(2000, 2);
  const { handled } = consumer.stats();
  await pass(3000, 2);
  expect(consumer.stats().handled - handled).toBeGreaterThan(0.98 * 1500);
});

it.each([
  [{ limit: 2, per: '1s' }, 120, 4],
  [{ limit: 100, per: '1m' }, 200, 4],
  [{ limit: 50, per: '1s', burst: 5 }, 3000, 55],
  [{ algorithm: 'leaky-bucket', limit: 2, per: '1s', queue: 20 }, 120, 21],
  [{ algorithm: 'fixed-window', limit: 30, per: '10s' }, 180, 4],
] as const)("hides about a second of a limiter's work, however wide the gate: %o", async (limit, due, most) => {
  const { consumer, pass } = setUp(4000, ({ clock }) => ({
    gate: { concurrency: 500 },
    limiter: createLimiter({ ...limit, clock }),
  }));
  let held = 0;
  for (let step = 0; step < 600; step++) {
    await pass(100);
    held = Math.max(held, consumer.stats().held);
  }
  expect(held).toBeLessThanOrEqual(most);
  expect(consumer.stats().handled).toBeGreaterThanOrEqual(0.98 * due);
});

it('stops by itself, and receives no more, when its limiter closes between receives', async () => {
  const limiter = createLimiter({ limit: 1, per: '1h' });
  const { consumer, messages, pass, deleted } = setUp(5, () => ({ limiter }));
  const failed = expect(consumer.done).rejects.toThrow('limiter is closed');
  await pass(200);
  await limiter.close();
  await pass(1000);
  await failed;
  expect([deleted(), messages.map(({ receives }) => receives)]).toEqual([1, [1, 0, 0, 0, 0]]);
});

it('receives nothing if its fixed cost can never be allowed', async () => {
  const { consumer, calls, pass } = setUp(5, () => ({ limiter: createLimiter({ limit: 1, per: '1h' }), cost: 2 }));
  const failed = expect(consumer.done).rejects.toThrow('can ever allow');
  await pass(100);
  await failed;
  expect(calls.ReceiveMessage).toEqual([]);
});

it('takes the next message to cost what the last did', async () => {
  const { messages, pass, deleted } = setUp(20, ({ clock }) => ({
    limiter: createLimiter({ limit: 10_000, per: '1d', clock }),
    cost: () => 3000,
  }));
  await pass(5000);
  expect(deleted()).toBe(3);
  expect(messages.filter(({ receives }) => receives > 0).length).toBeLessThanOrEqual(5);
});

it('hands back a waiting message before SQS refuses to hide it any longer', async () => {
  const { messages, pass } = setUp(2, ({ clock }) => ({
    limiter: createLimiter({ limit: 1, per: '1d', clock }),
    key: () => 'tenant',
    visibilityTimeout: '1h',
    gate: { concurrency: 1 },
  }));
  await pass(1000);
  await pass(10 * 3_600_000, 3_600_000);
  expect(messages[1].receives).toBe(1);
  await pass(3_600_000, 60_000);
  await pass(1000);
  expect(messages[1].receives).toBe(2);
});

it('sends a copy of a message whose last receive is answered after the consumer has stopped', async () => {
  const { consumer, calls, faults, pass, deleted } = setUp(1, () => ({}), 500);
  faults.GetQueueAttributes = () => ({ Attributes: { RedrivePolicy: '{"maxReceiveCount":1}' } });
  faults.SendMessage = () => ({});
  await pass(100);
  await Promise.all([consumer.stop({ maxWait: 0 }), pass(2000)]);
  expect([calls.SendMessage.length, deleted()]).toEqual([1, 1]);
});

it('aborts the handler of a message that it could not keep hidden', async () => {
  let signal;
  const { faults, pass } = setUp(1, ({ sleep }) => ({
    handler(_, context) {
      signal ??= context.signal;
      return sleep(60_000);
    },
  }));
  faults.ChangeMessageVisibilityBatch = () => Promise.reject(new Error('denied'));
  await pass(29_000, 100);
  expect(signal.aborted).toBe(false);
  await pass(7000, 100);
  expect(signal.aborted).toBe(true);
});

it('repeats the deletes that failed through no fault of their own', async () => {
  const { calls, faults, pass } = setUp(3, () => ({}));
  faults.DeleteMessageBatch = () => {
    faults.DeleteMessageBatch = undefined;
    return { Failed: [true, false].map((SenderFault, index) => ({ Id: `${index}`, SenderFault })) };
  };
  await pass(2000);
  expect(calls.DeleteMessageBatch.map(({ Entries }) => Entries.map((entry) => entry.ReceiptHandle))).toEqual([
    [0, 1, 2],
    [1],
  ]);
});

it('stops receiving while deletes are not answered, and backs off while receives fail', async () => {
  const stuck = setUp(1000, () => ({}));
  stuck.faults.DeleteMessageBatch = () => new Promise(() => {});
  await stuck.pass(5000);
  expect(stuck.consumer.stats().handled).toBe(210);

  const failing = setUp(1, () => ({}));
  failing.faults.ReceiveMessage = () => Promise.reject(new Error('down'));
  await failing.pass(60_000, 100);
  expect(failing.calls.ReceiveMessage.length).toBeLessThan(15);
});

it.each([
  [{ client: undefined }, 'client is missing: use an SQSClient'],
  [{ queueUrl: '' }, 'queueUrl is ""'],
  [{ visibilityTimeout: 30 }, "visibilityTimeout is 30: use whole seconds, from '2s'"],
  [{ waitTime: '21s' }, 'waitTime is "21s"'],
  [{ deadLetter: { queueUrl: 'q' } }, 'use another queue than queueUrl'],
])('refuses the options %o', (options, message) => {
  expect(() => setUp(0, () => options)).toThrow(message);
});
