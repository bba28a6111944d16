import { afterEach, expect, it, vi } from 'vitest';
import { readClock, systemClock } from './clock.js';
import { manualClock } from './manual-clock.js';

afterEach(() => vi.useRealTimers());

it('holds a timer above 2^31 ms for its whole length, and can cancel it midway', () => {
  vi.useFakeTimers();
  const [kept, cancelled] = [vi.fn(), vi.fn()];
  systemClock.after(2 ** 33, kept);
  const cancel = systemClock.after(2 ** 33, cancelled);
  vi.advanceTimersByTime(2 ** 33 - 1);
  cancel();
  expect(kept).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect([kept.mock.calls.length, cancelled.mock.calls.length]).toEqual([1, 0]);
});

it('follows a step of the wall clock only in wallNow', () => {
  const before = systemClock.now();
  vi.setSystemTime(0);
  expect(systemClock.wallNow()).toBe(0);
  expect(systemClock.now()).toBeGreaterThanOrEqual(before);
});

it("takes a step back in a user's now() as no time passing", () => {
  const readings = [100, 40, 50];
  const clock = readClock({ now: () => readings.shift() });
  expect([clock.now(), clock.now(), clock.now()]).toEqual([100, 100, 110]);
});

it('fires manual timers at their own moments, with what they resolve in between', async () => {
  const clock = manualClock(1000);
  const seen = [];
  clock.after(20, () => seen.push(clock.now()));
  clock.after(15, () => seen.push('cancelled'))();
  new Promise((resolve) => clock.after(10, resolve)).then(() => clock.after(5, () => seen.push(clock.now())));
  await clock.advance('1s');
  expect([...seen, clock.now()]).toEqual([1015, 1020, 2000]);
});

it('refuses a manual time that is none, or before 1970', async () => {
  for (const epochMs of [NaN, -1, new Date()]) expect(() => manualClock(epochMs)).toThrow('epochMs is');
  await expect(manualClock().advance(-1)).rejects.toThrow('duration is -1');
});
