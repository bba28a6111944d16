// A summary is what one instance knows of one range. It is plain data, so that instances can exchange and add them up.
import { sum } from '../metrics/readings.js';
import type { RefusalView, UpstreamView } from './api.js';
import type { KeyCounts } from './heavy-hitters.js';
import { type HistoryStep, type RangeHistory, subjectsIn } from './history.js';
import { eachRanking, mergeCounts, type Rankings } from './rankings.js';
import { firstOfEachKind, mergeRefusals } from './refusal-log.js';
import { type Amounts, addAmounts, type Subject, type SubjectKind } from './tally.js';

/** A summary has at most this many subjects of each kind. */
export const MAX_SHOWN: Readonly<Record<SubjectKind, number>> = { total: 8, rule: 24, gate: 24, route: 50, model: 50 };
const PLOTTED: readonly SubjectKind[] = ['total', 'rule', 'gate'];
const MAX_RANKED = 200;

export type BySubject<Value> = Partial<Record<Subject, Value>>;
/** Each field has its amount in each step. */
export type SeriesByField = Record<string, number[]>;

export interface RangeSummary {
  /** These are the end and the length of each step. */
  readonly times: readonly number[];
  readonly seconds: readonly number[];
  readonly series: BySubject<SeriesByField>;
  readonly totals: BySubject<Amounts>;
  /** These amounts are of the last few seconds, whatever the range. */
  readonly recent: BySubject<Amounts>;
  readonly isPartial: boolean;
  readonly callers: Rankings<KeyCounts>;
  readonly refusals: readonly RefusalView[];
  readonly upstreams: readonly (UpstreamView & { route: string })[];
}

export function kindOf(subject: Subject): SubjectKind {
  return subject.slice(0, subject.indexOf(' ')) as SubjectKind;
}

export function nameOf(subject: Subject): string {
  return subject.slice(subject.indexOf(' ') + 1);
}

/** Returns the part of a summary that comes from the history. */
export function summarize(
  { steps, rankings }: RangeHistory,
  recentSteps: readonly HistoryStep[],
): Omit<RangeSummary, 'refusals' | 'upstreams'> {
  const recent = busiest(subjectsIn(recentSteps));
  const inRange = busiest(subjectsIn(steps));
  // A route that has just begun to fail is listed, however little it weighs over a day.
  const subjects = [...new Set([...inRange, ...recent.filter((subject) => kindOf(subject) === 'route')])];
  const plotted = subjects.filter((subject) => PLOTTED.includes(kindOf(subject)));
  return {
    times: steps.map(({ endsAt }) => endsAt),
    seconds: steps.map(({ seconds }) => seconds),
    series: bySubject(plotted, (subject) => columnsOf(steps, subject)),
    totals: bySubject(subjects, (subject) => totalOf(steps, subject)),
    recent: bySubject(recent, (subject) => totalOf(recentSteps, subject)),
    isPartial: steps.some(({ tally }) => tally.isPartial),
    callers: eachRanking((ranking) =>
      mergeCounts(
        rankings.map((window) => window[ranking].read()),
        MAX_RANKED,
      ),
    ),
  };
}

/** Adds up the summaries of several instances, on the steps of the one that reaches back furthest. */
export function mergeSummaries(summaries: readonly RangeSummary[]): RangeSummary {
  // Another instance's steps are taken only if it has a step more, so that the plots do not switch to and fro.
  const base = summaries.reduce((best, other) => (other.times.length > best.times.length ? other : best));
  const series: BySubject<SeriesByField> = {};
  for (const summary of summaries) {
    const shares = overlaps(summary.seconds, base.seconds);
    for (const [subject, columns] of entriesOf(summary.series)) {
      const merged = series[subject] ?? {};
      series[subject] = merged;
      for (const [field, amounts] of Object.entries(columns)) {
        const column = merged[field] ?? base.seconds.map(() => 0);
        merged[field] = column;
        for (const [from, to, share] of shares) column[to] = (column[to] ?? 0) + share * (amounts[from] ?? 0);
      }
    }
  }
  const addUp = (part: 'totals' | 'recent'): BySubject<Amounts> =>
    bySubject(
      summaries.flatMap((summary) => entriesOf(summary[part]).map(([subject]) => subject)),
      (subject) => summaries.reduce<Amounts>((total, summary) => addAmounts(total, summary[part][subject]), {}),
    );
  return {
    times: base.times,
    seconds: base.seconds,
    series,
    totals: addUp('totals'),
    recent: addUp('recent'),
    isPartial: summaries.some(({ isPartial }) => isPartial),
    callers: eachRanking((ranking) => mergeRanking(summaries.map(({ callers }) => callers[ranking]))),
    refusals: firstOfEachKind(mergeRefusals(summaries.flatMap(({ refusals }) => refusals))),
    upstreams: summaries.flatMap(({ upstreams }) => upstreams),
  };
}

export function entriesOf<Value>(table: BySubject<Value>): [Subject, Value][] {
  return Object.entries(table) as [Subject, Value][];
}

/** A key that did not make an instance's list may have had as many there as the last one that did. */
function mergeRanking(tables: readonly KeyCounts[]): KeyCounts {
  const { hits, error } = mergeCounts(tables, MAX_RANKED);
  const cutOff = tables.length === 1 ? 0 : sum(tables.map((table) => table.hits[MAX_RANKED - 1]?.[2] ?? 0));
  return { hits, error: error + cutOff };
}

/**
 * Returns the share of each step of `from` that falls in each step of `to`. The two are lined up at their ends, which
 * are a second or two apart, so the instances' clocks need not agree.
 */
function overlaps(from: readonly number[], to: readonly number[]): [from: number, to: number, share: number][] {
  const shares: [number, number, number][] = [];
  let target = to.length - 1;
  let room = to[target] ?? 0;
  for (let source = from.length - 1; source >= 0; source--) {
    const length = from[source] as number;
    for (let left = length; left > 0; ) {
      const taken = target === 0 ? left : Math.min(left, room);
      shares.push([source, target, taken / length]);
      left -= taken;
      room -= taken;
      if (room <= 0 && target > 0) room = to[--target] as number;
    }
  }
  return shares;
}

/** Keeps the first few subjects of each kind. */
export function busiest(subjects: readonly Subject[]): Subject[] {
  const room = { ...MAX_SHOWN };
  return subjects.filter((subject) => room[kindOf(subject)]-- > 0);
}

function bySubject<Value>(subjects: readonly Subject[], compute: (subject: Subject) => Value): BySubject<Value> {
  return Object.fromEntries([...new Set(subjects)].map((subject) => [subject, compute(subject)]));
}

function totalOf(steps: readonly HistoryStep[], subject: Subject): Amounts {
  return steps.reduce<Amounts>((total, { tally }) => addAmounts(total, tally.subjects.get(subject)), {});
}

function columnsOf(steps: readonly HistoryStep[], subject: Subject): SeriesByField {
  const rows = steps.map(({ tally }) => tally.subjects.get(subject));
  const fields = new Set(rows.flatMap((amounts) => Object.keys(amounts ?? {})));
  return Object.fromEntries([...fields].map((field) => [field, rows.map((amounts) => amounts?.[field] ?? 0)]));
}
