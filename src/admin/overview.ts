import { hostname } from 'node:os';
import type { MetricName } from '../metrics/definitions.js';
import { mergeReadings, type Reading, sum } from '../metrics/readings.js';
import { OUTCOMES, type Overview, type Range, type Ranking, type RuleFlow, type StoreView } from './api.js';
import { HeavyHitters } from './heavy-hitters.js';
import type { Monitor } from './monitor.js';
import { type Counting, Past } from './past.js';
import { eachRanking } from './recorder.js';
import type { Ledger } from './subject.js';

/** Of rules, and of gates. */
const MAX_PLOTTED = 24;
const MAX_RANKED = 10;
const ROOM_FOR_ALL_PARTS = 4096;

/** What the dashboard shows of one range. */
export function overviewOf(monitor: Monitor, range: Range): Overview {
  const { subject, history, totals, reporting } = monitor;
  const { steps, parts } = history.timelines[range];
  const past = new Past(history, range);
  const ledgers = subject.ledgers();
  const first = steps[0];
  const since = first === undefined ? monitor.startedAt : Math.round(first.endsAt - 1000 * first.seconds);
  const sources = [...new Set(labelsOf(totals, 'requests'))];
  const limiters = ledgers.filter(({ kind }) => kind === 'limiter');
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
    rules: rulesIn(past, ledgers, totals),
    ruleNames: [...new Set(ledgers.map(({ name }) => name))],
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

/** Those in force, and any other that has counted requests in the range, such as one that a reload has removed. */
function rulesIn(past: Past, ledgers: readonly Ledger[], totals: readonly Reading[]): RuleFlow[] {
  const seen = new Set([...labelsOf(totals, 'rule.decisions'), ...labelsOf(totals, 'limiter.decisions')]);
  const weigh = (rule: Counting): number =>
    seen.has(rule.name) ? sum(OUTCOMES.flatMap((outcome) => past.decisions(rule, outcome))) : 0;
  // Routes may share a rule's name, and so its figures.
  const inForce = new Map<string, Counting>(ledgers.map((ledger) => [ledger.name, ledger]));
  const others = [...seen]
    .filter((name) => !inForce.has(name))
    .map((name): Counting => ({ name, kind: 'rule', dryRun: false }));
  return greatest([...inForce.values(), ...others.filter((rule) => weigh(rule) > 0)], weigh).map((rule) => ({
    name: rule.name,
    dryRun: rule.dryRun,
    flow: past.flow((outcome) => [past.decisions(rule, outcome)]),
  }));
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
  const whole = new HeavyHitters(ROOM_FOR_ALL_PARTS);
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
