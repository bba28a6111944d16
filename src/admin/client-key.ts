// A client is a known caller or an address. Unlike other keys, it can be told from any request, whatever its rules.
import { suggest } from '../base/suggest.js';
import { EnteredKey } from './entered-key.js';
import { statedNameIn } from './looked-up-caller.js';
import type { AdminTarget, CallerCounters } from './target.js';

const CLIENT_KEY = /^(?:ip|caller)[:#=][^|]*$/;
/** At most this many names are compared with a mistyped one. */
const MAX_COMPARED = 2000;

/** Returns the key of the client that an operator's text stands for, if it stands for one. */
export function findClientKey(target: AdminTarget, text: string, found: readonly CallerCounters[]): string | undefined {
  const listed = target.ruleSets().flatMap(({ rules }) => {
    const name = rules.lookup && statedNameIn(text);
    if (name !== undefined) return rules.callers.withName(name, undefined).key as string;
    const entered = new EnteredKey(text, rules, { byName: false, anyText: false, lookedUp: undefined });
    return entered.candidates([{ source: 'caller' }]).map(({ key }) => key);
  });
  return [...listed, ...found.flatMap(({ keys }) => keys)].find((key) => CLIENT_KEY.test(key));
}

/** Says whether a key is certain not to be a mistyped name. */
export function isKnownClient(target: AdminTarget, key: string): boolean {
  return (
    /^(?:preflight:)?ip:|^global$/.test(key) ||
    target.ruleSets().some(({ rules: { callers, lookup } }) => {
      const name = callers.nameOf(key);
      return callers.byName.has(name) || lookup?.cache.named(name) !== undefined;
    })
  );
}

/** Returns the end of a sentence that names the caller whom the text nearly spells, if there is one. */
export function suggestCaller(target: AdminTarget, text: string): string | undefined {
  const typed = text.replace(/^caller:/, '').toLowerCase();
  const near: string[] = [];
  for (const { rules } of target.ruleSets()) {
    for (const name of rules.callers.byName.keys()) {
      if (name === text) return undefined;
      if (Math.abs(name.length - typed.length) > 2 || near.length === MAX_COMPARED) continue;
      const lower = name.toLowerCase();
      // One slip leaves one end of a name as it is.
      if (lower.startsWith(typed.slice(0, 2)) || lower.endsWith(typed.slice(-2))) near.push(name);
    }
  }
  const advice = suggest(typed, near);
  return advice.startsWith('did you mean') ? `: ${advice}` : undefined;
}
