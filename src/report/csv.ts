import { printable } from './printable.js';

/** A spreadsheet takes text that starts like this for a formula. */
const FORMULA = /^\s*[=+\-@\uff0b\uff0d\uff1d\uff20]|^'/;
/** It takes this for a number or a date, and rewrites it: 007 becomes 7. */
const NUMBER_OR_DATE = /^\s*[\d.][\d\s.,:/%e+-]*$/i;
/** A whole number of this form comes back as it was. */
const SAFE_INTEGER = /^(?:0|[1-9]\d{0,10})$/;

/** Writes RFC 4180's CSV. Text that a spreadsheet would run or rewrite gets an apostrophe before it, and stays text. */
export function csvOf(headings: readonly string[], rows: readonly (readonly (string | number | null)[])[]): string {
  const text = [headings, ...rows].map((row) => `${row.map(cellOf).join(',')}\r\n`).join('');
  // Excel reads a file as UTF-8 only if it starts with this mark.
  return /[^\r\n -~]/.test(text) ? `\ufeff${text}` : text;
}

function cellOf(value: string | number | null): string {
  if (typeof value !== 'string') return `${value ?? ''}`;
  const isAtRisk = FORMULA.test(value) || (NUMBER_OR_DATE.test(value) && !SAFE_INTEGER.test(value));
  const text = printable(isAtRisk ? `'${value}` : value);
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
