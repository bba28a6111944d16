// A quota can have usage that its record lacks, because it was counted before usage was recorded.
import { mapInSteps } from '../../base/in-steps.js';
import type { Engine } from '../../limiter/engine.js';
import type { NamedLimit } from '../../limiter/limit.js';
import { eventItem, type QuotaCounter, readStored } from '../../limiter/quotas/events.js';
import { adoptedId, adoptedScope, ownerOf, parseUsedScope, usagePrefix } from '../../limiter/quotas/scopes.js';
import { sideLimit, spanAt, usedLimit } from '../../limiter/quotas/side-limits.js';
import { listQuotas } from '../../limiter/quotas/usage-report.js';
import type { Rule } from '../../rules/rule.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { createOperation, type Item } from '../../stores/store.js';

const FOR_EVER = Date.UTC(2200, 0, 1);

/**
 * Enters in the record what the policy's callers had used of their quotas before there was one. It is done once for
 * each quota in a store, and is safe while other instances take traffic or do the same. Rejects if the store fails.
 */
export async function adoptEarlierUsage({ rules, callers, engine }: RuleSet): Promise<void> {
  if (callers.byName.size === 0 || engine.store.listQuotas === undefined) return;
  for (const rule of rules) {
    for (const quota of callerQuotasOf(rule)) {
      const [isDone] = await readStored(engine, [markerOf(quota)]);
      if (isDone) continue;
      const recordsByKey = await listRecords(engine, quota);
      await mapInSteps([...callers.byName.values()], async (caller) => {
        const limit = rule.quotasOf(caller).find(({ scope }) => scope === quota.scope);
        const key = caller.key as string;
        if (limit !== undefined) await adopt(engine, { limit, key }, recordsByKey.get(key) ?? []);
      });
      await markAdopted(engine, quota);
    }
  }
}

/** Notes that all of a quota's usage is in the record, under this name or another. */
export async function markAdopted(engine: Engine, quota: NamedLimit): Promise<void> {
  await engine.send(createOperation('charge', [markerOf(quota)]));
}

/** Returns one of the rule's quotas for known callers under each name. */
function callerQuotasOf({ tiers }: Rule): Iterable<NamedLimit> {
  const limits = (tiers?.all(undefined) ?? []).flatMap(([, tier]) => tier.map(({ callerLimit }) => callerLimit));
  return new Map(limits.filter(({ algorithm }) => algorithm === 'quota').map((quota) => [quota.scope, quota])).values();
}

/** Returns the scopes under which each key has a record of this quota. */
async function listRecords(engine: Engine, quota: NamedLimit): Promise<Map<string, string[]>> {
  const scopes = new Map<string, string[]>();
  const owner = ownerOf(quota.scope);
  for await (const page of listQuotas(engine, [usagePrefix(owner, 'used'), usagePrefix(owner, 'yearly')])) {
    for (const { scope, key } of page) {
      if (parseUsedScope(scope).quota === quota.scope) scopes.set(key, [...(scopes.get(key) ?? []), scope]);
    }
  }
  return scopes;
}

/** The counter and its record are read in one operation, so traffic does not change the difference between them. */
async function adopt(engine: Engine, { limit, key }: QuotaCounter, recordedUnder: readonly string[]): Promise<void> {
  const span = spanAt(limit, engine.clock.wallNow());
  const record = { limit: usedLimit(limit, span), key };
  // The difference may be in one of those other records, and must not be billed twice.
  if (recordedUnder.some((scope) => scope !== record.limit.scope)) return;
  const [counted = 0, recorded = 0] = await readStored(engine, [{ limit, key }, record]);
  if (counted - recorded < 1e-9) return;
  const once = { ...markerOf(limit, span.to), key };
  const amount = counted - recorded;
  const event = eventItem(
    limit,
    { kind: 'opening', key, amount, id: adoptedId(record.limit.scope) },
    engine.clock.wallNow(),
  );
  await engine.send(createOperation('charge', [once, event, { ...record, cost: amount }]));
}

function markerOf(quota: NamedLimit, until: number = FOR_EVER): Item & QuotaCounter {
  return {
    limit: sideLimit(quota, adoptedScope(quota.scope), { until, capacity: 1, isExact: true }),
    key: 'global',
    cost: 1,
  };
}
