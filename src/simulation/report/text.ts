import type { Run } from '../compare.js';
import type { Scenario } from '../scenario.js';
import { describeService, FIRST_FIGURE, HEADINGS, tableRows } from './table.js';

export function textReport(scenario: Scenario, runs: readonly Run[]): string {
  const rows = [HEADINGS, ...tableRows(scenario, runs)].map((row) => row.map(printable));
  const widths = HEADINGS.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const pad = (cell: string, column: number): string =>
    column < FIRST_FIGURE ? cell.padEnd(widths[column] ?? 0) : cell.padStart(widths[column] ?? 0);
  const title = printable([scenario.name, scenario.description].filter(Boolean).join(': '));
  return [title, describeService(scenario), '', ...rows.map((row) => row.map(pad).join('  '))].join('\n');
}

/** A name from a file must not steer the terminal. */
function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, ' ');
}
