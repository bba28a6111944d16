import { formatMs, formatNumber } from '../../report/format.js';
import { html, type Markup } from '../../report/markup.js';
import { COLORS, page } from '../../report/page.js';
import { type PlotSeries, plot, ticks } from '../../report/plot.js';
import { htmlTable } from '../../report/table.js';
import { BASELINES, type Run } from '../compare.js';
import type { Summary } from '../record.js';
import type { Scenario } from '../scenario.js';
import { conclusionOf, describeService, tableOf } from './table.js';

/** A run has the same colour in every plot of every report. */
const RUN_COLORS: Record<string, string> = {
  'no protection': COLORS.red,
  'limiter alone': COLORS.orange,
  gate: COLORS.blue,
  'limiter and gate': COLORS.blue,
  'client alone': COLORS.pink,
  'gate and client': COLORS.green,
  'limiter, gate and client': COLORS.green,
  AIMD: COLORS.sky,
  Vegas: COLORS.brown,
  Gradient2: COLORS.olive,
};

const TERMS = {
  gate: 'It caps the calls in flight, lets a few more wait, and refuses the rest at once.',
  limiter: "It caps each client's rate, whatever the service can bear.",
  client: "In a run's name, it is Headgate's client, which backs off and limits its retries.",
  load: 'The calls that were sent to the service or its protection, retries included.',
  goodput: 'The answers that came before their caller gave up. Work on any other call is wasted.',
  'p50, p99': 'The times within which half, and 99%, of those answers came. A gap in a line means that none came.',
  'concurrency limit': 'The calls that the gate lets in at once. The service has room for as many as it has workers.',
  'refused, timed out': "The calls that were refused, and those whose caller gave up. A call's last attempt counts.",
  'sent/call': 'The attempts that were sent for each call. More than 1 means retries.',
};

export function htmlReport(scenario: Scenario, runs: readonly Run[]): string {
  const { name, description } = scenario;
  // The baselines have plots of their own, since more lines than five cannot be told apart.
  const baselines = runs.filter((run) => run.name in BASELINES);
  const own = runs.filter((run) => !baselines.includes(run));
  const gated = own.filter(({ recording }) => recording.limits.length > 0).slice(0, 1);
  const rivals = html`<h2>Against other ways to set the gate's limit</h2>
${baselines.length > 0 ? plotsOf(scenario, [...baselines, ...gated]) : []}`;
  const terms = Object.entries(TERMS).map(([term, meaning]) => html`<dt>${term}</dt><dd>${meaning}</dd>`);
  return page(
    `${name} - headgate simulate`,
    html`<h1>${name}</h1>
<p>${description}</p>
<p>${describeService(scenario)} Each line is a run of the same traffic. Where lines coincide, the narrower lies within the wider.</p>
${plotsOf(scenario, own)}
${baselines.length > 0 ? rivals : []}
<h2>The whole run</h2>
${htmlTable(tableOf(scenario, runs))}
<h2>Terms</h2>
<dl class="terms">${terms}</dl>
<h2>Conclusion</h2>
<p>${conclusionOf(runs)}</p>`,
  );
}

function plotsOf({ duration, service }: Scenario, runs: readonly Run[]): Markup[] {
  const lines = runs.map(({ name, recording }) => ({
    name,
    color: RUN_COLORS[name] ?? COLORS.grey,
    timeline: recording.timeline(),
    limits: recording.limits,
  }));
  const over = (figure: (slice: Summary) => number): PlotSeries[] =>
    lines.map((line) => ({ ...line, values: line.timeline.map(figure) }));
  const gated = lines.filter(({ limits }) => limits.length > 0).map((line) => ({ ...line, values: line.limits }));
  const { sliceMs } = (runs[0] as Run).recording;
  const resized = service.changes.filter(({ workers }) => workers !== undefined).toSorted((a, b) => a.at - b.at);
  const workersAt = (slice: number): number =>
    resized.findLast(({ at }) => at <= slice * sliceMs)?.workers ?? service.workers;
  const workers: PlotSeries = {
    name: 'workers',
    color: COLORS.grey,
    shape: 'dashed',
    values: gated[0]?.values.map((_, slice) => workersAt(slice)) ?? [],
  };
  const marks = ticks(duration, 8)
    .filter((ms) => ms <= duration)
    .map((ms) => ({ at: ms / duration, label: formatMs(ms) }));
  const figure = (title: string, series: PlotSeries[], format = formatNumber): Markup =>
    plot({ title, marks, format, series });
  return [
    figure(
      'Load: calls sent, a second',
      over(({ attempts }) => (1000 * attempts) / sliceMs),
    ),
    figure(
      'Goodput: answers in time, a second',
      over(({ goodput }) => goodput),
    ),
    figure(
      'Latency: p99 of those answers',
      over(({ p99Ms }) => p99Ms),
      formatMs,
    ),
    figure('Concurrency limit', workers.values.some(Number.isFinite) ? [...gated, workers] : gated),
  ];
}
