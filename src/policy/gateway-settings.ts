// The gateway's section with its defaults filled in, in milliseconds and bytes.
import { readDuration } from '../base/duration.js';
import type { GateConfig } from '../rules/schema/gate.js';
import { type GatewayConfig, nameOfRoute, type RouteConfig } from './gateway-schema.js';
import { readSize } from './size.js';
import { type HeadersConfig, readUpstream, type UpstreamConfig } from './upstream-schema.js';

const DEFAULT_MAX_CONNECTIONS = 50_000;

/** For a route with no gate of its own, in a policy with none. */
export function defaultGate({ maxConnections = 0 }: GatewayConfig): GateConfig {
  // Any request may be a stream, a long poll or a slow upload, so there is room for one on every connection.
  return { concurrency: Math.max(maxConnections, DEFAULT_MAX_CONNECTIONS), queue: 1024, maxWait: '10s' };
}

export interface DownstreamSettings {
  readonly maxConnections: number;
  readonly headersMs: number;
  readonly requestMs: number;
  readonly idleMs: number;
}

export interface HealthCheckSettings {
  readonly path: string;
  readonly everyMs: number;
  readonly timeoutMs: number;
}

export interface TargetSettings {
  readonly origin: string;
  readonly weight: number;
  readonly name: string | undefined;
  /** These are the route's headers and the upstream's own, which take precedence. */
  readonly headers: HeadersConfig;
  readonly limits: NonNullable<UpstreamConfig['limits']>;
}

export interface RouteSettings {
  readonly config: RouteConfig;
  readonly name: string;
  readonly targets: readonly TargetSettings[];
  /** Whether a 429 from an upstream concerns the gateway's account there, and not the caller who gets it. */
  readonly hasAccounts: boolean;
  /** A request waits this long for an account that has room. */
  readonly maxWaitMs: number;
  readonly hidesApiKey: boolean;
  readonly protocol: 'http1' | 'http2';
  readonly connectMs: number;
  readonly responseMs: number;
  readonly idleMs: number;
  /** How long an idle connection to an upstream is kept, if the policy says. */
  readonly keepAliveMs: number | undefined;
  readonly leaveOutAfter: number;
  readonly leaveOutMs: number;
  readonly healthCheck: HealthCheckSettings | undefined;
  readonly maxBody: number;
  /** A gRPC stream may go on for days, so it is bounded only by a `maxBody` that the policy sets. */
  readonly maxGrpcBody: number;
  readonly costHeader: RouteConfig['costHeader'];
}

export function clientSettings({
  maxConnections = DEFAULT_MAX_CONNECTIONS,
  clientTimeouts = {},
}: GatewayConfig): DownstreamSettings {
  // Idle for longer than the 60 s of most load balancers, so that they are the ones to close a connection.
  const { headers = '30s', request = '5m', idle = '75s' } = clientTimeouts;
  const requestMs = wholeMs(request);
  return { maxConnections, headersMs: Math.min(wholeMs(headers), requestMs), requestMs, idleMs: wholeMs(idle) };
}

export function routeSettings(gateway: GatewayConfig): RouteSettings[] {
  return gateway.routes.map((_, index) => settingsOfRoute(gateway, index));
}

export function settingsOfRoute(gateway: GatewayConfig, index: number): RouteSettings {
  const config = gateway.routes[index] as RouteConfig;
  // A model may think for as long as its provider's SDK waits, and a call that is broken off is paid for twice.
  const defaultWait = config.api === undefined ? '5m' : '10m';
  const {
    connect = '10s',
    response = defaultWait,
    idle = defaultWait,
    keepAlive,
  } = { ...gateway.timeouts, ...config.timeouts };
  const { after = 3, for: rest = '10s' } = { ...gateway.leaveOut, ...config.leaveOut };
  return {
    config,
    name: nameOfRoute(config, index),
    targets: config.upstream?.map((upstream) => targetSettings(upstream, config)) ?? [],
    hasAccounts: hasAccounts(config),
    maxWaitMs: wholeMs(config.maxWait ?? 0),
    hidesApiKey: config.hideApiKey ?? config.api !== undefined,
    protocol: config.protocol ?? 'http1',
    connectMs: wholeMs(connect),
    responseMs: wholeMs(response),
    idleMs: wholeMs(idle),
    keepAliveMs: keepAlive === undefined ? undefined : wholeMs(keepAlive),
    leaveOutAfter: after,
    leaveOutMs: wholeMs(rest),
    healthCheck: config.healthCheck && healthCheckSettings(config.healthCheck),
    maxBody: readSize('maxBody', config.maxBody ?? gateway.maxBody ?? '1GiB'),
    maxGrpcBody: readSize('maxBody', config.maxBody ?? gateway.maxBody ?? 'unlimited'),
    costHeader: config.costHeader ?? gateway.costHeader,
  };
}

function targetSettings(
  { url, weight = 1, name, headers, limits = {} }: UpstreamConfig,
  route: RouteConfig,
): TargetSettings {
  return { origin: readUpstream('upstream', url), weight, name, headers: { ...route.headers, ...headers }, limits };
}

function hasAccounts({ api, maxWait, upstream = [] }: RouteConfig): boolean {
  return (api ?? maxWait) !== undefined || upstream.some(({ name, headers, limits }) => name ?? headers ?? limits);
}

function healthCheckSettings(config: NonNullable<RouteConfig['healthCheck']>): HealthCheckSettings {
  const { path, every = '5s', timeout = '5s' } = config;
  return { path, everyMs: wholeMs(every), timeoutMs: wholeMs(timeout) };
}

function wholeMs(duration: unknown): number {
  return Math.ceil(readDuration('timeout', duration));
}
