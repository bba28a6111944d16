import { readDuration } from '../base/duration.js';
import { invalid, OptionError } from '../base/errors.js';
import { mapInSteps } from '../base/in-steps.js';
import { checkFields, isRecord } from '../base/options.js';
import { suggest } from '../base/suggest.js';
import { MAX_KEY_LENGTH } from '../limiter/limit-set.js';
import { toNumber } from '../rules/schema/fields.js';
import type { AdminAction, CallerView } from './api.js';
import { describeBan, describeEarlierBans } from './bans/describe-ban.js';
import { findClientKey, isKnownClient, suggestCaller } from './client-key.js';
import type { Poller } from './poller.js';
import type { AdminTarget, CallerCounters, FoundCounter } from './target.js';

const OWN_FIELDS: Partial<Record<AdminAction, string[]>> = {
  reset: ['limit'],
  ban: ['duration'],
  grant: ['limit', 'amount', 'id'],
};
const BODY_FIX = 'send one such as {"rule":"api","key":"203.0.113.7"}, in UTF-8';
const MAX_REFUSALS = 10;
const ONLY_A_SHARE =
  "The shared store is unreachable, so these figures are this instance's share of each limit, and not the caller's whole usage.";

const PLAN_UNKNOWN =
  "This process has not looked this caller up, so it shows every tier and none of the caller's own limits. The usage is right. To see the real limits, give an API key.";

/** Performs the action, and returns the caller's counters. No error repeats the key, which may be a credential. */
export async function performAction(action: AdminAction, body: unknown, poller: Poller): Promise<CallerView> {
  if (!isRecord(body)) throw new OptionError(`the body is not a JSON object: ${BODY_FIX}`);
  checkFields('the body', body, ['rule', 'key', ...(OWN_FIELDS[action] ?? [])]);
  const { target, bans } = poller;
  const { limit } = body;
  const rule = body.rule === '*' ? undefined : body.rule;
  if (rule === undefined && (action === 'grant' || limit !== undefined))
    throw invalid('rule', undefined, `name the rule that has the ${action === 'grant' ? 'quota' : 'limit'}`);
  const text = readKey(body.key);
  const banMs = action === 'ban' ? readBan(text, body.duration) : 0;
  const found = await findCounters(target, rule, text);
  const client = findClientKey(target, text, found);
  if (found.length === 0 && (rule !== undefined || client === undefined)) throw unknownKey(target, rule, text);

  const isEverywhere = rule === undefined && client !== undefined;
  const inspect = async (): Promise<FoundCounter[]> => (await mapInSteps(found, (each) => each.inspect())).flat();
  const replacedMs = (action === 'ban' ? await inspect() : [])
    .filter(({ key, guessed }) => key !== 'global' && !(isEverywhere && guessed))
    .reduce(
      (longest, { bannedMs }) => Math.max(longest, bannedMs),
      action === 'ban' && isEverywhere ? await bans.leftEverywhere(client) : 0,
    );
  const granted = action === 'grant' ? await found[0]?.grant(limit, readAmount(body.amount), body.id) : undefined;
  if (action !== 'inspect' && action !== 'grant') {
    if (isEverywhere) await bans.setEverywhere(client, banMs);
    await mapInSteps(found, (counters) =>
      action === 'reset' ? counters.reset(limit) : counters.ban(banMs, isEverywhere && banMs > 0),
    );
    bans.changed();
  }

  const counters = keepRelevant(await inspect());
  const isStoreDown = counters.some(({ degraded }) => degraded);
  const own = counters.filter(({ key }) => key !== 'global' || text === 'global');
  const keys = [...own.map(({ key }) => key), ...(client === undefined ? [] : [client])];
  const { refusals, missing } = await poller.refusalsOf(new Set(keys), isStoreDown);
  const isListed = client !== undefined && bans.everywhere.includes(client);
  const key = (rule === undefined ? client : undefined) ?? (keys[0] as string);
  const view: CallerView = {
    key,
    counters: counters.map(({ guessed: _guessed, isPlanUnknown: _isPlanUnknown, ...counter }) => counter),
    canBanEverywhere: key === client,
    bannedEverywhereMs: isListed ? await bans.leftEverywhere(client) : 0,
    refusals: refusals.slice(0, MAX_REFUSALS),
    warnings: isStoreDown ? [ONLY_A_SHARE] : [],
    ...(granted !== undefined && { granted }),
  };
  if (own.some(({ isPlanUnknown }) => isPlanUnknown) && action === 'inspect') view.warnings.push(PLAN_UNKNOWN);
  if (missing.length > 0 && action === 'inspect') {
    const names = missing.map(({ host, pid }) => `${host} (pid ${pid})`);
    view.warnings.push(`The refusals made on ${new Intl.ListFormat('en').format(names)} could not be read.`);
  }
  const isUnseen = refusals.length === 0 && own.every(({ used }) => used === 0) && !isKnownClient(target, key);
  if (isUnseen && !isStoreDown && (action === 'inspect' || action === 'ban'))
    view.warnings.push(`This key has no usage, so check its spelling${suggestCaller(target, text) ?? '.'}`);
  if (action !== 'ban') return view;
  const isShared = target.ruleSets().some(({ rules }) => rules.engine.store.shared);
  const { message, warnings } = describeBan(
    key,
    banMs,
    rule === undefined && isListed ? 'everywhere' : found,
    isShared,
  );
  const earlier = describeEarlierBans(banMs, replacedMs, isEverywhere ? 0 : view.bannedEverywhereMs);
  return { ...view, message, warnings: [...earlier, ...warnings, ...view.warnings] };
}

