// Says where a log cannot show what a policy would do, so that no figure is trusted further than it deserves.
import { readLimit } from '../limiter/limit-options.js';
import { readKeyPart } from '../rules/keys.js';
import { limitOptionsOf } from '../rules/schema/limit.js';
import type { RuleConfig } from '../rules/schema/rule.js';
import { type Candidate, headersMatchedBy, KEY_HEADERS, keysOf, limitsOf, proxyHeaderOf } from './candidate.js';
import type { Census } from './logs/census.js';
import { LOOSE_FORMAT } from './logs/text-line.js';
import { counted, formatCount } from './report/words.js';
import type { Tally } from './tally.js';

const WITHOUT_KEY = { address: 'counted by address', deny: 'refused with 401', skip: 'not counted' };

export function notesOnLogs({ formats, refusedAlready }: Census): string[] {
  const loose = formats.get(LOOSE_FORMAT)?.requests ?? 0;
  return present(
    loose > 0 && `For ${counted(loose, 'line')} in no known format, the first time and the first address were taken.`,
    refusedAlready > 0 &&
      `The logs hold ${counted(refusedAlready, 'answer')} of 429, so a limit has already shaped this traffic.`,
  );
}

export function notesOnPolicy(candidate: Candidate, census: Census, tally: Tally): string[] {
  if (census.requests === 0) return [];
  const { file, config } = candidate;
  const proxyHeader = proxyHeaderOf(config);
  const hasGate = file.gate !== undefined || file.gateway?.routes.some(({ gate }) => gate !== undefined);
  return present(
    ...[...tally.rules.values()].flatMap(({ rule: { name, config: rule }, counts, withoutKey }) =>
      present(
        ...notesOnMatching(rule, census),
        withoutKey > 0 && noteOnKeys(rule, withoutKey, candidate, census),
        ...(counts.requests > 0 ? notesOnCounting(rule, census) : []),
      ).map((note) => `Rule ${name}: ${note}`),
    ),
    proxyHeader !== undefined &&
      !census.hasHeader(proxyHeader) &&
      `The policy trusts proxies, but the logs lack the header ${proxyHeader}, so each address is taken as logged.`,
    file.jwt?.jwksUrl !== undefined &&
      'Replay does not fetch jwt.jwksUrl, so every token counts as a missing key. Give jwt.publicKey to verify them.',
    (file.store?.instances ?? 1) > 1 && 'Limits are applied whole, as if the logs were those of all the instances.',
    hasGate === true && 'Gates are left out, since a log does not show how the service would bear another load.',
  );
}

function notesOnMatching({ match }: RuleConfig, census: Census): string[] {
  const lacking = [...new Set(headersMatchedBy(match))].filter((name) => !census.hasHeader(name));
  return present(
    ...lacking.map((name) => `the logs lack the header ${name}, so its condition on that never holds.`),
    match?.path !== undefined && census.withTarget === 0 && 'it matches by path, but the logs hold no paths.',
  );
}

function noteOnKeys(rule: RuleConfig, withoutKey: number, { config }: Candidate, census: Census): string {
  const { onMissingKey = 'address', tiers } = rule;
  const parts = [...new Set(keysOf(rule).flat())].filter((part) => part !== 'ip' && part !== 'global');
  const lacking = parts.filter((part) => headersHolding(part)?.some((name) => census.hasHeader(name)) === false);
  const fate = WITHOUT_KEY[onMissingKey] + (onMissingKey === 'address' && tiers ? ', at the default tier' : '');
  const requests = `${counted(withoutKey, 'request')} ${withoutKey === 1 ? 'was' : 'were'}`;
  if (lacking.length === 0) return `${requests} without its key (${parts.join(', ')}), and so ${fate}.`;
  const canBeLogged =
    lacking.some((part) => part.startsWith('header:')) || (config.jwt ?? config.callers) !== undefined;
  const fix = canBeLogged ? ' If JSON lines do hold it, name its field with --field header:NAME=FIELD.' : '';
  return `the logs lack its key (${lacking.join(', ')}), so ${requests} ${fate}.${fix}`;
}

/** `undefined` for a key that comes from the target. */
function headersHolding(part: string): readonly string[] | undefined {
  const { source, name } = readKeyPart('key', part);
  if (source === 'query' || source === 'param') return undefined;
  if (source === 'caller') return KEY_HEADERS;
  return source === 'header' ? [name] : source === 'jwt' ? ['authorization'] : [];
}

function notesOnCounting(rule: RuleConfig, census: Census): string[] {
  const { requests, withStatus, withDuration, inWholeSeconds } = census;
  const limits = limitsOf(rule);
  const settings = limits.map((limit) => readLimit(limitOptionsOf(limit)));
  const holdsSlots = settings.some(({ algorithm }) => algorithm === 'concurrent');
  const lack = (having: number, what: string): string =>
    having === 0 ? `the logs hold no ${what}` : `${formatCount(requests - having)} of the lines hold no ${what}`;
  const feelsBunching = settings.some(({ algorithm, limit, per, burst, queue }) => {
    if (algorithm === 'concurrent') return withDuration > 0;
    if (algorithm === 'leaky-bucket') return (1000 * limit) / per >= queue + 1;
    return per <= 1000 || (1000 * limit) / per >= burst;
  });
  return present(
    (rule.chargeOn !== undefined || limits.some(({ chargeOn }) => chargeOn !== undefined)) &&
      withStatus < requests &&
      `${lack(withStatus, 'status')}, so those requests stay charged, whatever chargeOn says.`,
    rule.dryRun === true &&
      (rule.maxWait !== undefined || settings.some(({ ban }) => ban > 0)) &&
      'a dry run starts no ban and holds no request. To see those, replay it without dryRun.',
    holdsSlots &&
      withDuration < requests &&
      `${lack(withDuration, 'duration')}, so those requests hold a concurrent slot for no time, and too few are refused.`,
    feelsBunching &&
      inWholeSeconds > requests / 2 &&
      "the logs' times are whole seconds, so each second's requests arrive at once, and it may refuse more than it would have.",
  );
}

function present(...notes: (string | false)[]): string[] {
  return notes.filter((note) => note !== false);
}
