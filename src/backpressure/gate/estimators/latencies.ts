/** Differences below this are the noise of timers and of the event loop. It also keeps the logarithm finite. */
const NOISE_MS = 0.05;

/** A smaller change in latency is drift, not news. */
const LEAST_CHANGE = 0.05;

/** How much longer some calls took than others, as a part of the mean time of those others. */
export interface Excess {
  readonly value: number;
  /** Its standard error. */
  readonly error: number;
}

/**
 * A set of latencies. Sets are compared by their geometric means: there one very slow call counts for little, while
 * a queue, which delays the quick calls too, shows plainly.
 */
export class Latencies {
  count = 0;
  private meanMs = 0;
  private logMean = 0;
  private logSquares = 0;

  /** Of the logarithms: 0 for constant times, 1.6 for exponential ones. */
  get variance(): number {
    return this.count > 1 ? this.logSquares / (this.count - 1) : 0;
  }

  add(latencyMs: number): void {
    const ms = latencyMs + NOISE_MS;
    const log = Math.log(ms);
    const deviation = log - this.logMean;
    this.count++;
    this.meanMs += (ms - this.meanMs) / this.count;
    this.logMean += deviation / this.count;
    this.logSquares += deviation * (log - this.logMean);
  }

  /** Lets its samples count for no more than `most`, so that new ones can move it. */
  fade(most: number): void {
    if (this.count <= most) return;
    this.logSquares *= most / this.count;
    this.count = most;
  }

  absorb(other: Latencies): void {
    if (other.count === 0) return;
    const gap = other.logMean - this.logMean;
    const share = other.count / (this.count + other.count);
    this.logSquares += other.logSquares + gap * gap * this.count * share;
    this.logMean += gap * share;
    this.meanMs += (other.meanMs - this.meanMs) * share;
    this.count += other.count;
  }

  /** Whether these calls were quicker than `other`'s, beyond doubt. */
  isBelow(other: Latencies): boolean {
    const error = Math.sqrt(this.variance / this.count + other.variance / other.count);
    return other.logMean - this.logMean > LEAST_CHANGE + 2 * error;
  }

  excessOver(base: Latencies): Excess {
    const typicalMs = Math.exp(this.logMean);
    const baseMs = Math.exp(base.logMean);
    const variance = (typicalMs ** 2 * this.variance) / this.count + (baseMs ** 2 * base.variance) / base.count;
    return { value: (typicalMs - baseMs) / base.meanMs, error: Math.sqrt(variance) / base.meanMs };
  }
}
