import { invalid } from '../base/errors.js';

export type Period = 'day' | 'week' | 'month' | 'year';

export const DAY_MS = 86_400_000;

/** The usual length of each period, which is used to order limits and in headers. */
export const PERIOD_MS: Readonly<Record<Period, number>> = {
  day: DAY_MS,
  week: 7 * DAY_MS,
  month: 30 * DAY_MS,
  year: 365 * DAY_MS,
};

/** This date is a Monday, and the first day of a month and of a year. */
const DEFAULT_ANCHOR = Date.UTC(2001, 0, 1);

/** There is one format per time zone, because each takes a millisecond and much memory to create. */
const formats = new Map<string, Intl.DateTimeFormat>();

export function readTimeZone(field: string, timeZone: unknown): string {
  try {
    if (typeof timeZone === 'string') return formatIn(timeZone).resolvedOptions().timeZone;
  } catch {
    // Intl's error names neither the field nor the fix.
  }
  throw invalid(field, timeZone, 'use an IANA name such as Europe/Berlin or UTC');
}

/** Returns the anchor's date as midnight in UTC. An instant stands for its date in `timeZone`. */
export function readAnchor(field: string, anchor: unknown, timeZone: string): number {
  if (typeof anchor === 'string' && /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.test(anchor)) {
    const day = anchor.slice(0, 10);
    const real = !Number.isNaN(Date.parse(anchor)) && new Date(day).toISOString().startsWith(day);
    if (real) return anchor === day ? Date.parse(day) : localDate(Date.parse(anchor), timeZone);
  }
  if (anchor instanceof Date && !Number.isNaN(anchor.getTime())) return localDate(anchor.getTime(), timeZone);
  throw invalid(field, anchor, 'use a date such as 2027-01-31');
}

/** Returns the starts of the periods before, around and after `now`, and the end of the last. */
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

/** Returns the date `cycle` periods after the anchor. If the month lacks that day, its last day is used. */
function cycleStart(anchor: number, period: Period, cycle: number): number {
  if (period === 'day' || period === 'week') return anchor + cycle * PERIOD_MS[period];
  const date = new Date(anchor);
  // Months are counted from 2000, because `Date.UTC` takes a year below 100 for one of the 1900s.
  const month = 12 * (date.getUTCFullYear() - 2000) + date.getUTCMonth() + cycle * (period === 'year' ? 12 : 1);
  return Math.min(Date.UTC(2000, month, date.getUTCDate()), Date.UTC(2000, month + 1, 0));
}

/** Returns the first instant of a date in a zone, even where daylight saving skips or repeats midnight. */
function startOfDay(date: number, timeZone: string): number {
  const before = date - offsetAt(date - DAY_MS, timeZone);
  const after = date - offsetAt(date + DAY_MS, timeZone);
  const earlier = Math.min(before, after);
  return localDate(earlier, timeZone) >= date ? earlier : Math.max(before, after);
}

/** Returns an instant's date in a zone, as midnight in UTC. */
export function localDate(instant: number, timeZone: string): number {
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
