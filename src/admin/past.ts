import { PRIORITIES } from '../backpressure/gate/api.js';
import type { MetricName } from '../metrics/definitions.js';
import { sum } from '../metrics/readings.js';
import { type Flow, type GateView, OUTCOMES, type Outcome, type Range } from './api.js';
import type { History } from './history.js';
import type { Ledger } from './subject.js';

export type Counting = Pick<Ledger, 'name' | 'kind' | 'dryRun'>;

/** Reads one range of a history. */
export class Past {
  private readonly history: History;
  private readonly range: Range;
  private readonly seconds: readonly number[];

  constructor(history: History, range: Range) {
    this.history = history;
    this.range = range;
    this.seconds = history.timelines[range].steps.map(({ seconds }) => seconds);
  }

  of(metric: MetricName, ...labels: string[]): number[] {
    return this.history.amounts(this.range, metric, ...labels);
  }

  decisions({ kind, name }: Counting, outcome: Outcome): number[] {
    return this.of(`${kind}.decisions`, name, outcome);
  }

  admissions(gate: string): number[] {
    return this.added(PRIORITIES.map((priority) => this.of('gate.admissions', gate, priority)));
  }

  flow(seriesOf: (outcome: Outcome) => number[][]): Flow {
    const entries = OUTCOMES.map((outcome) => {
      const counts = this.added(seriesOf(outcome));
      return [outcome, { total: sum(counts), perSecond: this.perSecond(counts) }];
    });
    return Object.fromEntries(entries) as Flow;
  }

  gate(name: string): GateView {
    const admitted = this.admissions(name);
    const meanMs = (metric: MetricName, divisors: readonly number[]): GateView['waitMs'] =>
      this.of(metric, name).map((amount, at) => (admitted[at] ? rounded((1000 * amount) / (divisors[at] ?? 1)) : null));
    return {
      name,
      concurrency: this.perSecond(this.of('gate.concurrency', name)),
      inFlight: this.perSecond(this.of('gate.in_flight', name)),
      queued: this.perSecond(this.of('gate.queued', name)),
      // It is 0 until a call has ended.
      serviceMs: meanMs('gate.service_time', this.seconds).map((ms) => ms || null),
      waitMs: meanMs('gate.wait.duration', admitted),
      shed: sum(PRIORITIES.flatMap((priority) => this.of('gate.refusals', name, priority, 'overloaded'))),
    };
  }

  private added(series: readonly number[][]): number[] {
    return this.seconds.map((_, at) => sum(series.map((amounts) => amounts[at] ?? 0)));
  }

  private perSecond(amounts: readonly number[]): number[] {
    return amounts.map((amount, at) => rounded(amount / (this.seconds[at] ?? 1)));
  }
}

function rounded(value: number): number {
  return Number(value.toPrecision(4));
}