/** Leaves out the counters that any text would have led to, unless they show usage or there are no others. */
function keepRelevant(counters: readonly FoundCounter[]): readonly FoundCounter[] {
  const relevant = counters.filter(({ guessed, used, bannedMs }) => !guessed || used > 0 || bannedMs > 0);
  return relevant.some(({ key }) => key !== 'global') ? relevant : counters;
}

function readKey(key: unknown): string {
  if (typeof key === 'string' && key.trim() !== '' && key.length <= MAX_KEY_LENGTH) return key.trim();
  throw new OptionError(`key must be text of 1 to ${MAX_KEY_LENGTH} characters, such as an address or a caller's name`);
}

/** A comma is refused, because some write 1,500 for one and a half. */
function readAmount(amount: unknown): unknown {
  if (typeof amount === 'string' && amount.includes(',')) throw invalid('amount', amount, 'write it with no comma');
  return toNumber(amount);
}

function readBan(key: string, duration: unknown): number {
  if (key === 'global') throw new OptionError("key is global: a ban would shut everyone out; ban a caller's own key");
  const ms = typeof duration === 'number' ? 0 : readDuration('duration', duration);
  if (ms === 0) throw invalid('duration', duration, 'use a time with its unit, such as 15m; unban lifts a ban');
  return ms;
}

async function findCounters(target: AdminTarget, rule: unknown, text: string): Promise<CallerCounters[]> {
  const lookups = target.lookups();
  const asked = rule === undefined ? lookups : lookups.filter(({ name }) => name === rule);
  if (asked.length === 0 && rule !== undefined) {
    const names = lookups.map(({ name }) => name);
    throw invalid('rule', rule, names.length === 0 ? 'no rule has a limit' : suggest(rule, names));
  }
  return (await mapInSteps(asked, (lookup) => lookup.find(text, rule !== undefined))).flatMap((found) => found ?? []);
}

function unknownKey(target: AdminTarget, rule: unknown, text: string): OptionError {
  const lookup = target.lookups().find(({ name }) => name === rule);
  const suggestion = suggestCaller(target, text);
  const hasTokens = target.ruleSets().some(({ rules }) => rules.tokens !== undefined);
  const advice = `: to look up another kind of key, name the rule${hasTokens ? ", or write a claim's value as jwt:VALUE" : ''}`;
  const hasLookup = target.ruleSets().some(({ rules }) => rules.lookup !== undefined);
  const forNewCaller = hasLookup ? '. If it is the name of a caller that has no usage yet, write caller:NAME' : '';
  return new OptionError(
    lookup === undefined
      ? `no caller has this API key or name, and it is no address or key as the dashboard shows it${suggestion ?? advice}${forNewCaller}`
      : `key is not one that ${lookup.name} counts by${suggestion ?? `: give ${lookup.keyAdvice}`}${forNewCaller}`,
  );
}
