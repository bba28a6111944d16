import type { Sample } from './estimator.js';
import { Latencies } from './latencies.js';

const LEAST_SAMPLES = 8;
/** The standard error, of the mean logarithm, to which a round is measured. */
const PRECISION = 0.2;

/** The measurement of one limit. It is counted in calls, so it is as quick or as slow as the service is. */
export class Round {
  readonly limit: number;
  readonly latencies = new Latencies();
  private unsettledCost: number;
  private cost = 0;
  private saturatedSamples = 0;

  constructor(limit: number, previousLimit: number) {
    this.limit = limit;
    // What is in flight at a change was admitted under the old limit.
    this.unsettledCost = limit === previousLimit ? 0 : previousLimit;
  }

  /** Whether the limit, rather than the demand, set how much was in flight. If not, the round says nothing of it. */
  get saturated(): boolean {
    return this.saturatedSamples >= 0.9 * this.latencies.count;
  }

  add({ startedAt, endedAt, cost, saturated }: Sample): void {
    if (this.unsettledCost > 0) {
      this.unsettledCost -= cost;
      return;
    }
    this.latencies.add(endedAt - startedAt);
    this.cost += cost;
    if (saturated) this.saturatedSamples++;
  }

  /** A few samples may agree by chance, so they are taken to vary at least as much as `base` does. */
  isComplete(base: Latencies): boolean {
    const { count, variance } = this.latencies;
    const needed = Math.max(LEAST_SAMPLES, Math.max(variance, base.variance) / PRECISION ** 2);
    return count >= needed && this.cost >= this.limit;
  }
}
