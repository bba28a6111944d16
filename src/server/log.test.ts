import { afterEach, expect, test, vi } from 'vitest';
import { createLog } from './log.js';

const warn = vi.hoisted(() => vi.fn());
vi.mock('pino', () => ({ pino: Object.assign(() => ({ warn }), { stdTimeFunctions: {} }) }));
afterEach(() => vi.useRealTimers());

test('warns once per topic in ten seconds, and then says how many it left out', () => {
  vi.useFakeTimers();
  const log = createLog();
  for (const topic of ['a', 'a', 'a', 'b']) log.warn(topic, topic);
  vi.advanceTimersByTime(10_000);
  log.warn('a', 'a');
  expect(warn.mock.calls).toEqual([
    [{}, 'a'],
    [{}, 'b'],
    [{ suppressed: 2 }, 'a'],
  ]);
});
