import type { Run } from '../compare.js';
import type { Summary } from '../record.js';
import type { Scenario } from '../scenario.js';
import { html } from './markup.js';
import { plot, type Series } from './plot.js';
import { describeService, FIRST_FIGURE, formatMs, formatNumber, HEADINGS, tableRows } from './table.js';

/** Okabe and Ito's, which people with any colour vision can tell apart. The last run, the scenario's own, is blue. */
const COLORS = ['#d55e00', '#e69f00', '#009e73', '#cc79a7', '#56b4e9'];
const OWN_COLOR = '#0072b2';
const GREY = '#888';

const STYLE = html`
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 900px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1, p { margin: 0 0 0.3rem }
h2 { font-size: 1rem; margin: 0 auto 0 0 }
figure { margin: 1.5rem 0 }
figcaption { display: flex; flex-wrap: wrap; gap: 0 1rem }
i { display: inline-block; width: 1rem; margin-right: 0.4rem; vertical-align: middle }
line { stroke: #8884 }
text { fill: currentColor; font-size: 12px }
path { fill: none; stroke-width: 2; stroke-linejoin: round; stroke-linecap: round }
.dashed { stroke-dasharray: 1 5 }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.5rem; border-bottom: 1px solid #8884; text-align: right }
tr > :nth-child(-n + ${FIRST_FIGURE}) { text-align: left }`;

/** One page that loads nothing and runs nothing. */
export function htmlReport(scenario: Scenario, runs: readonly Run[]): string {
  const { name, description, duration: durationMs, service } = scenario;
  const lines = runs.map((run, index) => ({
    name: run.name,
    color: index === runs.length - 1 ? OWN_COLOR : (COLORS[index] ?? GREY),
    timeline: run.recording.timeline(),
    limits: run.recording.limits,
  }));
  const over = (figure: keyof Summary): Series[] =>
    lines.map((line) => ({ ...line, values: line.timeline.map((slice) => slice[figure]) }));
  const gated = lines.filter(({ limits }) => limits.length > 0).map((line) => ({ ...line, values: line.limits }));
  const workers = {
    name: 'workers',
    color: GREY,
    dashed: true,
    values: gated[0]?.values.map(() => service.workers) ?? [],
  };
  const plots = [
    plot({ title: 'Goodput: answers in time, a second', durationMs, format: formatNumber, series: over('goodput') }),
    plot({ title: 'Latency: p99 of those answers', durationMs, format: formatMs, series: over('p99Ms') }),
    plot({ title: 'Concurrency limit', durationMs, format: formatNumber, series: [workers, ...gated] }),
  ];
  const rows = tableRows(scenario, runs).map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`);
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${name} - headgate simulate</title>
<style>${STYLE}</style>
<h1>${name}</h1>
<p>${description}</p>
<p>${describeService(scenario)} A gap in a latency line means that nothing was answered in time.</p>
${plots}
<table><tr>${HEADINGS.map((heading) => html`<th>${heading}</th>`)}</tr>${rows}</table>
</html>
`.source;
}
