import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { createGate, createLimiter, manualClock, RejectedError } from '../index.js';
import { Delivery } from './delivery.js';
import { ConsumerLoop } from './loop.js';
import { readSettings } from './settings.js';

/** Runs the loop over a queue of the numbers below `count`, which offers as many as there is room for. */
function setUp(count: number, optionsOn: (tools) => object, onExhausted?) {
  const clock = manualClock();
  const sleep = (ms) => new Promise<void>((resolve) => clock.after(ms, resolve));
  const [tries, settled, dead, deliveries] = [[], [], [], []];
  const acknowledger = { settle: ({ message }, disposition) => settled.push([message, disposition]) };
  const { handler = () => {}, ...options } = optionsOn({ clock, sleep }) as Record<string, never>;
  const noted = (id, context) => {
    tries.push([id, clock.now()]);
    return handler(id, context);
  };
  const settings = readSettings({ clock, random: () => 1, handler: noted, ...options }, []);
  const loop = new ConsumerLoop(settings, (intake) => {
    const wake = () =>
      queueMicrotask(() => {
        while (deliveries.length < count && intake.room(0) > 0) {
          deliveries.push(new Delivery(deliveries.length, acknowledger));
          intake.offer(deliveries.at(-1));
        }
      });
    wake();
    const store = (id, error) => dead.push([id, error.message]);
    const placeWaiting = async () => 'aside' as const;
    return {
      buffered: 0,
      onExhausted: onExhausted ?? store,
      wake,
      placeWaiting,
      async stopFetching() {},
      async close() {},
    };
  });
  const deafen = loop.on('failure', () => {});
  const timesOf = (id) => tries.filter(([each]) => each === id).map(([, at]) => at);
  return { clock, loop, tries, timesOf, settled, dead, deliveries, deafen };
}

const fail = (message = 'boom') => Promise.reject(new Error(message));

describe('capacity', () => {
  it('keeps nine slots working while one of ten messages takes 60 s', async () => {
    const { clock, loop } = setUp(1e6, ({ sleep }) => ({ handler: (id) => sleep(id === 0 ? 60_000 : 1000) }));
    await clock.advance('59s');
    expect(loop.stats()).toMatchObject({ handled: 9 * 59, inFlight: 10, held: 10 });
  });

  it('meets the rate of a limiter that two consumers share', async () => {
    let limiter;
    const first = setUp(1e6, ({ clock }) => {
      limiter = createLimiter({ limit: 20, per: '1s', burst: 1, clock });
      return { limiter };
    });
    const second = setUp(1e6, () => ({ limiter, clock: first.clock }));
    await first.clock.advance('10s');
    expect(first.tries.length + second.tries.length).toBe(201);
    expect(Math.min(first.tries.length, second.tries.length)).toBeGreaterThan(90);
  });

  it("holds a limiter's slots while the handler runs, by the message's key", async () => {
    const { clock, tries } = setUp(4, ({ clock, sleep }) => ({
      limiter: createLimiter({ algorithm: 'concurrent', limit: 1, clock }),
      key: (id) => `${id % 2}`,
      handler: () => sleep(100),
    }));
    await clock.advance('1s');
    expect(tries.map(([, at]) => at)).toEqual([0, 0, 100, 100]);
  });

  it("goes on with other keys while one is spent, and then runs that key's messages in order, at its rate", async () => {
    const { clock, loop, tries } = setUp(600, ({ clock }) => ({
      limiter: createLimiter({ limit: 1, per: '10s', clock }),
      key: (id) => (id % 3 === 0 ? `other ${id}` : 'busy'),
    }));
    await clock.advance(0);
    expect(loop.stats()).toMatchObject({ handled: 201, held: 399, slowed: 0 });
    await clock.advance('4000s');
    const busy = tries.filter(([id]) => id % 3 !== 0);
    expect(busy).toEqual(Array.from({ length: 400 }, (_, at) => [at + 1 + (at >> 1), 10_000 * at]));
  });

  it.each([
    { limit: 20, per: '1s', burst: 1 },
    { algorithm: 'leaky-bucket', limit: 20, per: '1s', queue: 50 },
  ] as const)(
    'gives one slot to a key whose messages each wait only briefly, and meets its rate: %o',
    async (limit) => {
      const { clock, timesOf } = setUp(501, ({ clock }) => ({
        limiter: createLimiter({ ...limit, clock }),
        key: (id) => (id < 500 ? 'bulk' : 'other'),
      }));
      await clock.advance('10s');
      expect([timesOf(500), timesOf(200), timesOf(201)]).toEqual([[0], [10_000], []]);
    },
  );

  it('sets aside 1,000 messages at most, notices a reset, and hands all back when it stops', async () => {
    let limiter;
    const { clock, loop, settled } = setUp(1e6, ({ clock }) => {
      limiter = createLimiter({ algorithm: 'quota', limit: 5, per: 'month', clock });
      return { limiter, key: () => 'spent' };
    });
    await clock.advance('1m');
    expect(loop.stats()).toMatchObject({ handled: 5, held: 1010 });
    await limiter.reset('spent');
    await clock.advance('5s');
    expect(loop.stats()).toMatchObject({ handled: 10, held: 1010 });
    await loop.stop();
    expect(new Set(settled.map(([id]) => id)).size).toBe(1020);
  });

  it('lets a handler correct its cost', async () => {
    const { clock, tries } = setUp(3, ({ clock }) => ({
      limiter: createLimiter({ limit: 100, per: '1h', clock }),
      cost: () => 60,
      gate: { concurrency: 1 },
      handler: (_, { reservation }) => reservation.settle(10),
    }));
    await clock.advance(0);
    expect(tries).toHaveLength(3);
  });

  it('holds one message while others fill a shared gate, and is not dropped by its refusal', async () => {
    let gate;
    const { clock, loop } = setUp(20, ({ clock, sleep }) => {
      gate = createGate({ concurrency: 5, maxWait: '1s', clock });
      gate.run(() => sleep(10_000), { cost: 5 });
      return { gate };
    });
    await clock.advance(900);
    expect(loop.stats()).toMatchObject({ held: 1, handled: 0 });
    await clock.advance('20s');
    expect(loop.stats()).toMatchObject({ handled: 20, failed: 0 });
    expect(gate.stats().inFlight).toBe(0);
  });

  it("finds a dependency's capacity with an adaptive gate", async () => {
    let busy = 0;
    const { clock, loop } = setUp(1e6, ({ sleep }) => ({
      gate: { concurrency: 'adaptive' },
      async handler() {
        await sleep(100 * Math.max(1, ++busy / 40));
        busy--;
      },
    }));
    await clock.advance('20s');
    expect(loop.stats().handled).toBeGreaterThan(0.9 * 400 * 20);
    expect(loop.stats().concurrency).toBeLessThan(80);
  });

  it('lets timers run among handlers that never wait', async () => {
    let rang = false;
    setTimeout(() => {
      rang = true;
    });
    const { loop } = setUp(Infinity, () => ({ clock: undefined }));
    await vi.waitUntil(() => rang, 30_000);
    await loop.stop();
    expect(loop.stats().handled).toBeGreaterThan(0);
  });
});

