// These tables say which fields each program's JSON logs use. Dots reach into objects. The first field found wins.

import { CALLER, packHeader, TIER, UNCOUNTED_MARK, UNSERVED_MARK } from './entry.js';

import type { DurationUnit } from './time.js';

/** The text before a line's object is added to it under this name. */
export const PREFIX = ':prefix';

export interface FieldPaths {
  /** These fields hold the time at which the request arrived. */
  readonly start?: readonly string[];
  /** These fields hold the time at which the line was written, which is when the response ended. */
  readonly end?: readonly string[];
  readonly address?: readonly string[];
  readonly method?: readonly string[];
  /** The path may include the query. */
  readonly path?: readonly string[];
  readonly query?: readonly string[];
  /** These fields hold a request line, such as `GET / HTTP/1.1`. */
  readonly request?: readonly string[];
  readonly status?: readonly string[];
  /** Each field is listed with the unit that applies if its value is a bare number. */
  readonly duration?: Readonly<Record<string, DurationUnit>>;
  /** This field holds the time at which the response ended, in a format that has no duration. */
  readonly durationUntil?: string;
  /** These fields hold an object of all the request's headers. */
  readonly headers?: readonly string[];
  /** This field holds an object with a hash of each value that the gateway's rules counted by. */
  readonly keyHashes?: string;
  /** Some headers have fields of their own, which are listed here by the header's name. */
  readonly header?: Readonly<Record<string, readonly string[]>>;
}

export interface JsonFormat extends FieldPaths {
  readonly format: string;
  /** A line is taken to be in this format if it has all the fields of one of these lists. */
  readonly markers: readonly (readonly string[])[];
  /** Says whether a line is about a request that has another line of its own. */
  readonly isRepeat?: (line: Record<string, unknown>) => boolean;
  /** Returns packed headers for what the line says of the request's outcome. */
  readonly marks?: (line: Record<string, unknown>) => string;
}

export const GATEWAY_FORMAT = 'Headgate JSON';

const AZURE: Omit<JsonFormat, 'markers'> = {
  format: 'Azure JSON',
  // Front Door logs a request again at each further server that it passes through.
  isRepeat: ({ properties }) => Object(properties).isReceivedFromClient === false,
  end: ['timeStamp'],
  address: ['properties.clientIP', 'properties.clientIp'],
  method: ['properties.httpMethod'],
  path: ['properties.originalRequestUriWithArgs', 'properties.requestUri'],
  status: ['properties.httpStatus', 'properties.httpStatusCode'],
  header: { host: ['properties.originalHost', 'properties.host'], 'user-agent': ['properties.userAgent'] },
};

