import type { MetricName } from '../metrics/definitions.js';
import { isCumulative, type Reading, seriesOf } from '../metrics/readings.js';
import type { Range } from './api.js';
import type { HeavyHitters, Hits } from './heavy-hitters.js';
import { emptyRankings, RANKINGS, type Rankings } from './recorder.js';

/** In ticks, which come once a second. */
const SHAPES: Record<Range, { readonly step: number; readonly steps: number }> = {
  '2m': { step: 1, steps: 120 },
  '1h': { step: 30, steps: 120 },
  '24h': { step: 600, steps: 144 },
};
/** Callers are ranked in this many parts of a range, of which the oldest is dropped whole. */
const PARTS = 12;

export interface Step {
  endsAt: number;
  seconds: number;
  /** By column: a counter's growth, or a level times the seconds that it stood. Over `seconds`, a rate or a mean. */
  readonly amounts: number[];
}

/** One range's past, at its own step. */
export class Timeline {
  readonly steps: Step[] = [];
  readonly parts: Rankings<HeavyHitters>[] = [];
  private readonly shape: (typeof SHAPES)[Range];
  private ticks = 0;

  constructor(range: Range) {
    this.shape = SHAPES[range];
  }

  add(tick: Step, callers: Rankings<Hits>): void {
    const { step, steps } = this.shape;
    if (this.ticks % step === 0) append(this.steps, { endsAt: 0, seconds: 0, amounts: [] }, steps);
    if (this.ticks % ((step * steps) / PARTS) === 0) append(this.parts, emptyRankings(), PARTS);
    this.ticks++;
    const last = this.steps.at(-1) as Step;
    last.endsAt = tick.endsAt;
    last.seconds += tick.seconds;
    tick.amounts.forEach((amount, column) => {
      last.amounts[column] = (last.amounts[column] ?? 0) + amount;
    });
    for (const ranking of RANKINGS) this.parts.at(-1)?.[ranking].merge(callers[ranking]);
  }
}

function append<Item>(list: Item[], item: Item, most: number): void {
  if (list.push(item) > most) list.shift();
}

/** The last day, in memory that does not grow with time or with callers. */
export class History {
  readonly timelines: Record<Range, Timeline> = {
    '2m': new Timeline('2m'),
    '1h': new Timeline('1h'),
    '24h': new Timeline('24h'),
  };
  private readonly columns = new Map<string, number>();
  /** Each counter at the last tick, by column. */
  private readonly before: number[] = [];

  /** `readings` are the totals at `endsAt`, and `callers` those of the `seconds` before it. */
  add(endsAt: number, seconds: number, readings: readonly Reading[], callers: Rankings<Hits>): void {
    const amounts: number[] = [];
    for (const one of readings) {
      if (one.value === 0) continue;
      const series = seriesOf(one);
      const column = this.columns.get(series) ?? this.columns.size;
      this.columns.set(series, column);
      const amount = isCumulative(one) ? one.value - (this.before[column] ?? 0) : one.value * seconds;
      this.before[column] = one.value;
      if (amount > 0) amounts[column] = amount;
    }
    for (const timeline of Object.values(this.timelines)) timeline.add({ endsAt, seconds, amounts }, callers);
  }

  /** One series's amount in each step of a range. */
  amounts(range: Range, metric: MetricName, ...labels: string[]): number[] {
    const column = this.columns.get(seriesOf({ metric, labels })) ?? -1;
    return this.timelines[range].steps.map(({ amounts }) => amounts[column] ?? 0);
  }
}
