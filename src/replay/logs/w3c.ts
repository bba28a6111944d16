// A log in the W3C's extended format, as IIS and CloudFront write it, names its columns in a `#Fields` line.
import { unescape as decodePercents } from 'node:querystring';
import { columnOfHeader, type Layout, type LogRow, LogRowReader, type TextFormat } from './row-reader.js';

export const FIELDS_DIRECTIVE = '#Fields:';

const HASH = 0x23;
const MAX_INDENT = 16;
const MAX_DIRECTIVE_BYTES = 2 ** 14;

const COLUMNS = new Map(
  Object.entries({
    date: ':date',
    time: ':clock',
    timestamp: 'msec',
    'timestamp(ms)': 'msec',
    'c-ip': 'remote_addr',
    'cs-ip': 'remote_addr',
    'cs-method': 'request_method',
    'cs-uri': 'request_uri',
    'cs-uri-stem': 'uri',
    'cs-uri-path': 'uri',
    'cs-uri-query': 'args',
    'sc-status': 'status',
    'cs-host': 'http_host',
    'cs-user-agent': 'http_user_agent',
    'cs-referer': 'http_referer',
    'cs-cookie': 'http_cookie',
  }),
);
const IIS_FIELDS = /^(?:s-ip|s-port|s-sitename|s-computername|sc-substatus|sc-win32-status)$/;
const CLOUDFRONT_FIELDS = /^(?:x-edge-|timestamp|x-host-header)/;
/** A quote within a quoted value is doubled. */
const QUOTED_OR_WORD = /"[^"]*(?:""[^"]*)*"(?= |$)|[^ ]+/g;

const STANDARD_FIELDS =
  'date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) cs-uri-query ' +
  'cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for';
const REAL_TIME_START = 'time-to-first-byte sc-status sc-bytes cs-method cs-protocol cs-host cs-uri-stem';
const REAL_TIME_REST =
  'cs-bytes x-edge-location x-edge-request-id x-host-header time-taken cs-protocol-version c-ip-version cs-user-agent ' +
  'cs-referer cs-cookie cs-uri-query x-edge-response-result-type x-forwarded-for';
const REAL_TIME_START_SHAPE = String.raw`[\d.-]+\t\d{1,3}\t\d+\t[A-Z]+\t(?:http|ws|grpc)s?\t[^\t]+\t[^\t]+`;
const REAL_TIME_REST_SHAPE = String.raw`\t\d+\t[^\t]+\t[^\t]+\t[^\t]+\t[\d.]+\tHTTP/[\d.]+\tIPv[46](?:\t[^\t]+){4}\t[A-Z][A-Za-z]+\t`;

export function fieldsIn(directive: string): string[] {
  return directive.slice(FIELDS_DIRECTIVE.length).trim().split(/\s+/);
}

export function layoutOf(written: readonly string[]): Layout {
  const fields = written.map((field) => field.toLowerCase());
  const isIis = fields.some((field) => IIS_FIELDS.test(field));
  const isCloudFront = fields.some((field) => CLOUDFRONT_FIELDS.test(field));
  const columns = fields.map((field) => {
    // The format's definition has seconds, and IIS writes milliseconds. Only a decimal point tells which another server uses.
    if (field === 'time-taken') return isCloudFront ? 'request_time' : isIis ? ':ms' : ':step';
    // In CloudFront's standard log, `cs(Host)` is the distribution's own name. Its real-time log has `cs-host`.
    if (field === 'x-host-header') return 'host';
    if (field === 'cs(host)' && isCloudFront) return 'server_name';
    // A custom field of IIS is usually named after the header that it holds.
    return COLUMNS.get(field) ?? columnOfHeader(/^cs\((.+)\)$/.exec(field)?.[1] ?? field);
  });
  return {
    name: isCloudFront ? 'CloudFront' : isIis ? 'IIS' : 'W3C',
    columns,
    isDatedAtStart: false,
    decodeTarget: (logged) => logged,
    decodeHeader: isCloudFront ? decodePercents : isIis ? (logged) => logged.replaceAll('+', ' ') : (logged) => logged,
  };
}

/** A line is in this format if it has a value for each field, and a time where the fields say. */
export function w3cFormat(fields: readonly string[], headerNames: readonly string[]): TextFormat {
  const layout = layoutOf(fields);
  const reader = new LogRowReader(layout, headerNames);
  const timeTaken = layout.columns.indexOf(':step');
  return {
    read(line) {
      const values = line.includes('\t') ? line.split('\t') : wordsOf(line, fields.length);
      if (values.length !== fields.length) return undefined;
      const row: LogRow = values.map((value, index) =>
        index === timeTaken && !value.includes('.') ? undefined : unquoted(value),
      );
      const entry = reader.read(row);
      return entry === 'no time' ? undefined : entry;
    },
  };
}

/**
 * CloudFront's real-time log has no `#Fields` line, and its standard log loses that line to `grep`. The real-time log has
 * the fields that its owner chose, in a fixed order, so it is read only as far as its values show that none is left out.
 */
export function cloudFrontFormats(headerNames: readonly string[]): TextFormat[] {
  const format = (shape: string, fields: string): TextFormat => {
    const pattern = new RegExp(`^${shape}`);
    const reader = new LogRowReader(layoutOf(fields.split(' ')), headerNames);
    return { read: (line) => (pattern.test(line) ? reader.read(line.split('\t')) : undefined) };
  };
  const realTime = (shape: string, fields: string): TextFormat[] => {
    const start = String.raw`\d{10}\.\d{3}\t[\da-f.:]+\t${shape}${REAL_TIME_START_SHAPE}`;
    return [
      format(start + REAL_TIME_REST_SHAPE, `${fields} ${REAL_TIME_START} ${REAL_TIME_REST}`),
      format(start, `${fields} ${REAL_TIME_START}`),
    ];
  };
  return [
    format(
      String.raw`[\d-]{10}\t[\d:]{8}\t[A-Z]{3}[\w-]*\t\d+\t[\da-f.:]+\t[A-Z]+\t[^\t]+\t[^\t]+\t\d{3}\t`,
      STANDARD_FIELDS,
    ),
    ...realTime('', 'timestamp c-ip'),
    ...realTime(String.raw`[\da-f.:]{7,}\t`, 'timestamp c-ip s-ip'),
  ];
}

/** Returns the last `#Fields` line of a chunk of whole lines. */
export function lastFieldsLineIn(chunk: Buffer): string | undefined {
  // Most logs have no `#` at all, and a search for one byte is many times as fast.
  if (!chunk.includes(HASH)) return undefined;
  for (
    let at = chunk.lastIndexOf(FIELDS_DIRECTIVE);
    at >= 0;
    at = chunk.subarray(0, at).lastIndexOf(FIELDS_DIRECTIVE)
  ) {
    // A client may put the directive in its user agent, so it counts only at the start of a line.
    const before = chunk.toString('utf8', Math.max(0, at - MAX_INDENT), at);
    const startsLine = /[\r\n][^\S\r\n]*$/.test(before) || (at <= MAX_INDENT && before.trim() === '');
    if (startsLine) return chunk.toString('utf8', at, at + MAX_DIRECTIVE_BYTES).split(/[\r\n]/, 1)[0];
  }
  return undefined;
}

/** IIS quotes nothing, so a quote in its log is the client's own and must not join two values. */
function wordsOf(line: string, expected: number): string[] {
  const words = line.split(' ');
  return words.length === expected ? words : (line.match(QUOTED_OR_WORD) ?? []);
}

function unquoted(value: string): string {
  return value.length > 1 && value.startsWith('"') && value.endsWith('"')
    ? value.slice(1, -1).replaceAll('""', '"')
    : value;
}
