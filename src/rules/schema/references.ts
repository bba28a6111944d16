import { sha256 } from '#crypto';
import { invalid, OptionError } from '../../base/errors.js';
import { isRecord } from '../../base/options.js';
import { suggest } from '../../base/suggest.js';
import { parseRanges } from '../identify/address.js';
import { namesCaller } from '../keys/parts.js';
import { ANY } from '../match/matcher.js';
import type { Complain } from './fields.js';
import { isNamedCost, type NamedCost, needsGateway } from './named-costs.js';
import type { Path } from './problems.js';
import { limitsIn, recordsIn, textsIn } from './rule.js';

type UncheckedFields = Record<string, unknown>;
type RuleAtPath = readonly [path: Path, rule: UncheckedFields];

/** Each suggestion searches every known name, which for thousands of mistakes would take minutes. */
const MAX_SUGGESTIONS = 50;
const LIKE_ADDRESS = /^\d+\.[\d.*]*(\/.*)?$|^[\da-f]*:[\da-f]*:/i;

/** Checks that the names by which rules and settings refer to each other lead somewhere. */
export function checkReferences(settings: UncheckedFields, rules: readonly RuleAtPath[], complain: Complain): void {
  const callers = isRecord(settings.callers) ? settings.callers : {};
  const routes = isRecord(settings.gateway) ? settings.gateway.routes : settings.routes;
  const hasLookup = settings.callerLookup !== undefined;
  const known = {
    caller: hasLookup ? undefined : new Set(Object.keys(callers)),
    route: new Set(
      [routes]
        .flat()
        .filter(isRecord)
        .map(({ name }) => name),
    ),
  };
  const seen = new Set<unknown>();
  for (const [path, rule] of rules) {
    if (typeof rule.name === 'string' && seen.has(rule.name)) {
      complain([...path, 'name'], invalid('', rule.name, 'an earlier rule has that name; give each its own'));
    }
    seen.add(rule.name);
    checkSources(settings, rule, (inner, error) => complain([...path, ...inner], error));
    for (const field of ['exempt', 'allow']) {
      textsIn(rule[field]).forEach((entry, index) => {
        const isRange = parseRanges(entry) !== undefined;
        // A name that a lookup may give cannot be checked, but a mistyped address should not pass for one.
        const mayBeLookedUp = hasLookup && !isRange && !LIKE_ADDRESS.test(entry);
        const isCaller = Object.hasOwn(callers, entry) || (field === 'allow' && entry === ANY) || mayBeLookedUp;
        if (isCaller !== isRange) return;
        const advice = isCaller
          ? 'that means both a caller and addresses; rename the caller'
          : 'use an address, a range such as 10.0.0.0/8, or a name from callers';
        complain([...path, field, index], invalid('', entry, advice));
      });
    }
    checkNames(rule.match, known, (inner, error) => complain([...path, 'match', ...inner], error));
  }
  checkCredentials(callers, complain);
  checkPlans(
    callers,
    rules.map(([, rule]) => rule),
    complain,
  );
}

/** Checks that no rule and no caller has a cost that only the gateway can measure. */
export function checkNoNamedCosts(
  callers: unknown,
  rules: readonly RuleAtPath[],
  advice: string,
  complain: Complain,
): void {
  forEachNamedCost(callers, rules, (path, cost) => complain(path, needsGateway('', cost, advice)));
}

/** Visits each named cost in the rules and in the callers' own limits, with the path at which it is written. */
export function forEachNamedCost(
  callers: unknown,
  rules: readonly RuleAtPath[],
  visit: (path: Path, cost: NamedCost) => void,
): void {
  const check = (path: Path, { cost }: UncheckedFields): void => {
    if (isNamedCost(cost)) visit([...path, 'cost'], cost);
  };
  const owners = recordsIn(callers).flatMap(([name, caller]): RuleAtPath[] =>
    caller.limits ? [[['callers', name], caller]] : [],
  );
  for (const [path, owner] of [...rules, ...owners]) {
    check(path, owner);
    for (const place of limitsIn(owner)) if (place.limit !== owner) check([...path, ...place.path], place.limit);
  }
}

const DEFINING_SECTIONS = { caller: 'callers', route: 'gateway.routes' };

