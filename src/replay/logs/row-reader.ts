// Every text format is reduced to columns that are named after nginx's variables. A name that starts with a colon stands
// for something that nginx has no variable for.
import {
  lastAddressIn,
  type ParsedEntry,
  PREFLIGHT_HEADERS,
  packHeader,
  parseStatus,
  type SkipReason,
  UNKNOWN,
} from './entry.js';
import { arrivalOf, type DurationUnit, isInWholeSeconds, parseDuration, parseTime } from './time.js';

/** A row holds the text of each column. A column is `undefined` if the line ends before it. */
export type LogRow = readonly (string | undefined)[];

export interface Layout {
  /** The report calls the format by this name. */
  readonly name: string;
  readonly columns: readonly string[];
  /** If true, a line's time is the request's arrival. Otherwise it is when the response ended. */
  readonly isDatedAtStart: boolean;
  /** These undo the server's escaping. */
  readonly decodeTarget: (logged: string) => string;
  readonly decodeHeader: (logged: string) => string;
}

export interface TextFormat {
  /** Returns `undefined` if the line is not in this format. */
  read(line: string): ParsedEntry | SkipReason | undefined;
}

// Where a format has several columns for one fact, the first of its list is read.
const ADDRESSES = [
  ...['remote_addr', 'proxy_protocol_addr', 'realip_remote_addr'],
  ...['http_cf_connecting_ip', 'http_true_client_ip', 'http_x_real_ip', 'http_x_forwarded_for'],
];
const TIMES = ['msec', 'time_iso8601', 'time_local'];
const TIME_PARTS = [
  ':epoch',
  ':date',
  ':year',
  ':month',
  ':day',
  ':clock',
  ':hour',
  ':minute',
  ':second',
  ':fraction',
  ':zone',
];
const DURATIONS: Record<string, DurationUnit> = { ':us': 'us', ':ms': 'ms', request_time: 's' };
const FACTS = {
  address: ADDRESSES,
  time: TIMES,
  start: [':start'],
  duration: Object.keys(DURATIONS),
  status: ['status'],
  method: ['request_method'],
  path: ['request_uri', 'uri', 'document_uri'],
  query: ['args', 'query_string'],
};
const HEADER_ALIASES = new Map([
  ['host', ['host', ':vhost', 'server_name']],
  ['x-forwarded-for', [':forwarded']],
]);
const NONE = -1;

/** Returns what a format must have to be replayed and these columns lack, if anything. */
export function missingFrom(columns: readonly string[]): 'time' | 'address' | undefined {
  const has = (name: string): boolean => columns.includes(name);
  const hasDate = has(':date') || [':year', ':month', ':day'].every(has);
  const hasClock = has(':clock') || [':hour', ':minute', ':second'].every(has);
  if (!TIMES.some(has) && !has(':epoch') && !(hasDate && hasClock)) return 'time';
  return ADDRESSES.some(has) ? undefined : 'address';
}

/** Returns the columns that a reader has a use for. */
export function columnsRead(headerNames: readonly string[]): Set<string> {
  return new Set([
    ...Object.values(FACTS).flat(),
    ...TIME_PARTS,
    ':step',
    ...[...headerNames, ...PREFLIGHT_HEADERS].flatMap(columnsOfHeader),
  ]);
}

function columnsOfHeader(name: string): string[] {
  return [columnOfHeader(name), ...(HEADER_ALIASES.get(name) ?? [])];
}

export function columnOfHeader(name: string): string {
  return `http_${name.toLowerCase().replaceAll('-', '_')}`;
}

/** Turns the rows of one layout into entries. */
export class LogRowReader {
  private readonly layout: Layout;
  /** These are indexes of columns, or `NONE`. */
  private readonly at: Record<keyof typeof FACTS, number>;
  private readonly timeParts: readonly number[];
  /** The duration is the sum of these columns, in seconds. */
  private readonly steps: readonly number[];
  private readonly unit: DurationUnit;
  private readonly headers: readonly { name: string; index: number; forPreflight: boolean }[];

