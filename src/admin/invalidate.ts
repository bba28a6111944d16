import { sha256 } from '#crypto';
import type { Clock } from '../base/clock.js';
import { OptionError, RejectedError } from '../base/errors.js';
import { INVALIDATION_DELAY_MS } from '../rules/identify/lookup/invalidations.js';
import type { ForgetTarget } from '../rules/identify/lookup/lookup.js';
import { crossChecked, discreetFix, mapping, secret } from '../rules/schema/fields.js';
import { apiKeyHash } from '../rules/schema/settings.js';
import { statedNameIn } from './looked-up-caller.js';
import type { AdminTarget } from './target.js';

const invalidation = crossChecked(
  mapping({ caller: secret.optional(), apiKey: secret.optional(), sha256: apiKeyHash.optional() }, discreetFix),
  ({ caller, apiKey, sha256 }, complain) => {
    if ([caller, apiKey, sha256].filter((given) => given !== undefined).length !== 1)
      complain(['caller'], new OptionError(', apiKey or sha256 says what to look up anew: give one of them'));
  },
);

/** Drops a caller or a key from the caches of all instances on the store, and resolves once that holds everywhere. */
export async function invalidate(target: AdminTarget, request: unknown, clock: Clock): Promise<void> {
  const { caller, apiKey = caller ?? '', sha256: hash = sha256(apiKey, 'hex') } = invalidation.parse(request);
  // Other commands take a name, `caller:NAME` or an API key in the same place. Dropping all three does no harm, whereas
  // dropping the wrong one would leave a revoked key working.
  const names = caller === undefined ? [] : new Set([caller, statedNameIn(caller) ?? caller]);
  const forgotten: ForgetTarget[] = [{ sha256: hash }, ...Array.from(names, (name) => ({ name }))];
  const ruleSets = target.ruleSets().flatMap(({ rules }) => (rules.lookup === undefined ? [] : rules));
  if (ruleSets.length === 0) throw new OptionError('there is no callerLookup, so nothing is cached');
  const lookups = new Map(ruleSets.map(({ lookup }) => [lookup?.cache, lookup]));
  const reached = await Promise.all(
    [...lookups.values()].flatMap((lookup) => forgotten.map((each) => lookup?.forget(each))),
  );
  if (reached.includes(false)) throw new RejectedError('store-unavailable');
  if (target.status.processes > 1 || ruleSets.some(({ engine }) => engine.store.shared)) {
    await new Promise<void>((resolve) => clock.after(INVALIDATION_DELAY_MS, resolve));
  }
}
