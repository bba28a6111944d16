import type { Sample } from './estimator.js';
import { type Excess, Latencies } from './latencies.js';

/** The excess, beyond doubt, that ends the climb. */
const QUEUEING = 0.3;
const LEAST_MEMORY = 256;

/** Calls that started with much in flight took longer than `base`, those that started with less. */
export interface Summit extends Excess {
  readonly base: Latencies;
}

/**
 * Watches a limit that doubles with each round trip for the first sign of queueing. Samples are sorted by what was in
 * flight when they started, not by when they ended: quick calls end first, so the newest level looks too good rather
 * than too bad, and the climb does not stop short.
 */
export class Climb {
  /** One for each power of two. */
  private readonly rungs: Latencies[] = [];

  add({ startedAt, endedAt, inFlight, saturated }: Sample): Summit | undefined {
    const index = Math.ceil(Math.log2(Math.max(1, inFlight)));
    while (this.rungs.length <= index) this.rungs.push(new Latencies());
    const rung = this.rungs[index] as Latencies;
    rung.fade(Math.max(LEAST_MEMORY, inFlight));
    rung.add(endedAt - startedAt);
    if (!saturated || rung.count < Math.max(3, 2 ** index / 8)) return undefined;

    const base = new Latencies();
    for (const lower of this.rungs.slice(0, index)) base.absorb(lower);
    if (base.count < 4) return undefined;
    const { value, error } = rung.excessOver(base);
    // The test is made on every sample, and a few samples understate their own error.
    const doubt = (2 + 10 / Math.min(base.count, rung.count)) * error;
    return value > QUEUEING + doubt ? { value, error, base } : undefined;
  }
}