function checkNames(match: unknown, known: Record<string, ReadonlySet<unknown> | undefined>, complain: Complain): void {
  if (!isRecord(match)) return;
  for (const [field, section] of Object.entries(DEFINING_SECTIONS)) {
    const names = known[field];
    if (names === undefined) continue;
    textsIn(match[field]).forEach((name, index) => {
      if (name === ANY ? names.size > 0 : names.has(name)) return;
      complain([field, index], invalid('', name, `use a name from ${section}`));
    });
  }
  [match.except].flat().forEach((conditions, index) => {
    checkNames(conditions, known, (inner, error) => complain(['except', index, ...inner], error));
  });
}

export function checkSources(
  { callers, callerLookup, jwt }: UncheckedFields,
  rule: UncheckedFields,
  complain: Complain,
): void {
  const needsJwt = new OptionError(' reads a token: add a jwt section, so that tokens can be verified');
  if (typeof rule.tier === 'string' && jwt === undefined) complain(['tier'], needsJwt);
  if (textsIn(rule.caller)[0]?.startsWith('jwt:') && jwt === undefined) complain(['caller'], needsJwt);
  for (const { key, keyPath } of limitsIn(rule)) {
    if (jwt === undefined && key.some((part) => part.startsWith('jwt:'))) complain(keyPath, needsJwt);
    if ((callers ?? callerLookup) === undefined && namesCaller(key)) {
      complain(
        keyPath,
        invalid('', 'caller', 'there are no callers; add callers or callerLookup, or count by header:X-API-Key'),
      );
    }
  }
}

const CREDENTIALS = { apiKeys: 'key', apiKeyHashes: 'key', certificates: 'certificate' };

function lacksCredentials(caller: UncheckedFields): boolean {
  return Object.keys(CREDENTIALS).every((field) => caller[field] === undefined);
}

function checkCredentials(callers: UncheckedFields, complain: Complain): void {
  const entries = recordsIn(callers);
  const hasHashes = entries.some(([, caller]) => caller.apiKeyHashes !== undefined);
  const owners = { key: new Map<string, string>(), certificate: new Map<string, string>() };
  for (const [name, caller] of entries) {
    if (lacksCredentials(caller)) {
      complain(
        ['callers', name, 'apiKeys'],
        new OptionError(' is missing: give apiKeys, apiKeyHashes or certificates'),
      );
    }
    for (const [field, kind] of Object.entries(CREDENTIALS) as [string, keyof typeof owners][]) {
      textsIn(caller[field]).forEach((given, index) => {
        const credential = hasHashes && field === 'apiKeys' ? sha256(given, 'hex') : given;
        const owner = owners[kind].get(credential) ?? name;
        owners[kind].set(credential, owner);
        if (owner === name || given === '') return;
        complain(
          ['callers', name, field, index],
          new OptionError(` is also a ${kind} of ${owner}: give each caller its own`),
        );
      });
    }
  }
}

/** The names that a caller's plan can refer to. */
export class PlanNames {
  readonly tiers: Set<string> = new Set();
  /** The limits that are counted by caller. */
  readonly limits: Set<string> = new Set();

  addFrom(rule: UncheckedFields): void {
    for (const [name] of recordsIn(rule.tiers)) this.tiers.add(name);
    for (const { name, key } of limitsIn(rule)) if (namesCaller(key)) this.limits.add(name);
  }
}

/** Checks the tiers and limits that callers name. */
function checkPlans(callers: UncheckedFields, rules: readonly UncheckedFields[], complain: Complain): void {
  const names = new PlanNames();
  for (const rule of rules) names.addFrom(rule);
  const { tiers, limits: limitNames } = names;
  let suggestions = 0;
  const advise = (word: string, known: ReadonlySet<string>, otherwise: string): string =>
    known.size > 0 && suggestions++ < MAX_SUGGESTIONS ? suggest(word, [...known]) : otherwise;

  for (const [name, caller] of recordsIn(callers)) {
    // Such a caller is an error already, and its name may be its key.
    if (lacksCredentials(caller)) continue;
    const { tier, limits } = caller;
    if (typeof tier === 'string' && !tiers.has(tier)) {
      complain(['callers', name, 'tier'], invalid('', tier, advise(tier, tiers, "add it to a rule's tiers")));
    }
    for (const [limit, { key }] of recordsIn(limits)) {
      const path = ['callers', name, 'limits', limit];
      if (key !== undefined) complain([...path, 'key'], new OptionError(" is the rule's to choose: remove it"));
      if (limitNames.has(limit)) continue;
      const advice = advise(limit, limitNames, 'add it to a rule with key: caller');
      complain(path, new OptionError(` is not a limit that is keyed by caller: ${advice}`));
    }
  }
}
