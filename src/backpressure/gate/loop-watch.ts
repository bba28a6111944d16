import type { Cancel, Clock } from '../../base/clock.js';

const TICK_MS = 5;

/**
 * Tells whether the event loop is late, by a timer that is overdue. That shows during the very turn that runs long,
 * while a measured delay shows only after it. Only a question sets the timer, so an idle gate has none.
 */
export class LoopWatch {
  delayMs = 0;
  private readonly clock: Clock;
  private readonly maxDelayMs: number;
  private readonly onTurn: () => void;
  private dueAt = Infinity;
  private cancel: Cancel | undefined = undefined;

  /** `onTurn` is called once the loop has come round, after any question. */
  constructor(clock: Clock, maxDelayMs: number, onTurn: () => void) {
    this.clock = clock;
    this.maxDelayMs = maxDelayMs;
    this.onTurn = onTurn;
  }

  isLate(now: number): boolean {
    if (this.cancel === undefined) {
      this.dueAt = now + TICK_MS;
      this.cancel = this.clock.after(TICK_MS, this.tick, true);
    }
    return now - this.dueAt > this.maxDelayMs;
  }

  stop(): void {
    this.cancel?.();
  }

  private readonly tick = (): void => {
    this.delayMs = Math.max(0, this.clock.now() - this.dueAt);
    this.cancel = undefined;
    this.onTurn();
  };
}
