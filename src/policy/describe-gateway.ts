import { formatDuration } from '../base/duration.js';
import type { LimitsConfig } from '../rules/schema/limit.js';
import type { MatchConfig } from '../rules/schema/match.js';
import { describeGate } from './describe-gate.js';
import { indent } from './describe-limit.js';
import type { GatewayConfig, RouteConfig } from './gateway-schema.js';
import { defaultGate, type RouteSettings, routeSettings } from './gateway-settings.js';
import { MAX_LLM_BODY } from './llm-schema.js';
import { formatSize } from './size.js';
import type { ListenerTlsConfig } from './tls-schema.js';
import type { HeadersConfig } from './upstream-schema.js';

const API_NAMES = { openai: 'OpenAI', anthropic: 'Anthropic' };

type LimitsDescriber = (limits: LimitsConfig) => string[];

/** Returns the lines that describe the gateway. `hasGate` says whether the policy has a gate of its own. */
export function describeGateway(
  gateway: GatewayConfig,
  hasGate: boolean,
  describeMatch: (match: MatchConfig) => string,
  describeLimits: LimitsDescriber,
): string[] {
  const routes = routeSettings(gateway);
  const isUngated = ({ config }: RouteSettings): boolean => config.gate === undefined && config.access !== 'closed';
  const lines = [
    ...describeTls(gateway.tls),
    ...(gateway.accessLog === undefined ? [] : [`Writes an access log to ${gateway.accessLog}.`]),
    ...routes.flatMap((route) => describeRoute(route, describeMatch(route.config), describeLimits)),
    ...(hasGate || !routes.some(isUngated)
      ? []
      : ['On each route with no gate of its own:', ...describeGate(defaultGate(gateway)).map(indent)]),
  ];
  return [`Gateway on ${gateway.listen}`, ...lines.map(indent)];
}

function describeTls(tls: ListenerTlsConfig | undefined): string[] {
  if (tls === undefined) return [];
  if (tls.clientCa === undefined) return ['Speaks HTTPS.'];
  return [`Speaks HTTPS, and ${tls.requireClientCert ? 'insists on' : 'asks for'} a client certificate.`];
}

function describeRoute(route: RouteSettings, requests: string, describeLimits: LimitsDescriber): string[] {
  const { config, targets, maxBody, costHeader, keepAliveMs, healthCheck } = route;
  const label = config.name === undefined ? '' : `${config.name}: `;
  if (config.access === 'closed') return [`${label}Answers ${requests} with 403.`];
  const isWeighted = targets.some(({ weight }) => weight !== targets[0]?.weight);
  const upstreams = targets.map(({ origin, weight }) => (isWeighted ? `${origin} (weight ${weight})` : origin));
  const costs =
    typeof costHeader === 'string'
      ? [`The response's ${costHeader} header sets the cost on every limit.`]
      : Object.entries(costHeader ?? {}).map(
          ([limit, name]) => `The response's ${name} header sets the cost on ${limit}.`,
        );
  const details = [
    targets.length > 1 &&
      `The upstreams take turns, and one that fails is left out for ${formatDuration(route.leaveOutMs)}.`,
    healthCheck && `Asks each server for ${healthCheck.path} every ${formatDuration(healthCheck.everyMs)}.`,
    route.protocol === 'http2' && 'Speaks HTTP/2 to the upstream.',
    config.api !== undefined &&
      `Reads usage as ${API_NAMES[config.api]}'s API reports it, for calls of up to ${formatSize(Math.min(maxBody, MAX_LLM_BODY))}.`,
    route.hidesApiKey && "The caller's own key is kept from the upstream.",
    config.access === 'callers' && 'Only known callers pass; others get 401.',
    ...describeRewrite(config),
    ...describeHeaders(config.headers),
    ...(route.hasAccounts ? describeAccounts(route, describeLimits) : []),
    config.preserveHost && "The client's Host is kept.",
    config.tls?.verify === false && "The upstream's certificate is not verified.",
    config.tls?.cert !== undefined && 'The gateway shows the upstream a certificate.',
    `Waits ${formatDuration(route.responseMs)} for a response, and takes request bodies ${
      maxBody === Infinity ? 'of any size' : `of up to ${formatSize(maxBody)}`
    }.`,
    keepAliveMs === 0 && 'Opens a new connection for each request.',
    keepAliveMs && `Keeps an idle connection for up to ${formatDuration(keepAliveMs)}.`,
    ...costs,
    ...describeGate(config.gate),
  ];
  return [
    `${label}Sends ${requests} to ${upstreams.join(' and ')}.`,
    ...details.filter((line) => typeof line === 'string').map(indent),
  ];
}

/** The values are secrets, so only the names are given. */
function describeHeaders(headers: HeadersConfig = {}): string[] {
  const names = Object.keys(headers);
  const groups = {
    Sets: names.filter((name) => headers[name] !== null),
    Removes: names.filter((name) => headers[name] === null),
  };
  return Object.entries(groups).flatMap(([verb, group]) =>
    group.length === 0 ? [] : `${verb} the request header${group.length === 1 ? '' : 's'} ${group.join(', ')}.`,
  );
}

function describeAccounts({ config, maxWaitMs }: RouteSettings, describeLimits: LimitsDescriber): string[] {
  const accounts = (config.upstream ?? []).flatMap(({ name, headers, limits = {} }, index) => {
    const lines = [...describeHeaders(headers), ...describeLimits(limits)];
    return lines.length === 0 ? [] : [`Account ${name ?? index + 1}:`, ...lines.map(indent)];
  });
  const outcome = maxWaitMs === 0 ? 'gets 429' : `waits for up to ${formatDuration(maxWaitMs)}`;
  return [
    `Each upstream is an account, which is paused for all callers after a 429. If none has room, a request ${outcome}.`,
    ...accounts,
  ];
}

function describeRewrite({ stripPrefix = 0, addPrefix }: RouteConfig): string[] {
  const stripped = Array.isArray(stripPrefix)
    ? stripPrefix.join(' or ')
    : `its first ${stripPrefix === 1 ? 'segment' : `${stripPrefix} segments`}`;
  const changes = [
    ...(stripPrefix === 0 ? [] : [`loses ${stripped}`]),
    ...(addPrefix ? [`goes under ${addPrefix}`] : []),
  ];
  return changes.length === 0 ? [] : [`The path ${changes.join(', and ')}.`];
}
