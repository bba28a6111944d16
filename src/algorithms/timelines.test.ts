import { expect, it } from 'vitest';
import { settableClock } from '../../test/limiter/naive.js';
import { createLimiter } from '../index.js';

const DAY = 86_400_000;

const pass = (remaining, resetMs, delayMs = 0) => ({ allowed: true, remaining, resetMs, retryAfterMs: 0, delayMs });
const deny = (remaining, retryAfterMs) => ({ allowed: false, remaining, retryAfterMs, delayMs: 0 });

// Rows are (time, cost, answer). Each table ends with a clock that steps back and catches up.
it.each([
  [
    { algorithm: 'token-bucket', limit: 5, per: 1000, burst: 10 },
    [
      [0, 4, pass(6, 800)],
      [0, 7, deny(6, 200)],
      [199, 7, deny(6, 1)],
      [200, 7, pass(0, 2000)],
      [300, 0.5, pass(0, 2000)],
      [9000, 11, deny(10, Infinity)],
      [9000, 9, pass(1, 1800)],
      [8000, 1, pass(0, 3000)],
      [8000, 1, deny(0, 1200)],
      [9000, 1, deny(0, 200)],
      [9200, 1, pass(0, 2000)],
    ],
  ],
  [
    { algorithm: 'sliding-log', limit: 3, per: 1000 },
    [
      [0, 1, pass(2, 1000)],
      [400, 2, pass(0, 1000)],
      [999, 1, deny(0, 1)],
      [999, 2, deny(0, 401)],
      [1000, 1, pass(0, 1000)],
      [1400, 1, pass(1, 1000)],
      [400, 1, pass(0, 2000)],
      [400, 1, deny(0, 1600)],
      [2000, 1, pass(0, 1000)],
    ],
  ],
  [
    { algorithm: 'sliding-counter', limit: 10, per: 1000 },
    [
      [500, 10, pass(0, 1500)],
      [999, 1, deny(0, 101)],
      [1100, 1, pass(0, 1900)],
      [1700, 2, pass(4, 1300)],
      [1700, 5, deny(4, 100)],
      [1700, 8, deny(4, 634)],
      [700, 4, pass(0, 2300)],
      [700, 1, deny(0, 1100)],
      [1800, 1, pass(0, 1200)],
      [3000, 10, pass(0, 2000)],
    ],
  ],
  [
    { algorithm: 'fixed-window', limit: 2, per: 1000 },
    [
      [999, 2, pass(0, 1)],
      [999, 1, deny(0, 1)],
      [1000, 1, pass(1, 1000)],
      [900, 1, pass(0, 1100)],
      [900, 1, deny(0, 1100)],
      [1999, 1, deny(0, 1)],
      [2000, 2, pass(0, 1000)],
    ],
  ],
  [
    { algorithm: 'leaky-bucket', limit: 10, per: 1000, queue: 2 },
    [
      [0, 1, pass(2, 100)],
      [0, 1, pass(1, 200, 100)],
      [50, 1, pass(0, 250, 150)],
      [50, 1, deny(0, 50)],
      [100, 5, pass(0, 700, 200)],
      [100, 1, deny(0, 500)],
      [2000, 1, pass(2, 100)],
      [1500, 1, pass(1, 700, 600)],
      [2200, 1, pass(2, 100)],
    ],
  ],
  [
    { algorithm: 'quota', limit: 2, per: 'day' },
    [
      [DAY - 1, 2, pass(0, 1)],
      [DAY - 1, 1, deny(0, 1)],
      [DAY, 1, pass(1, DAY)],
      [DAY - 5, 1, pass(0, DAY + 5)],
      [DAY, 1, deny(0, DAY)],
      [2 * DAY, 1, pass(1, DAY)],
    ],
  ],
  [
    { algorithm: 'concurrent', limit: 2, ttl: 5000 },
    [
      [0, 9, pass(1, 5000)],
      [1000, 1, pass(0, 5000)],
      [1000, 1, deny(0, 1000)],
      [4999, 1, deny(0, 1)],
      [5000, 1, pass(0, 5000)],
      [2000, 1, deny(0, 1000)],
      [6000, 1, pass(0, 5000)],
    ],
  ],
])('%j follows its timeline', async (options, rows) => {
  const clock = settableClock(0);
  const limiter = createLimiter({ ...options, clock });
  const verb = options.algorithm === 'concurrent' ? 'reserve' : 'take';
  for (const [time, cost, answer] of rows) {
    clock.time = time;
    expect(await limiter[verb]('k', { cost }), `cost ${cost} at ${time}`).toMatchObject(answer);
  }
});
