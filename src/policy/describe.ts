import { formatDuration, readDuration } from '../base/duration.js';
import { withoutSecrets } from '../base/secrets.js';
import { readLimit } from '../limiter/limit-options.js';
import { formatCount } from '../report/format.js';
import { readKeyPart } from '../rules/keys/parts.js';
import { MAX_BODY_BYTES } from '../rules/request/body.js';
import { type LimitConfig, type LimitsConfig, limitOptionsOf } from '../rules/schema/limit.js';
import type { MatchConfig } from '../rules/schema/match.js';
import { isUsageCost, NAMED_COSTS } from '../rules/schema/named-costs.js';
import { hasNoLimit, needsBody, type RuleConfig } from '../rules/schema/rule.js';
import { describeLookup, describeUsage } from './describe-callers.js';
import { describeAdmission, describeGate } from './describe-gate.js';
import { describeGateway } from './describe-gateway.js';
import { describeLimit, describeOutage, indent } from './describe-limit.js';
import { describePrices } from './describe-prices.js';
import { describeServices } from './describe-services.js';
import type { PolicyFile } from './schema.js';
import { isOnServer, kindOf, type StoreConfig } from './store-schema.js';

const MISSING_KEY = { address: 'is counted by its address', deny: 'gets 401', skip: 'is not counted' };

