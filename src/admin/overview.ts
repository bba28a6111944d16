import { hostname } from 'node:os';
import { PRIORITIES } from '../backpressure/gate/api.js';
import type { MetricName } from '../metrics/definitions.js';
import { mergeReadings, type Reading, sum } from '../metrics/readings.js';
import {
  type Flow,
  type GateView,
  OUTCOMES,
  type Outcome,
  type Overview,
  type Range,
  type Ranking,
  type StoreView,
} from './api.js';
import { HeavyHitters } from './heavy-hitters.js';
import type { History } from './history.js';
import type { Monitor } from './monitor.js';
import { eachRanking } from './recorder.js';
import type { Ledger } from './subject.js';

/** Of rules, and of gates. */
const MAX_PLOTTED = 24;
const MAX_RANKED = 10;

/** What the dashboard shows of one range. */
export function overviewOf(monitor: Monitor, range: Range): Overview {
  const { subject, history, totals, reporting } = monitor;
  const { steps, parts } = history.timelines[range];
  const past = new Past(history, range);
  // Routes may share a rule's name, and so its figures.
  const ledgers = [...new Map(subject.ledgers().map((ledger) => [ledger.name, ledger])).values()];
  const first = steps[0];
  const since = first === undefined ? monitor.startedAt : Math.round(first.endsAt - 1000 * first.seconds);
  const sources = [...new Set(labelsOf(totals, 'requests'))];
  const limiters = ledgers.filter(({ kind }) => kind === 'limiter');
  const active = new Set([...labelsOf(totals, 'rule.decisions'), ...labelsOf(totals, 'limiter.decisions')]);
  const weigh = (ledger: Ledger): number =>
    active.has(ledger.name) ? sum(OUTCOMES.flatMap((outcome) => past.decisions(ledger, outcome))) : 0;
  return {
    range,
    coverage: { host: hostname(), processes: subject.size, reporting, since },
    times: steps.map(({ endsAt }) => endsAt),
    // A limiter's calls are requests only where no middleware has counted them as such.
    requests: past.flow((outcome) =>
      sources.length > 0
        ? sources.map((source) => past.of('requests', source, outcome))
        : limiters.map((limiter) => past.decisions(limiter, outcome)),
    ),
    rules: greatest(ledgers, weigh).map((ledger) => ({
      name: ledger.name,
      dryRun: ledger.dryRun,
      flow: past.flow((outcome) => [past.decisions(ledger, outcome)]),
    })),
    ruleNames: ledgers.map(({ name }) => name),
    callers: eachRanking((ranking) =>
      rank(
        parts.map((part) => part[ranking]),
        ranking === 'heaviest',
      ),
    ),
    gates: greatest(labelsOf(totals, 'gate.concurrency'), (name) => sum(past.admissions(name))).map((name) =>
      past.gate(name),
    ),
    stores: storesIn(mergeReadings([...subject.readings(), ...totals].filter(isOfStore))),
    loadedAt: subject.loadedAt,
    reloadError: subject.reloadError ?? null,
  };
}

/** Reads one range of a history. */
class Past {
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

  decisions({ kind, name }: Ledger, outcome: Outcome): number[] {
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
      serviceMs: meanMs('gate.service_time', this.seconds),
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

/** The first label of each of a metric's series. */
function labelsOf(readings: readonly Reading[], wanted: MetricName): string[] {
  return readings.filter(({ metric }) => metric === wanted).map(({ labels }) => labels[0] as string);
}

/** Those of most weight, in the order that they had, so that plots do not change places as traffic does. */
function greatest<Item>(items: readonly Item[], weigh: (item: Item) => number): readonly Item[] {
  if (items.length <= MAX_PLOTTED) return items;
  const weighed = items.map((item) => ({ item, weight: weigh(item) })).sort((a, b) => b.weight - a.weight);
  const kept = new Set(weighed.slice(0, MAX_PLOTTED).map(({ item }) => item));
  return items.filter((item) => kept.has(item));
}

/** With `byKey`, a caller whom several rules count shows once, under the rule that saw most of it. */
function rank(parts: readonly HeavyHitters[], byKey: boolean): Ranking {
  const whole = new HeavyHitters(Infinity);
  for (const part of parts) whole.merge(part.read());
  const { hits, error } = whole.read();
  const callers: Ranking['callers'] = [];
  for (const [rule, key, count] of hits.toSorted((a, b) => b[2] - a[2])) {
    if (byKey && callers.some((listed) => listed.key === key)) continue;
    if (callers.push({ rule, key, count }) === MAX_RANKED) break;
  }
  return { callers, error };
}

function isOfStore({ metric }: Reading): boolean {
  return metric.startsWith('store.');
}

function storesIn(readings: readonly Reading[]): StoreView[] {
  return [...new Set(readings.map(({ labels }) => labels[0] as string))].map((name) => {
    const value = (wanted: MetricName): number | undefined =>
      readings.find(({ metric, labels }) => metric === wanted && labels[0] === name)?.value;
    return {
      name,
      shared: value('store.degraded') !== undefined,
      degraded: value('store.degraded') === 1,
      outages: value('store.outages') ?? 0,
      keys: value('store.keys') ?? null,
    };
  });
}
