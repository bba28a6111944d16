import { invalid } from '../base/errors.js';

export type Period = 'day' | 'week' | 'month' | 'year';

export const DAY_MS = 86_400_000;

/** Mean lengths, for ordering limits and for headers. */
export const PERIOD_MS: Readonly<Record<Period, number>> = {
  day: DAY_MS,
  week: 7 * DAY_MS,
  month: 30 * DAY_MS,
  year: 365 * DAY_MS,
};

/** A Monday, and the first of a month and of a year. */
const DEFAULT_ANCHOR = Date.UTC(2001, 0, 1);

/** One per zone, since each takes a millisecond and much memory to make. */
const formats = new Map<string, Intl.DateTimeFormat>();

export function readTimeZone(field: string, timeZone: unknown): string {
  try {
    if (typeof timeZone === 'string') return formatIn(timeZone).resolvedOptions().timeZone;
  } catch {
    // Intl's error names neither the field nor the fix.
  }
  throw invalid(field, timeZone, 'use an IANA name such as Europe/Berlin or UTC');
}

/** The anchor's date, as that date's midnight in UTC. An instant means its date in `timeZone`. */
export function readAnchor(field: string, anchor: unknown, timeZone: string): number {
  if (typeof anchor === 'string' && /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.test(anchor)) {
    const day = anchor.slice(0, 10);
    const real = !Number.isNaN(Date.parse(anchor)) && new Date(day).toISOString().startsWith(day);
    if (real) return anchor === day ? Date.parse(day) : localDate(Date.parse(anchor), timeZone);
  }
  if (anchor instanceof Date && !Number.isNaN(anchor.getTime())) return localDate(anchor.getTime(), timeZone);
  throw invalid(field, anchor, 'use a date such as 2027-01-31');
}

/** The starts of the periods before, around and after `now`, and the end of the last. */
export function boundariesAround(now: number, period: Period, timeZone: string, anchor = DEFAULT_ANCHOR): number[] {
  const today = localDate(now, timeZone);
  const meanLength =
    period === 'day' || period === 'week' ? PERIOD_MS[period] : (365.2425 * DAY_MS) / (period === 'month' ? 12 : 1);
  const startOf = (cycle: number): number => startOfDay(cycleStart(anchor, period, cycle), timeZone);
  let cycle = Math.floor((today - anchor) / meanLength);
  while (startOf(cycle) > now) cycle--;
  while (startOf(cycle + 1) <= now) cycle++;
  return [cycle - 1, cycle, cycle + 1, cycle + 2].map(startOf);
}

/** The date `cycle` periods after the anchor. A day that a month lacks becomes its last. */
function cycleStart(anchor: number, period: Period, cycle: number): number {
  if (period === 'day' || period === 'week') return anchor + cycle * PERIOD_MS[period];
  const date = new Date(anchor);
  const year = date.getUTCFullYear();
  const month = date.getUTCMonth() + cycle * (period === 'year' ? 12 : 1);
  return Math.min(Date.UTC(year, month, date.getUTCDate()), Date.UTC(year, month + 1, 0));
}

/** The first instant of a date in a zone, also where daylight saving skips midnight or repeats it. */
function startOfDay(date: number, timeZone: string): number {
  const before = date - offsetAt(date - DAY_MS, timeZone);
  const after = date - offsetAt(date + DAY_MS, timeZone);
  const earlier = Math.min(before, after);
  return localDate(earlier, timeZone) >= date ? earlier : Math.max(before, after);
}

function localDate(instant: number, timeZone: string): number {
  return Math.floor((instant + offsetAt(instant, timeZone)) / DAY_MS) * DAY_MS;
}

function offsetAt(instant: number, timeZone: string): number {
  if (timeZone === 'UTC') return 0;
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /([+-])(\d\d):(\d\d)(?::(\d\d))?$/.exec(formatIn(timeZone).format(instant)) ?? [];
  return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

function formatIn(timeZone: string): Intl.DateTimeFormat {
  let format = formats.get(timeZone);
  if (format === undefined) {
    format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
    formats.set(timeZone, format);
  }
  return format;
}
