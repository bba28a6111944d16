export const DURATION_UNITS = { s: 1000, ms: 1, us: 1e-3, ns: 1e-6 } as const;
export type DurationUnit = keyof typeof DURATION_UNITS;

const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];

const CLOCK = String.raw`(\d\d:\d\d:\d\d)(?:[.,](\d{1,9}))?(?: ?([+-]\d\d)(?::?(\d\d))?\b| ?(?:Z|UTC|GMT))?`;
/** This matches `29/Jan/2025:00:00:13 +0000`, `2025-01-29T00:00:13.250Z` and looser forms of each. */
const WRITTEN = new RegExp(
  String.raw`(?:(\d\d?)/([a-z]{3})/(\d{4})[: ]|(\d{4})[-/](\d\d)[-/](\d\d)(?:[T \t]| - ))${CLOCK}`,
  'i',
);
/** `Date.parse` can be trusted with this form: it is standard, except that the fraction may be longer. */
const STANDARD = /^\d{4}-\d\d-(?:[01]\d|2[0-8])T[\d:]{8}(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)$/;
const NUMBER = /^\d{1,19}(?:\.\d{1,9})?$/;
/** Epoch seconds stay below this until the year 5138, and milliseconds have been above it since 1973. */
const LAST_SECOND = 1e11;

const DURATION = /^(\d+(?:\.\d+)?)(s|ms|us|µs|ns)?$/;
/** This cap is above any real request, and low enough for the virtual clock to run through. */
const MAX_DURATION_MS = 30 * 86_400_000;

/** The last two results are cached, because lines are written as responses end and so mix neighbouring seconds. */
let latest = { text: '', time: NaN, isWhole: false };
let previous = latest;

/**
 * Returns epoch milliseconds, or `NaN`. The size of a number decides whether it is in seconds, milliseconds,
 * microseconds or nanoseconds. A time with no zone is in UTC.
 */
export function parseTime(value: unknown): number {
  if (typeof value === 'number') return fromNumber(value);
  if (typeof value !== 'string') return NaN;
  if (value === latest.text) return latest.time;
  const found =
    value === previous.text ? previous : { text: value, time: fromText(value), isWhole: lacksFraction(value) };
  previous = latest;
  latest = found;
  return latest.time;
}

/** The value must be one that `parseTime` accepts. */
export function isInWholeSeconds(value: string | number): boolean {
  if (typeof value === 'number') return value < LAST_SECOND && Number.isInteger(value);
  return value === latest.text ? latest.isWhole : lacksFraction(value);
}

function lacksFraction(text: string): boolean {
  if (text.includes('.') || text.includes(',')) return false;
  return text.includes(':') || Number(text) < LAST_SECOND;
}

/** Returns milliseconds, or -1 if the value is no duration. `unit` applies unless the value names its own. */
export function parseDuration(value: unknown, unit: DurationUnit): number {
  if (typeof value === 'number') return value >= 0 ? Math.min(value * DURATION_UNITS[unit], MAX_DURATION_MS) : -1;
  const parts = typeof value === 'string' ? DURATION.exec(value) : null;
  if (parts === null) return -1;
  return parseDuration(Number(parts[1]), parts[2] === 'µs' ? 'us' : ((parts[2] as DurationUnit | undefined) ?? unit));
}

/** Returns when a request arrived, given when it ended. */
export function arrivalOf(end: number, durationMs: number, inWholeSeconds: boolean): number {
  if (durationMs <= 0) return end;
  // A time in whole seconds is already half a second early on average, so the duration is rounded down.
  return Math.max(0, end - Math.round(inWholeSeconds ? durationMs - (durationMs % 1000) : durationMs));
}

function fromNumber(value: number): number {
  let ms = value * 1000;
  for (let step = 0; step < 3 && ms >= LAST_SECOND * 1000; step++) ms /= 1000;
  return inRange(Math.round(ms));
}

function fromText(text: string): number {
  if (STANDARD.test(text)) return inRange(Date.parse(text));
  if (NUMBER.test(text)) return fromNumber(Number(text));
  const parts = WRITTEN.exec(text);
  if (parts === null) return NaN;
  const [, dayFirst, monthName, yearLast, year = yearLast, monthNumber, day = dayFirst, clock] = parts;
  const [fraction = '0', zoneHours = '+00', zoneMinutes = '00'] = parts.slice(8);
  const month = monthNumber ?? `${MONTHS.indexOf(monthName?.toLowerCase() ?? '') + 1}`.padStart(2, '0');
  // `Date.parse` would accept 31 February as a day in March.
  if (Number(day) > new Date(Date.UTC(Number(year), Number(month), 0)).getUTCDate()) return NaN;
  return inRange(
    Date.parse(`${year}-${month}-${day?.padStart(2, '0')}T${clock}.${fraction}${zoneHours}:${zoneMinutes}`),
  );
}

function inRange(ms: number): number {
  return ms >= 0 && ms < LAST_SECOND * 1000 ? ms : NaN;
}
