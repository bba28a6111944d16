/** Differences below this are the noise of timers and of the event loop. It also keeps the logarithm finite. */
const NOISE_MS = 0.02;

/**
 * A set of latencies, on a logarithmic scale. There one very slow call counts for little, while a queue, which
 * delays the quick calls too, shows plainly.
 */
export class Latencies {
  count = 0;
  mean = 0;
  private squares = 0;

  get variance(): number {
    return this.count > 1 ? this.squares / (this.count - 1) : 0;
  }

  add(ms: number): void {
    const value = Math.log(ms + NOISE_MS);
    const deviation = value - this.mean;
    this.mean += deviation / ++this.count;
    this.squares += deviation * (value - this.mean);
  }

  /** Takes in `other`, having first let its own samples fade to at most `memory`. */
  absorb(other: Latencies, memory = Infinity): void {
    const kept = Math.min(this.count, memory);
    const gap = other.mean - this.mean;
    const share = other.count / (kept + other.count);
    this.squares = (kept === 0 ? 0 : (this.squares * kept) / this.count) + other.squares + gap * gap * kept * share;
    this.mean += gap * share;
    this.count = kept + other.count;
  }

  /** The standard error of the difference between the two means. */
  errorAgainst(other: Latencies): number {
    return Math.sqrt(this.variance / this.count + other.variance / other.count);
  }
}
