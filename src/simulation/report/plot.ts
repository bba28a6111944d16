import { html, type Markup } from './markup.js';
import { formatMs } from './table.js';

export interface Series {
  readonly name: string;
  readonly color: string;
  readonly dashed?: boolean;
  /** One for each equal slice of the run. `NaN` leaves a gap. */
  readonly values: readonly number[];
}

export interface Plot {
  readonly title: string;
  readonly durationMs: number;
  readonly format: (value: number) => string;
  readonly series: readonly Series[];
}

const [WIDTH, HEIGHT] = [900, 220];
const [LEFT, RIGHT, TOP, BOTTOM] = [64, WIDTH - 24, 10, HEIGHT - 26];

/** A line chart as inline SVG, so that the report needs no script and no network. */
export function plot({ title, durationMs, format, series }: Plot): Markup {
  const highest = Math.max(0, ...series.flatMap(({ values }) => values.filter(Number.isFinite))) || 1;
  const levels = ticks(highest, 4);
  const x = (part: number): string => (LEFT + part * (RIGHT - LEFT)).toFixed(1);
  const y = (value: number): string => (BOTTOM - (value / (levels.at(-1) as number)) * (BOTTOM - TOP)).toFixed(1);
  const path = (values: readonly number[]): string[] =>
    values.map((value, index) => {
      if (Number.isNaN(value)) return '';
      const point = `${x((index + 0.5) / values.length)} ${y(value)}`;
      // A line of no length shows as a dot, where a value has no neighbours.
      return Number.isFinite(values[index - 1]) ? `L${point}` : `M${point}h0`;
    });

  const grid = levels.map(
    (level) => html`<line x1="${LEFT}" x2="${RIGHT}" y1="${y(level)}" y2="${y(level)}"/>
<text x="${LEFT - 8}" y="${y(level)}" dy="4" text-anchor="end">${format(level)}</text>`,
  );
  const times = ticks(durationMs, 8)
    .filter((ms) => ms <= durationMs)
    .map((ms) => html`<text x="${x(ms / durationMs)}" y="${HEIGHT - 6}" text-anchor="middle">${formatMs(ms)}</text>`);
  const lines = series.map(
    ({ color, dashed, values }) =>
      html`<path d="${path(values)}" stroke="${color}" class="${dashed ? 'dashed' : ''}"/>`,
  );
  const legend = series.map(
    ({ name, color, dashed }) =>
      html`<span><i style="border-top: 3px ${dashed ? 'dotted' : 'solid'} ${color}"></i>${name}</span>`,
  );
  return html`<figure><figcaption><h2>${title}</h2>${legend}</figcaption>
<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${title}">${grid}${times}${lines}</svg></figure>`;
}

/** Round numbers from 0 to `end` or just past it, in at most about `count` steps. */
function ticks(end: number, count: number): number[] {
  const magnitude = 10 ** Math.floor(Math.log10(end / count));
  const step = magnitude * ([1, 2, 2.5, 5].find((factor) => factor * magnitude * (count + 1) >= end) ?? 10);
  return Array.from({ length: Math.ceil(end / step) + 1 }, (_, index) => index * step);
}
