// These functions carry usage over to the new names that `renames.ts` has found.

import { mapInSteps } from '../base/in-steps.js';
import type { Engine } from '../limiter/engine.js';
import { createLimit, type NamedLimit } from '../limiter/limit.js';
import { readLimit } from '../limiter/limit-options.js';
import { checkStored, readStored } from '../limiter/quotas/events.js';
import { grantedLimit, sideLimit } from '../limiter/quotas/side-limits.js';
import { moveKey, moveQuota } from '../policy/usage/move-quota.js';
import type { RuleSet } from '../rules/rule-set.js';
import { resumableOf } from '../stores/outage/saved-usage.js';
import { createOperation } from '../stores/store.js';
import { findRenames, type Renames, renamedLimits } from './renames.js';

/** This has a counter for the id of each limit whose usage has been moved to another name. */
const MOVED = createLimit(['moved'], 'limits', readLimit({ algorithm: 'quota', limit: 1, per: 'day' }), {
  capped: false,
});

/** It is safe to run this again, here or on another instance. It rejects if the store fails. */
export async function moveUsage(renames: Renames, engine: Engine): Promise<void> {
  for (const [from, to] of renamedLimits(renames)) {
    if (from.algorithm === 'quota') {
      await engine.copyUsage(bansOf(from), bansOf(to));
      await moveQuota(engine, from, to);
    } else {
      await engine.copyUsage(from, to);
    }
    // No usage outlasts two periods.
    const limit = sideLimit(MOVED, MOVED.scope, { until: engine.clock.wallNow() + 2 * from.per });
    await engine.send(createOperation('reset', [{ limit, key: to.id, cost: 0 }]));
    await engine.send(createOperation('charge', [{ limit, key: from.id, cost: 1 }]));
  }
  await mapInSteps(renames.callerMoves, async ({ from, to, quotas }) => {
    for (const quota of quotas) await moveKey(engine, quota, from.key as string, to.key as string);
  });
}

/**
 * Reads, under the new names, the counters that this process has seen under the old ones. It then knows them if the
 * shared store goes down or loses its data.
 */
export async function readMovedUsage(before: RuleSet, after: RuleSet): Promise<void> {
  const { engine } = after;
  const known = resumableOf(engine.store)?.known;
  if (known === undefined) return;
  const renames = await findRenames(before, after);
  const read = (limit: NamedLimit, key: string): unknown =>
    limit.algorithm === 'quota'
      ? checkStored(engine, [
          { limit, key },
          { limit: grantedLimit(limit), key },
        ])
      : engine.check([{ limit, key, cost: 0 }]);
  for (const [from, to] of renamedLimits(renames)) await mapInSteps(known.keysOf(from.id), (key) => read(to, key));
  await mapInSteps(renames.callerMoves, ({ to, quotas }) =>
    Promise.all(quotas.map((quota) => read(quota, to.key as string))),
  );
}

/** Leaves out the ids of the limits whose usage counts under another name. It rejects if the store is unreachable. */
export async function withoutMoved(engine: Engine, ids: readonly string[]): Promise<string[]> {
  const marks = await Promise.all(ids.map((key) => readStored(engine, [{ limit: MOVED, key }])));
  return ids.filter((_, index) => marks[index]?.[0] === 0);
}

/** Bans are stored by scope alone, so this limit has the quota's bans and none of its counters. */
function bansOf(quota: NamedLimit): NamedLimit {
  return { ...quota, per: 1, id: `${quota.scope}:quota:1`, durable: false };
}