describe('failures', () => {
  it('retries with backoff, and then dead-letters', async () => {
    const { clock, loop, timesOf, settled, dead } = setUp(1, () => ({ handler: () => fail() }));
    await clock.advance('1m');
    expect(timesOf(0)).toEqual([0, 1000, 3000, 7000, 15_000]);
    expect([dead, settled]).toEqual([[[0, 'boom']], [[0, 'done']]]);
    expect(loop.stats()).toMatchObject({ failed: 5, deadLettered: 1, handled: 0, held: 0 });
  });

  it('dead-letters at once what no retry can help', async () => {
    const { clock, tries, dead } = setUp(1, () => ({
      handler: () => JSON.parse('{'),
      retry: { when: (error) => !(error instanceof SyntaxError) },
    }));
    await clock.advance(0);
    expect([tries.length, dead.length]).toEqual([1, 1]);
  });

  it.each([
    ['there is nowhere to put it', 'retry'],
    ['it cannot be stored', () => fail('full')],
  ])('keeps a message, and does not spin, when %s', async (_, onExhausted) => {
    const { clock, loop, tries, settled } = setUp(1, () => ({ handler: () => fail() }), onExhausted);
    loop.on('error', () => {});
    await clock.advance(31_000 + 10 * 30_000);
    expect([tries.length, settled]).toEqual([16, []]);
  });

  it('writes a failure to the console only if nobody listens', async () => {
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => logged.mockRestore());
    const { clock, deafen } = setUp(1, () => ({ handler: () => fail() }));
    await clock.advance(0);
    deafen();
    await clock.advance('1s');
    expect(logged.mock.calls).toEqual([['headgate: try 2 at a message failed', new Error('boom')]]);
  });

  it('fails only the message whose key or cost is wrong', async () => {
    const { clock, tries, dead } = setUp(3, ({ clock }) => ({
      limiter: createLimiter({ limit: 10, per: '1s', clock }),
      key: (id) => (id === 0 ? undefined : 'key'),
      cost: (id) => (id === 1 ? 11 : 1),
    }));
    await clock.advance('1m');
    expect([tries, dead.map(([id]) => id).sort()]).toEqual([[[2, 0]], [0, 1]]);
  });

  it('tells the handler of a message that the broker has taken back, and keeps its slot', async () => {
    let signal;
    const { clock, loop, tries, settled, deliveries } = setUp(2, ({ sleep }) => ({
      gate: { concurrency: 1 },
      handler(id, context) {
        signal ??= context.signal;
        return id === 0 && sleep(500).then(() => fail());
      },
    }));
    await clock.advance(100);
    loop.revoke(deliveries[0]);
    expect(signal.aborted).toBe(true);
    await clock.advance('1m');
    expect([tries.join(' '), settled.join(' '), loop.stats().failed]).toEqual(['0,0 1,500', '0,returned 1,done', 0]);
  });
});

