import { invalid, OptionError } from '../../base/errors.js';
import { isRecord } from '../../base/options.js';
import { suggest } from '../../base/suggest.js';
import { parseRanges } from '../address.js';
import type { Complain, Path } from './fields.js';
import { limitsIn, recordsIn, textsIn } from './rule.js';

type Fields = Record<string, unknown>;
type PlacedRule = readonly [path: Path, rule: Fields];

/** Checks that the names by which rules and settings refer to each other lead somewhere. */
export function checkReferences(settings: Fields, rules: readonly PlacedRule[], complain: Complain): void {
  const callers = Object.keys(isRecord(settings.callers) ? settings.callers : {});
  const seen = new Set<unknown>();
  for (const [path, rule] of rules) {
    if (typeof rule.name === 'string' && seen.has(rule.name)) {
      complain([...path, 'name'], invalid('', rule.name, 'an earlier rule has that name; give each its own'));
    }
    seen.add(rule.name);
    checkSources(settings, rule, (inner, error) => complain([...path, ...inner], error));
    textsIn(rule.exempt).forEach((entry, index) => {
      if (parseRanges(entry) !== undefined || callers.includes(entry)) return;
      complain(
        [...path, 'exempt', index],
        invalid('', entry, 'use an address, a range such as 10.0.0.0/8, or a name from callers'),
      );
    });
  }
  checkCallers(
    settings.callers,
    rules.map(([, rule]) => rule),
    complain,
  );
}

function checkSources({ callers, jwt }: Fields, rule: Fields, complain: Complain): void {
  const needsJwt = new OptionError(' reads a token: add a jwt section, so that tokens can be verified');
  if (typeof rule.tier === 'string' && jwt === undefined) complain(['tier'], needsJwt);
  for (const { key, keyPath } of limitsIn(rule)) {
    if (jwt === undefined && key.some((part) => part.startsWith('jwt:'))) complain(keyPath, needsJwt);
    if (callers === undefined && key.includes('caller')) {
      complain(keyPath, invalid('', 'caller', 'there are no callers; add them, or count by header:X-API-Key'));
    }
  }
}

function checkCallers(callers: unknown, rules: readonly Fields[], complain: Complain): void {
  const tiers = [...new Set(rules.flatMap((rule) => recordsIn(rule.tiers).map(([name]) => name)))];
  const byCaller = rules.filter((rule) => textsIn(rule.key).some((part) => part.toLowerCase() === 'caller'));
  const limitNames = [...new Set(byCaller.flatMap(limitsIn).map(({ name }) => name))];
  const owners = new Map<string, string>();
  for (const [name, { apiKeys, tier, limits }] of recordsIn(callers)) {
    textsIn(apiKeys).forEach((apiKey, index) => {
      const owner = owners.get(apiKey) ?? name;
      owners.set(apiKey, owner);
      if (owner === name || apiKey === '') return;
      complain(
        ['callers', name, 'apiKeys', index],
        new OptionError(` is also a key of ${owner}: give each caller its own`),
      );
    });
    if (typeof tier === 'string' && !tiers.includes(tier)) {
      complain(
        ['callers', name, 'tier'],
        invalid('', tier, tiers.length > 0 ? suggest(tier, tiers) : 'no rule has tiers'),
      );
    }
    for (const [limit] of recordsIn(limits)) {
      if (limitNames.includes(limit)) continue;
      const advice = limitNames.length > 0 ? suggest(limit, limitNames) : 'give a rule key: caller';
      complain(
        ['callers', name, 'limits', limit],
        new OptionError(` is no limit of a rule keyed by caller: ${advice}`),
      );
    }
  }
}
