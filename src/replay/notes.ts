// These notes tell the user where a log cannot show what a policy would do, and so which figures to distrust.

import { readLimit } from '../limiter/limit-options.js';
import { formatCount } from '../report/format.js';
import { limitOptionsOf } from '../rules/schema/limit.js';
import type { MatchConfig } from '../rules/schema/match.js';
import { isNamedCost } from '../rules/schema/named-costs.js';
import type { PolicyConfig } from '../rules/schema/policy.js';
import { matchesByBody, needsBody, type RuleConfig } from '../rules/schema/rule.js';
import { GATEWAY_FORMAT } from './logs/json-formats.js';
import type { ParseStats } from './logs/parse-stats.js';
import type { ReplayPolicy } from './replay-policy.js';
import { counted } from './report/format.js';
import {
  fieldsOfKeyPart,
  hasCallers,
  headersMatchedBy,
  keysOf,
  limitsOf,
  proxyHeaderOf,
  TARGET,
} from './required-fields.js';
import type { ReplaySummary, RuleResult } from './results.js';

const WITHOUT_KEY = { address: 'counted by address', deny: 'refused with 401', skip: 'not counted' };

/** This says how to make replay read a format that it does not know. */
export const FORMAT_ADVICE =
  'Give --format the log_format or LogFormat that wrote the log. For JSON, name the fields with --field.';

/** This says what to check when lines do not fit the format that was given. */
export const GIVEN_FORMAT_ADVICE =
  'It must describe the whole of a line, and only the syntax of nginx, Apache and W3C is read.';

export function notesOnLogs(
  { formats, ambiguous, refusedAlready, uncounted }: ParseStats,
  hasFormat: boolean,
): string[] {
  return present(
    ambiguous > 0 &&
      `${counted(ambiguous, 'line')} ${ambiguous === 1 ? 'is' : 'are'} ambiguous, and left out of every figure: ` +
        (hasFormat
          ? `--format does not fit. ${GIVEN_FORMAT_ADVICE}`
          : `no format says which value is the client's address and which the time. ${FORMAT_ADVICE}`),
    formats.size > 1 && 'The logs are in several formats. A request that two servers logged counts twice.',
    refusedAlready > 0 &&
      `The logs hold ${counted(refusedAlready, 'answer')} of 429, so a limit has already shaped this traffic.`,
    uncounted > 0 &&
      `The gateway refused ${counted(uncounted, 'request')} for a bad host or too large a body. No rule counts those, and they are among the allowed.`,
  );
}

export function notesOnPolicy(
  { file, setup: { config } }: ReplayPolicy,
  stats: ParseStats,
  summary: ReplaySummary,
): string[] {
  if (stats.requests === 0) return [];
  // The gateway logs what it found out: the client's address, the caller, and a hash of each key.
  const isRaw = stats.formats.get(GATEWAY_FORMAT)?.requests !== stats.requests;
  const proxyHeader = proxyHeaderOf(config);
  const hasGate = file.gate !== undefined || file.gateway?.routes.some(({ gate }) => gate !== undefined);
  return present(
    ...config.rules.flatMap((rule, index) => {
      const { name, requests, withoutKey } = summary.rules[index] as RuleResult;
      return present(
        ...notesOnMatching(rule, config, stats),
        typeof rule.tier === 'string' &&
          !stats.hasHeader('authorization') &&
          'the logs hold no tokens to take its tier from, so every request gets the default tier.',
        withoutKey > 0 && noteOnKeys(rule, withoutKey, config, stats),
        [rule, ...limitsOf(rule).map(({ limit }) => limit)].some(({ cost }) => isNamedCost(cost)) &&
          'its limits on bytes, messages, tokens or price are not replayed, since a log does not show those.',
        ...(requests > 0 ? notesOnCounting(rule, stats) : []),
      ).map((note) => `Rule ${name}: ${note}`);
    }),
    ...file.rules
      .filter((rule) => needsBody(rule) && !config.rules.some(({ name }) => name === rule.name))
      .map((rule) => `Rule ${rule.name} is left out: ${noteOnBody(rule)}`),
    summary.deniedByRoute > 0 &&
      `A route's access refused ${counted(summary.deniedByRoute, 'request')}, counted in the total and under no rule.`,
    isRaw &&
      hasCallers(config) &&
      isMissingFromLogs('caller', config, stats) &&
      'The logs hold no API keys, so none of the known callers is recognised, by any rule.',
    isRaw &&
      proxyHeader !== undefined &&
      !stats.hasHeader(proxyHeader) &&
      `The policy trusts proxies, but the logs lack the header ${proxyHeader}, so each address is taken as logged.`,
    isRaw &&
      file.jwt?.jwksUrl !== undefined &&
      'Replay does not fetch jwt.jwksUrl, so every token counts as a missing key. Give jwt.publicKey to verify them.',
    file.callerLookup !== undefined &&
      (isRaw
        ? 'Replay does not run callerLookup, so a key that is not in callers counts as a missing key.'
        : 'Replay does not run callerLookup, so a caller that is not in callers has its logged tier and no limits of its own.'),
    (file.store?.instances ?? 1) > 1 && 'Limits are applied whole, as if the logs were those of all the instances.',
    hasGate === true && 'Gates are left out, since a log does not show how the service would bear another load.',
  );
}