export const JSON_FORMATS: readonly JsonFormat[] = [
  {
    format: GATEWAY_FORMAT,
    // A request that is refused before it is matched has no ID.
    markers: [
      ['requestId', 'durationMs', 'address'],
      ['error', 'durationMs', 'address'],
    ],
    start: ['time'],
    address: ['address'],
    keyHashes: 'keys',
    marks: ({ counted, served }) =>
      counted === false ? packHeader(UNCOUNTED_MARK, '1') : served === false ? packHeader(UNSERVED_MARK, '1') : '',
    header: { [CALLER]: ['caller'], [TIER]: ['tier'] },
  },
  {
    // Kong must come before Caddy, because its lines have Caddy's marker too.
    format: 'Kong JSON',
    markers: [['latencies'], ['started_at', 'request.uri']],
    start: ['started_at'],
    method: ['request.method'],
    path: ['request.uri'],
    status: ['response.status'],
    duration: { 'latencies.request': 'ms' },
    headers: ['request.headers'],
  },
  {
    format: 'Caddy JSON',
    markers: [['request.uri']],
    // Caddy's errors and its proxy's debugging lines describe the request too.
    isRepeat: ({ logger }) => typeof logger === 'string' && /^http\.(?:log\.error|handlers\.)/.test(logger),
    // The console encoder writes the time before the object.
    end: ['ts', PREFIX],
    address: ['request.client_ip', 'request.remote_ip', 'request.remote_addr'],
    method: ['request.method'],
    path: ['request.uri'],
    duration: { duration: 's' },
    headers: ['request.headers'],
    header: { host: ['request.host'] },
  },
  {
    format: 'Traefik JSON',
    markers: [['RequestMethod']],
    start: ['StartUTC', 'StartLocal'],
    address: ['ClientHost', 'ClientAddr'],
    method: ['RequestMethod'],
    path: ['RequestPath'],
    status: ['DownstreamStatus'],
    duration: { Duration: 'ns' },
    header: { host: ['RequestHost'] },
  },
  {
    format: 'Envoy JSON',
    markers: [['response_flags']],
    address: ['downstream_remote_address'],
    path: ['x-envoy-origin-path', 'path'],
    status: ['response_code'],
    duration: { duration: 'ms' },
    header: { host: ['authority', ':authority'] },
  },
  {
    format: 'pino JSON',
    markers: [['req.method']],
    address: ['req.remoteAddress', 'req.ip'],
    method: ['req.method'],
    path: ['req.url'],
    status: ['res.statusCode'],
    duration: { responseTime: 'ms' },
    headers: ['req.headers'],
    header: { host: ['req.host', 'req.hostname'] },
  },
  {
    format: 'Google Cloud JSON',
    markers: [['httpRequest.requestUrl']],
    start: ['timestamp'],
    address: ['httpRequest.remoteIp'],
    method: ['httpRequest.requestMethod'],
    path: ['httpRequest.requestUrl'],
    status: ['httpRequest.status'],
    duration: { 'httpRequest.latency': 's' },
    header: { 'user-agent': ['httpRequest.userAgent'], referer: ['httpRequest.referer'] },
  },
  {
    format: 'Cloudflare JSON',
    markers: [['EdgeStartTimestamp']],
    start: ['EdgeStartTimestamp'],
    durationUntil: 'EdgeEndTimestamp',
    address: ['ClientIP'],
    method: ['ClientRequestMethod'],
    path: ['ClientRequestURI', 'ClientRequestPath'],
    status: ['EdgeResponseStatus'],
    headers: ['RequestHeaders'],
    header: {
      host: ['ClientRequestHost'],
      'user-agent': ['ClientRequestUserAgent'],
      referer: ['ClientRequestReferer'],
    },
  },
  {
    format: 'Fastly JSON',
    markers: [['response_state', 'client_ip']],
    // A shield logs the requests that an edge server passed on to it.
    isRepeat: (line) => line.fastly_is_edge === false,
    start: ['timestamp'],
    header: { 'user-agent': ['request_user_agent'], referer: ['request_referer'] },
  },
  // Only Application Gateway v2 has this marker. Azure's other logs have changed the unit of `timeTaken` between versions.
  { ...AZURE, markers: [['properties.originalRequestUriWithArgs']], duration: { 'properties.timeTaken': 's' } },
  { ...AZURE, markers: [['properties.httpMethod']] },
  {
    format: 'Heroku router',
    markers: [['fwd', 'dyno']],
    end: [PREFIX],
    address: ['fwd'],
    duration: { service: 'ms' },
    header: { 'x-forwarded-for': ['fwd'] },
  },
];

/** A line with no other address is counted by the last one in X-Forwarded-For. */
export const FORWARDED_FIELDS = ['http_x_forwarded_for', 'x_forwarded_for', 'x-forwarded-for'];

/** Every format falls back on nginx's variables, the Elastic Common Schema and other popular names. */
export const COMMON_FIELDS: FieldPaths = {
  start: ['start_time', 'requestTime'],
  end: ['msec', 'time', 'ts', 'timestamp', '@timestamp', 'time_iso8601', 'time_local', 'datetime', 'date'],
  address: [
    ...['remote_addr', 'client_ip', 'remote_ip', 'ip', 'clientIp', 'clientIP', 'remoteAddress', 'remoteAddr'],
    ...['remote_address', 'client', 'address', 'addr', 'sourceIp', 'source_ip', 'client.ip', 'source.ip'],
    'downstream_remote_address',
  ],
  method: ['request_method', 'method', 'httpMethod', 'http_method', 'http.request.method'],
  path: ['request_uri', 'path', 'uri', 'url', 'request_path', 'resourcePath', 'url.original', 'url.path'],
  query: ['args', 'query_string', 'request_query', 'query', 'url.query'],
  request: ['request'],
  status: ['status', 'status_code', 'statusCode', 'response_code', 'response_status', 'http.response.status_code'],
  // A plain `duration` is left out, because it is in seconds in some logs and in milliseconds in others.
  duration: { request_time: 's', duration_ms: 'ms', durationMs: 'ms', responseTime: 'ms', 'event.duration': 'ns' },
  headers: ['headers', 'request_headers', 'http.request.headers'],
  header: {
    host: ['vhost', 'url.domain'],
    referer: ['http_referrer', 'referrer'],
    'user-agent': ['userAgent', 'user_agent.original'],
    'x-api-key': ['api_key', 'apiKey'],
  },
};

/** Returns the field names under which nginx, Envoy and Traefik log a header. */
export function commonFieldsOf(header: string): string[] {
  if (header.startsWith(':')) return [];
  const snake = header.replaceAll('-', '_');
  return [
    `http_${snake}`,
    snake,
    header,
    `request_${header.replace(/(?<=^|-)[a-z]/g, (first) => first.toUpperCase())}`,
  ];
}