  constructor(layout: Layout, headerNames: readonly string[]) {
    const { columns } = layout;
    const first = (...names: string[]): number =>
      names.map((name) => columns.indexOf(name)).find((index) => index !== NONE) ?? NONE;
    this.layout = layout;
    this.at = Object.fromEntries(
      Object.entries(FACTS).map(([fact, names]) => [fact, first(...names)]),
    ) as LogRowReader['at'];
    this.timeParts = TIME_PARTS.map((name) => first(name));
    this.steps = columns.flatMap((name, index) => (name === ':step' ? [index] : []));
    this.unit = DURATIONS[columns[this.at.duration] ?? ''] ?? 's';
    this.headers = [...new Set([...headerNames, ...PREFLIGHT_HEADERS])]
      .map((name) => ({
        name,
        index: first(...columnsOfHeader(name)),
        forPreflight: !headerNames.includes(name),
      }))
      .filter(({ index }) => index !== NONE);
  }

  read(row: LogRow): ParsedEntry | SkipReason {
    const { at, layout } = this;
    const written = cell(row, at.time) ?? this.joinTime(row);
    const logged = parseTime(written);
    if (Number.isNaN(logged)) return 'no time';
    const peer = lastAddressIn(cell(row, at.address) ?? '');
    if (peer === undefined) return 'no address';
    const inWholeSeconds = isInWholeSeconds(written);
    const start = parseTime(cell(row, at.start));
    const durationMs = start <= logged ? logged - start : this.durationOf(row);
    const method = cell(row, at.method) || UNKNOWN;
    return {
      time: start <= logged ? start : layout.isDatedAtStart ? logged : arrivalOf(logged, durationMs, inWholeSeconds),
      durationMs,
      status: parseStatus(cell(row, at.status)),
      peer,
      method,
      target: this.targetOf(row),
      headers: this.headersOf(row, method === 'OPTIONS'),
      format: layout.name,
      inWholeSeconds,
    };
  }

  private joinTime(row: LogRow): string {
    const [epoch, date, year, month = '', day = '', clock, hour, minute, second, fraction, zone = ''] =
      this.timeParts.map((index) => cell(row, index));
    const dayText =
      date ??
      (month.length === 3 ? `${day.trim()}/${month}/${year}` : `${year}-${month}-${day.trim().padStart(2, '0')}`);
    const decimals = fraction === undefined ? '' : `.${fraction}`;
    return epoch === undefined
      ? `${dayText} ${clock ?? `${hour}:${minute}:${second}`}${decimals}${zone}`
      : epoch + decimals;
  }

  private durationOf(row: LogRow): number {
    if (this.steps.length === 0) return parseDuration(cell(row, this.at.duration), this.unit);
    // A load balancer writes -1 for a step that the request never finished.
    const steps = this.steps.map((index) => parseDuration(row[index], 's'));
    return steps.includes(-1) ? -1 : Math.round(steps.reduce((sum, step) => sum + step));
  }

  private targetOf(row: LogRow): string {
    const path = cell(row, this.at.path) || UNKNOWN;
    const query = cell(row, this.at.query);
    const isWhole = !query || query === '-' || path.includes('?');
    return this.layout.decodeTarget(isWhole ? path : `${path}?${query.replace(/^\?/, '')}`);
  }

  private headersOf(row: LogRow, mayBePreflight: boolean): string {
    let packed = '';
    for (const { name, index, forPreflight } of this.headers) {
      const value = row[index];
      if (value !== undefined && (mayBePreflight || !forPreflight))
        packed += packHeader(name, this.layout.decodeHeader(value));
    }
    return packed;
  }
}

/** A negative index would make V8 look for a property of that name, which is slow. */
function cell(row: LogRow, index: number): string | undefined {
  return index === NONE ? undefined : row[index];
}
