// What docs/guides/migrating.md says of Resilience4j: 100 a second, with a timeout of 500 ms, around a function.
import { expect, test } from 'vitest';
import { createLimiter, manualClock, RejectedError } from '../../src/index.js';

/** Makes `count` calls at once, `offset` ms into a second, and counts them by when and how they ended. */
async function burst(offset, count) {
  const clock = manualClock(offset);
  const limiter = createLimiter({ algorithm: 'fixed-window', limit: 100, per: '1s', clock });
  const [order, tally] = [[], {}];
  const lookUp = limiter.wrap(async (id) => order.push(id), { maxWait: '500ms' });
  for (let id = 0; id < count; id++) {
    const outcome = lookUp(id).then(
      () => 'ran',
      (error) => (error instanceof RejectedError ? error.reason : error),
    );
    void outcome.then((how) => {
      const label = `${how} at ${clock.now()}`;
      tally[label] = (tally[label] ?? 0) + 1;
    });
  }
  await clock.advance(0);
  await clock.advance('3s');
  expect(order).toEqual([...order.keys()]);
  return tally;
}

test.each([
  [0, 100, { 'ran at 0': 100 }],
  [499, 150, { 'ran at 499': 100, 'rate-limited at 499': 50 }],
  [500, 150, { 'ran at 500': 100, 'ran at 1000': 50 }],
  [900, 250, { 'ran at 900': 100, 'ran at 1000': 100, 'rate-limited at 900': 50 }],
])('%i ms into a period, %i calls end as %j', async (offset, count, expected) => {
  expect(await burst(offset, count)).toEqual(expected);
});