function notesOnMatching({ match = {} }: RuleConfig, policy: PolicyConfig, stats: ParseStats): string[] {
  const missing = [...new Set(headersMatchedBy(match, policy))].filter((name) => !stats.hasHeader(name));
  return present(
    ...missing.map((name) => `the logs lack the header ${name}, so its condition on that never holds.`),
    match.path !== undefined && stats.withTarget === 0 && 'it matches by path, but the logs hold no paths.',
    stats.formats.has(GATEWAY_FORMAT) &&
      matchesByQuery(match, policy) &&
      "the gateway's log holds no query, so its condition on the query never holds there.",
  );
}

function matchesByQuery({ query, route, except = [] }: MatchConfig, policy: PolicyConfig): boolean {
  const others = [...except, ...(route === undefined ? [] : (policy.routes ?? []))];
  return query !== undefined || others.some((each) => matchesByQuery(each, policy));
}

function noteOnBody(rule: RuleConfig): string {
  if (matchesByBody(rule)) return 'it matches by the body, which the logs do not hold.';
  return "it counts by a value from the body. Only the gateway's log holds those, and only for rules that were in force.";
}

function noteOnKeys(rule: RuleConfig, withoutKey: number, policy: PolicyConfig, stats: ParseStats): string {
  const { onMissingKey = 'address', tiers } = rule;
  const parts = [...new Set(keysOf(rule).flat())].filter((part) => part !== 'ip' && part !== 'global');
  const missing = parts.filter((part) => isMissingFromLogs(part, policy, stats));
  const treatment = WITHOUT_KEY[onMissingKey] + (onMissingKey === 'address' && tiers ? ', at the default tier' : '');
  const requests = `${counted(withoutKey, 'request')} ${withoutKey === 1 ? 'was' : 'were'}`;
  if (missing.length === 0) return `${requests} without its key (${parts.join(', ')}), and so ${treatment}.`;
  const fix = missing.includes('certificate') ? '' : ' If the lines do hold it, say where with --field or --format.';
  return `the logs lack its key (${missing.join(', ')}), so ${requests} ${treatment}.${fix}`;
}

function isMissingFromLogs(part: string, policy: PolicyConfig, stats: ParseStats): boolean {
  return !fieldsOfKeyPart(part, policy).some((place) =>
    place === TARGET ? stats.withTarget > 0 : stats.hasHeader(place),
  );
}

function notesOnCounting(rule: RuleConfig, stats: ParseStats): string[] {
  const { requests, withStatus, withDuration, inWholeSeconds } = stats;
  const limits = limitsOf(rule).map(({ limit }) => limit);
  const settings = limits.map((limit) => readLimit(limitOptionsOf(limit)));
  const holdsSlots = settings.some(({ algorithm }) => algorithm === 'concurrent');
  const describeMissing = (having: number, what: string): string =>
    having === 0 ? `the logs hold no ${what}` : `${formatCount(requests - having)} of the lines hold no ${what}`;
  const sensitiveToRounding = settings.some(({ algorithm, limit, per, burst, queue }) => {
    if (algorithm === 'concurrent') return withDuration > 0;
    if (algorithm === 'leaky-bucket') return (1000 * limit) / per >= queue + 1;
    return per <= 1000 || (1000 * limit) / per >= burst;
  });
  return present(
    (rule.chargeOn !== undefined || limits.some(({ chargeOn }) => chargeOn !== undefined)) &&
      withStatus < requests &&
      `${describeMissing(withStatus, 'status')}, so those requests stay charged, whatever chargeOn says.`,
    rule.dryRun === true &&
      (rule.maxWait !== undefined || settings.some(({ ban }) => ban > 0)) &&
      'a dry run starts no ban and holds no request. To see those, replay it without dryRun.',
    holdsSlots &&
      withDuration < requests &&
      `${describeMissing(withDuration, 'duration')}, so those requests hold a concurrent slot for no time, and too few are refused.`,
    sensitiveToRounding &&
      inWholeSeconds > requests / 2 &&
      "the logs' times are whole seconds, so each second's requests arrive at once, and it may refuse more than it would have.",
  );
}

function present(...notes: (string | false)[]): string[] {
  return notes.filter((note) => note !== false);
}
