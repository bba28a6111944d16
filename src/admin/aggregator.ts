import { forEachInSteps } from '../base/in-steps.js';
import type { Drained } from '../metrics/collector.js';
import { isCumulative, type MetricReading, mergeSeries, seriesKey } from '../metrics/readings.js';

/** Adds up the samples of all processes. What a dead process has reported is kept, so no counter ever falls. */
export class Aggregator {
  /** These are the gauges of the latest samples. */
  gauges: readonly MetricReading[] = [];
  private readonly counters = new Map<string, MetricReading>();

  async add(samples: readonly Drained[]): Promise<void> {
    const { counters } = this;
    const gauges = new Map<string, MetricReading[]>();
    for (const { counts, levels } of samples) {
      await forEachInSteps(counts, (count) => {
        const key = seriesKey(count);
        const total = counters.get(key);
        counters.set(key, total === undefined ? count : mergeSeries([total, count]));
      });
      await forEachInSteps(levels, (level) => {
        const key = seriesKey(level);
        // A counter that is polled, such as a store's outages, is a total already.
        if (!isCumulative(level)) gauges.set(key, [...(gauges.get(key) ?? []), level]);
        else if (level.value >= (counters.get(key)?.value ?? 0)) counters.set(key, level);
      });
    }
    this.gauges = [...gauges.values()].map(mergeSeries);
  }

  /** Returns the total of one counter. */
  total(series: Pick<MetricReading, 'metric' | 'labels'>): number {
    return this.counters.get(seriesKey(series))?.value ?? 0;
  }

  /** Returns every series, merged with `more`. */
  async readings(more: readonly MetricReading[]): Promise<MetricReading[]> {
    const all = new Map<string, MetricReading>();
    await forEachInSteps(this.counters, ([key, total]) => all.set(key, total));
    await forEachInSteps([...this.gauges, ...more], (other) => {
      const key = seriesKey(other);
      const known = all.get(key);
      all.set(key, known === undefined ? other : mergeSeries([known, other]));
    });
    return [...all.values()];
  }
}