describe("a handler's RejectedError", () => {
  it('pauses the consumer for as long as it says, and uses up no attempt', async () => {
    const attempts = new Set();
    const { clock, loop, timesOf, dead } = setUp(50, ({ clock, sleep }) => ({
      async handler(id, { attempt }) {
        attempts.add(attempt);
        if (id === 0 && clock.now() < 20_000) throw new RejectedError('rate-limited', 2000);
        await sleep(100);
      },
    }));
    await clock.advance(1999);
    expect(loop.stats()).toMatchObject({ state: 'paused', inFlight: 0, slowed: 1 });
    await clock.advance('1m');
    expect(timesOf(0).slice(0, 3)).toEqual([0, 2000, 4000]);
    expect([[...attempts], dead]).toEqual([[1], []]);
    expect(loop.stats()).toMatchObject({ state: 'running', handled: 50, failed: 0 });
  });

  it.each([0, -1, NaN, Infinity])('does not spin on a wait of %d', async (ms) => {
    const { clock, tries } = setUp(1, () => ({ handler: () => Promise.reject(new RejectedError('overloaded', ms)) }));
    await clock.advance('1m');
    expect(tries.length).toBeGreaterThan(5);
    expect(tries.length).toBeLessThan(20);
  });

  it('is a failure if the cost is too high, which no wait can cure', async () => {
    const { clock, tries, dead } = setUp(1, () => ({
      handler: () => Promise.reject(new RejectedError('cost-too-high', Infinity)),
    }));
    await clock.advance('1m');
    expect([tries.length, dead.length]).toEqual([5, 1]);
  });

  it('holds up the other messages for no more than maxDelay', async () => {
    const { clock, timesOf } = setUp(30, () => ({
      handler: (id) => id === 0 && Promise.reject(new RejectedError('quota-exceeded', 3_600_000)),
    }));
    await clock.advance('1h');
    expect([timesOf(29), timesOf(0)]).toEqual([[30_000], [0, 3_600_000]]);
  });
});

describe('stopping', () => {
  it('finishes what runs, and hands back what waits for the limiter or for a retry', async () => {
    let limiter;
    const { clock, loop, settled } = setUp(4, ({ clock, sleep }) => {
      limiter = createLimiter({ limit: 2, per: '1h', clock });
      return { limiter, handler: (id) => (id === 0 ? sleep(500) : fail()) };
    });
    await clock.advance(100);
    loop.stop();
    await clock.advance(399);
    expect([loop.stats().state, settled.sort().join(' ')]).toEqual(['stopping', '1,returned 2,returned 3,returned']);
    await clock.advance(1);
    await loop.done;
    expect(loop.stats()).toMatchObject({ state: 'stopped', handled: 1, handedBack: 3, held: 0 });
    await clock.advance('1h');
    expect((await limiter.peek('')).remaining).toBe(2);
  });

  it('aborts a handler that outlasts maxWait, and settles its message once', async () => {
    const { clock, loop, settled, deliveries } = setUp(1, ({ sleep }) => ({ handler: () => sleep(60_000) }));
    await clock.advance(0);
    await Promise.all([loop.stop({ maxWait: '5s' }), loop.stop(), clock.advance('5s')]);
    expect(deliveries[0].signal.aborted).toBe(true);
    await clock.advance('1m');
    expect(settled).toEqual([[0, 'returned']]);
  });

  const closed = (thing) => {
    thing.close();
    return thing;
  };
  it.each([
    ['gate is closed', () => ({ gate: closed(createGate()) })],
    [
      'cost is more than its limiter can ever allow',
      () => ({ limiter: createLimiter({ limit: 1, per: '1s' }), cost: 2 }),
    ],
  ])('stops by itself, and loses nothing, when its %s', async (why, options) => {
    const { loop, settled, dead } = setUp(1, options);
    await expect(loop.done).rejects.toThrow(why);
    expect([settled, dead]).toEqual([[[0, 'returned']], []]);
  });

  it('stops by itself when its limiter closes', async () => {
    const limiter = createLimiter({ limit: 1, per: '1h' });
    const { clock, loop, settled } = setUp(2, () => ({ limiter }));
    await clock.advance(0);
    await limiter.close();
    await expect(loop.done).rejects.toThrow('limiter is closed');
    expect(settled.join(' ')).toBe('0,done 1,returned');
  });
});

it.each([
  [{ handler: undefined }, 'handler is missing: use a function'],
  [{ concurrency: 5 }, 'consume() has no concurrency'],
  [{ gate: 5 }, 'gate is 5: use createGate(), or its options'],
  [{ gate: { concurrency: 0.5 } }, 'gate.concurrency is 0.5'],
  [{ key: 'a' }, 'limiter is missing'],
  [{ limiter: createLimiter({ limit: 1, per: '1s' }), cost: -1 }, 'cost is -1'],
  [{ retry: { attempts: 0 } }, 'retry.attempts is 0'],
  [{ retry: { baseDelay: 0 } }, 'retry.baseDelay is 0'],
  [{ priority: 'high' }, 'priority is "high"'],
])('refuses the options %o', (options, message) => {
  expect(() => readSettings({ handler() {}, ...options } as never, [])).toThrow(message);
});
