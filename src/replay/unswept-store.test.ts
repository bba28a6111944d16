import { expect, test, vi } from 'vitest';
import { createLimiter, manualClock } from '../index.js';
import { UnsweptStore } from './unswept-store.js';

test('sets no timer, on the fast path or off it, and still forgets what has expired', async () => {
  const clock = manualClock(0);
  const after = vi.spyOn(clock, 'after');
  const limiter = createLimiter({ limit: 1, per: '1s', namespace: 'a', store: new UnsweptStore(clock), clock });
  await limiter.take('ann');
  await limiter.peek('bob');
  expect(after).not.toHaveBeenCalled();
  await clock.advance('1s');
  expect((await limiter.take('ann')).allowed).toBe(true);
});
