import type { Clock } from './clock.js';
import { type Duration, readDuration } from './duration.js';
import { invalid } from './errors.js';
import { Heap, type HeapItem } from './heap.js';

export interface ManualClock extends Clock {
  /** Moves time on. Each timer on the way fires at its own moment, and what it resolves runs before the next. */
  advance(duration: Duration): Promise<void>;
}

interface Timer extends HeapItem {
  readonly callback: () => void;
}

/** A clock that stands still until it is advanced, for tests and simulations. */
export function manualClock(epochMs = 0): ManualClock {
  if (!Number.isFinite(epochMs) || epochMs < 0)
    throw invalid('epochMs', epochMs, 'use milliseconds since 1970, such as Date.now()');
  const timers = new Heap<Timer>();
  let time = epochMs;
  return {
    now: () => time,
    wallNow: () => time,
    after(ms, callback) {
      const timer: Timer = { priority: time + Math.max(0, ms), position: -1, sequence: 0, callback };
      timers.push(timer);
      return () => timers.remove(timer);
    },
    async advance(duration) {
      const end = time + readDuration('duration', duration);
      await drainMicrotasks();
      for (let timer = timers.first; timer !== undefined && timer.priority <= end; timer = timers.first) {
        timers.remove(timer);
        time = timer.priority;
        timer.callback();
        await drainMicrotasks();
      }
      time = Math.max(time, end);
    },
  };
}

/** `setImmediate` is many times quicker, but edge runtimes lack it. */
const nextTask: (callback: () => void) => unknown = globalThis.setImmediate ?? setTimeout;

function drainMicrotasks(): Promise<void> {
  return new Promise((resolve) => nextTask(resolve));
}
