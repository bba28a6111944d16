// These are the text formats that are recognised without `--format`. A variable that is not read is named for the reader.
import type { TextFormat } from './row-reader.js';
import { compileTemplate, OPTIONAL, tokensOf } from './template.js';
import { cloudFrontFormats } from './w3c.js';

interface StockFormat {
  readonly name: string;
  /** A line has the first part, and may end before any of the others. */
  readonly parts: readonly string[];
  /** This cheap test spares the lines of a similar format a search to their end. */
  readonly mayFit?: (line: string) => boolean;
  /** If true, a line's time is the request's arrival, and otherwise its end. Default false. */
  readonly isDatedAtStart?: boolean;
  /** Default true: servers add new fields at the end. */
  readonly allowsMore?: boolean;
}

const COMMON = '$remote_addr $:ident $remote_user [$time_local] "$request" $status';
const COMBINED = ' $bytes "$http_referer" "$http_user_agent"';
/** nginx's own packages add X-Forwarded-For to the combined format. */
const FORWARDED = ' "$:forwarded"';
const PROXY_MANAGER =
  '$status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $bytes] [Gzip $ratio]';
const LOAD_BALANCER =
  '$time_iso8601 $balancer $remote_addr:$remote_port $target $:step $:step $:step $status $target_status $received $sent "$request"';
const ENVOY = '[$time_iso8601] "$request" $status $flags';
const ENVOY_END =
  '$received $sent $:ms $service_time "$http_x_forwarded_for" "$http_user_agent" "$http_x_request_id" "$http_host" "$upstream"';
const ISTIO_END = `"$failure" ${ENVOY_END} $cluster $local_to_upstream $local $remote_addr:$remote_port $server $route`;

/** The first format that fits a line is taken, so one that extends another comes before it. */
const STOCK_FORMATS: readonly StockFormat[] = [
  {
    name: 'ingress-nginx',
    parts: [`${COMMON}${COMBINED} $length $request_time [$upstream] [$alternative]`],
    mayFit: (line) => line.includes('] ['),
  },
  {
    name: 'Traefik',
    parts: [`${COMMON}${COMBINED} $count $:quoted $:quoted $:ms`],
    mayFit: (line) => line[line.length - 1] === 's',
    isDatedAtStart: true,
    allowsMore: false,
  },
  { name: 'common or combined', parts: [COMMON, COMBINED, FORWARDED] },
  { name: 'common or combined', parts: [`$:vhost ${COMMON}`, COMBINED, FORWARDED] },
  {
    name: 'AWS Application Load Balancer',
    parts: [
      `$type ${LOAD_BALANCER}`,
      ' "$http_user_agent"',
      ' $cipher $protocol $group "$trace" "$domain" "$certificate" $priority $:start',
    ],
  },
  { name: 'AWS Classic Load Balancer', parts: [LOAD_BALANCER, ' "$http_user_agent"'], isDatedAtStart: true },
  {
    name: 'HAProxy',
    // Syslog may cut a line short within the request, which is the last field.
    parts: [
      '$remote_addr:$remote_port [$time_local] $frontend $backend $head/$queue/$connect/$response/$:ms $status $bytes ' +
        '$request_cookie $response_cookie $termination $connections $queues $:captures"$request',
    ],
    isDatedAtStart: true,
  },
  // Envoy does not escape quotes, so a client could forge the fields after its user agent if a line might go on.
  { name: 'Istio', parts: [`${ENVOY} $details $termination ${ISTIO_END}`], isDatedAtStart: true, allowsMore: false },
  { name: 'Envoy', parts: [`${ENVOY} ${ENVOY_END}`], isDatedAtStart: true },
  {
    name: 'Nginx Proxy Manager',
    parts: [
      `[$time_local] $cache $upstream_status ${PROXY_MANAGER}`,
      ' [Sent-to $server] "$http_user_agent" "$http_referer"',
    ],
  },
  { name: 'Nginx Proxy Manager', parts: [`[$time_local] ${PROXY_MANAGER}`, ' "$http_user_agent" "$http_referer"'] },
  {
    name: 'Amazon S3',
    parts: [
      '$owner $bucket [$time_local] $remote_addr $requester $id $operation $key "$request" $status $error $bytes $size $:ms',
      ' $turnaround "$http_referer" "$http_user_agent"',
      ' $version $host_id $signature $cipher $authentication $http_host',
    ],
    isDatedAtStart: true,
  },
  { name: 'Squid', parts: ['$msec $:pad$:ms $remote_addr $result/$status $bytes $request_method $request_uri'] },
  {
    name: 'Gin',
    parts: ['[GIN] $time_local | $status |$:pad$:ms$:pad|$:pad$remote_addr |$:pad$request_method$:pad"$request_uri"'],
  },
];

export function stockFormats(headerNames: readonly string[]): TextFormat[] {
  const templates = STOCK_FORMATS.map(
    ({ name, parts, mayFit, isDatedAtStart = false, allowsMore = true }): TextFormat => {
      const tokens = parts.flatMap((part) => [OPTIONAL, ...tokensOf(part)]).slice(1);
      const format = compileTemplate({ name, tokens, isDatedAtStart, allowsMore }, headerNames);
      return mayFit === undefined ? format : { read: (line) => (mayFit(line) ? format.read(line) : undefined) };
    },
  );
  return [...templates, ...cloudFrontFormats(headerNames)];
}