/** Describes what a policy does in plain words, without showing any secret. */
export function describePolicy(policy: PolicyFile): string {
  const { rules, callers = {}, callerLookup, apiKeyFrom, gateway } = policy;
  const general = [
    describeStore(policy.store),
    ...(rules.length > 0 || gateway ? [describeTrust(policy)] : []),
    ...(Object.keys(callers).length > 0 ? [`Known callers: ${formatCount(Object.keys(callers).length)}.`] : []),
    ...describeLookup(callerLookup),
    ...describeUsage(policy.usage),
    ...(apiKeyFrom ? [`API keys are read from ${apiKeyFrom.join(', ')}.`] : []),
    ...describeGate(policy.gate),
  ];
  return [
    general,
    ...(policy.prices ? [describePrices(policy.prices)] : []),
    ...rules.map((rule) => describeRule(rule, isOnServer(policy.store))),
    ...(gateway ? [describeGateway(gateway, policy.gate !== undefined, describeMatch, describeLimits)] : []),
    ...describeServices(policy),
  ]
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

function describeStore(store: StoreConfig = {}): string {
  const kind = kindOf(store);
  if (kind === 'gossip') return 'Usage is exchanged with peers, so a limit may be overshot between two exchanges.';
  if (isOnServer(store))
    return `Usage is shared in ${kind}${store.mode === 'lease' ? ', and spent here from leases' : ''}.`;
  return `Usage is kept in this process${(store.instances ?? 1) > 1 ? `, which enforces 1/${store.instances} of each limit` : ''}.`;
}

function describeTrust({ trustedProxies = [], forwardAuth }: PolicyFile): string {
  if ([trustedProxies].flat().length > 0) return "A client's address is the one that the trusted proxies report.";
  return `No proxy is trusted: a client's address is that of its connection${forwardAuth ? ', or under forward auth that of its connection to the proxy that asks' : ''}.`;
}

export function describeRule(rule: RuleConfig, hasOutages: boolean): string[] {
  const { name, match = {}, onMissingKey = 'address', exempt = [], tiers, limits, maxWait } = rule;
  if (hasNoLimit(rule)) {
    const lines = [
      `Applies to ${describeMatch(match)}, with no limit.`,
      ...describeAccess(rule),
      ...describeRefusal(rule),
    ];
    return [`Rule ${name}`, ...[...lines, ...describeAdmission(rule)].map(indent)];
  }
  const key = Array.isArray(rule.key) ? rule.key : ['ip'];
  const lines = [`Counts ${describeMatch(match)}, ${describeKey(key)}.`, ...describeAccess(rule)];
  if (key.some((part) => !/^(ip|global)$/i.test(part)))
    lines.push(`A request with no such key ${MISSING_KEY[onMissingKey]}.`);
  if (needsBody(rule)) lines.push(`It reads the request's body, of up to ${MAX_BODY_BYTES / 2 ** 20} MiB.`);
  if (exempt.length > 0) lines.push(`Exempt: ${exempt.join(', ')}.`);
  lines.push(...describeCharging(rule as LimitConfig));
  for (const [tier, group] of Object.entries(tiers ?? {})) {
    lines.push(
      `Tier ${tier}${tier === rule.defaultTier ? ' (the default)' : ''}:`,
      ...describeLimits(group).map(indent),
    );
  }
  if (typeof limits === 'object') lines.push(...describeLimits(limits));
  else if (tiers === undefined) lines.push(describeLimit(readLimit(limitOptionsOf(rule))));
  lines.push(...describeRefusal(rule));
  if (hasOutages) lines.push(describeOutage(rule.onStoreFailure));
  if (rule.dryRun) lines.push('Dry run: it refuses nothing.');
  else if (maxWait !== undefined)
    lines.push(`A request over the limit is held for up to ${formatDuration(readDuration('maxWait', maxWait))}.`);
  if (!rule.dryRun) lines.push(...describeAdmission(rule));
  return [`Rule ${name}`, ...lines.map(indent)];
}

function describeAccess(rule: RuleConfig): string[] {
  const { allow, dryRun, refusal } = rule;
  const status = (hasNoLimit(rule) && refusal?.status) || '401 or 403';
  if (allow === undefined) return [];
  const parties = allow.map((party) => (party === '*' ? 'known callers' : party)).join(', ');
  return [`${parties ? `Only ${parties}` : 'Nobody'} may call: others ${dryRun ? 'would get' : 'get'} ${status}.`];
}

function describeRefusal({ refusal }: RuleConfig): string[] {
  if (refusal === undefined) return [];
  return [`It refuses with its own response${refusal.status === undefined ? '' : `, of status ${refusal.status}`}.`];
}

function describeLimits(limits: LimitsConfig): string[] {
  return Object.entries(limits).map(([name, limit]) =>
    [
      `${name}: ${describeLimit(readLimit(limitOptionsOf(limit)))}`,
      ...(limit.key ? [`Counted ${describeKey(limit.key)}.`] : []),
      ...describeCharging(limit),
    ].join(' '),
  );
}

function describeCharging({ cost = 1, chargeOn }: LimitConfig): string[] {
  if (isUsageCost(cost))
    return [`It counts ${NAMED_COSTS[cost].counts}, reserved first and settled from the response.`];
  if (typeof cost === 'string') return [`It counts ${NAMED_COSTS[cost].counts}, and slows a stream that is too fast.`];
  return [
    ...(cost === 1 ? [] : [`A request costs ${formatCount(cost)}.`]),
    ...(chargeOn ? [`Only a response of ${chargeOn.join(' or ')} is charged.`] : []),
  ];
}

function describeKey(key: readonly string[]): string {
  const words = key.map((text) => {
    const { source, name } = readKeyPart('key', text);
    return {
      ip: 'by client address',
      global: 'all together',
      caller: 'by caller',
      certificate: 'by client certificate',
      header: `by the header ${name}`,
      query: `by the query parameter ${name}`,
      param: `by the path parameter ${name}`,
      cookie: `by the cookie ${name}`,
      body: `by the body's field ${name}`,
      jwt: `by the verified claim ${name}`,
    }[source];
  });
  return words.join(' and ');
}

export function describeMatch(match: MatchConfig): string {
  const { path, method, host, route, caller, header = {}, query = {}, body = {}, except = [] } = match;
  const words = [
    ...(path ? [`for ${path.map(withoutSecrets).join(' or ')}`] : []),
    ...(host ? [`on ${host.join(' or ')}`] : []),
    ...(route ? [route.includes('*') ? 'on any route' : `on the route ${route.join(' or ')}`] : []),
    ...(caller ? [caller.includes('*') ? 'from any known caller' : `from ${caller.join(' or ')}`] : []),
    ...Object.keys(header).map((name) => `with a matching ${name} header`),
    ...Object.keys(query).map((name) => `with a matching query parameter ${name}`),
    ...Object.keys(body).map((name) => `with a matching field ${name} in the body`),
    ...except.map((conditions) => `except ${describeMatch(conditions)}`),
  ];
  return [
    method ? `${method.join(' and ')} requests` : words.length > except.length ? 'requests' : 'all requests',
    ...words,
  ].join(' ');
}
