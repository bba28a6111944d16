import { afterEach, expect, test, vi } from 'vitest';
import { killWhenHung } from './watchdog.js';

afterEach(() => vi.useRealTimers());

test('a worker is killed once it has been silent for half a minute, and not while it is only slow', async () => {
  vi.useFakeTimers();
  const worker = { ended: new Promise(() => {}), kill: vi.fn() };
  let delay = 20_000;
  killWhenHung(worker, () => new Promise((resolve) => setTimeout(resolve, delay)));
  await vi.advanceTimersByTimeAsync(120_000);
  expect(worker.kill).not.toHaveBeenCalled();
  delay = 1e9;
  await vi.advanceTimersByTimeAsync(30_000);
  expect(worker.kill).toHaveBeenCalled();
});
