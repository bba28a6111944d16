import type { Outcome } from './api.js';

/** How many samples the averages remember. */
const MEMORY = 200;
/** Timers cannot tell shorter times apart. */
const LEAST_TAIL_MS = 1;
/** In tails. Calls that hang for good must not excuse every wait. */
const MOST_STALL = 100;
const TIMED_ONE_IN = 16;

/** How long calls have lately held their slots. The queue's sense of a long wait is drawn from it. */
export class ServiceTime {
  /** 0 until there is a sample. */
  meanMs = 0;
  private variance = 0;
  private samples = 0;
  private untimed = 0;
  /** When half of the slots had last changed hands, and how many calls from before then are still running. */
  private turnedOverAt = -Infinity;
  private holdovers = 0;

  get known(): boolean {
    return this.samples > 0;
  }

  /** Three deviations above the mean, which is near the 99th percentile for most shapes. */
  get tailMs(): number {
    return Math.max(LEAST_TAIL_MS, this.meanMs + 3 * Math.sqrt(this.variance));
  }

  /**
   * The tail, or more while most slots are held for longer than that. Slow calls show in the samples only once they
   * end, and until then the wait behind them would be blamed on the waiters.
   */
  tailMsAt(now: number): number {
    const { tailMs } = this;
    return Math.max(tailMs, Math.min(2 * (now - this.turnedOverAt), MOST_STALL * tailMs));
  }

  /** Calls of under a millisecond, beside which the clock is costly, need be timed only now and then. */
  wantsSample(): boolean {
    if (this.samples < MEMORY || this.meanMs >= LEAST_TAIL_MS) return true;
    this.untimed = (this.untimed + 1) % TIMED_ONE_IN;
    return this.untimed === 0;
  }

  /** Hears of each call that ends, with or without a sample, and how many are left `running`. */
  ended(startedAt: number, running: number, now: number): void {
    if (startedAt <= this.turnedOverAt) this.holdovers--;
    if (2 * this.holdovers > running) return;
    this.turnedOverAt = now;
    this.holdovers = running;
  }

  /** What a call says that was given up after `ms`. Only one that was cut short would mislead as a latency. */
  outcomeOfAbandoned(ms: number): Outcome {
    if (!this.known || ms < this.meanMs / 2) return 'ignore';
    return ms > 2 * this.tailMs ? 'overload' : 'success';
  }

  add(ms: number): void {
    if (this.samples < MEMORY) this.samples++;
    const weight = 1 / this.samples;
    const deviation = ms - this.meanMs;
    this.meanMs += weight * deviation;
    this.variance = (1 - weight) * (this.variance + weight * deviation * deviation);
  }
}
