// When a quota or a caller is renamed, its usage is added to the counter of the new name. The old counter stays, because
// other instances go on charging it until they reload too. Two more counters beside it say how much of it has been moved
// out, and how much of that has come back, so that each unit is moved once however often and wherever this runs.
import { RETRY_HINT_MS } from '../../algorithms/charge.js';
import { FITS, OVER } from '../../algorithms/counter.js';
import { RejectedError } from '../../base/errors.js';
import { mapInSteps } from '../../base/in-steps.js';
import { tidy } from '../../limiter/decision.js';
import type { Engine } from '../../limiter/engine.js';
import type { NamedLimit } from '../../limiter/limit.js';
import { checkStored, eventItem, type QuotaCounter, readStored } from '../../limiter/quotas/events.js';
import { type EventKind, eventScope, movedScope } from '../../limiter/quotas/scopes.js';
import { grantedLimit, sideLimit } from '../../limiter/quotas/side-limits.js';
import { listQuotas } from '../../limiter/quotas/usage-report.js';
import { createOperation, type Item, type StoreAnswer } from '../../stores/store.js';
import { markAdopted } from './earlier-usage.js';

/** Moves every key's usage and grants to a renamed quota. What was served stays in the record under the old name. */
export async function moveQuota(engine: Engine, from: NamedLimit, to: NamedLimit): Promise<void> {
  if (to.settings.keep !== undefined) {
    await markAdopted(engine, to);
    // The grants keep their ids, so that a retry under the new name still adds nothing.
    const grantsOf = (quota: NamedLimit): NamedLimit =>
      sideLimit(quota, eventScope(quota.scope, 'grant'), { until: 0 });
    await engine.copyUsage(grantsOf(from), grantsOf(to));
  }
  const moveAll = async (source: NamedLimit, target: NamedLimit, kind?: EventKind): Promise<void> => {
    for await (const page of listQuotas(engine, [source.scope])) {
      await mapInSteps(
        page.filter(({ scope }) => scope === source.scope),
        ({ key }) => moveCounter(engine, { limit: source, key }, { limit: target, key }, kind && { quota: to, kind }),
      );
    }
  };
  await moveAll(grantedLimit(from), grantedLimit(to));
  await moveAll(from, to, 'earlier');
}

/** Moves the usage and grants of one quota from one key to another. */
export async function moveKey(engine: Engine, quota: NamedLimit, from: string, to: string): Promise<void> {
  for (const [limit, kind] of [
    [grantedLimit(quota), 'grant'],
    [quota, 'earlier'],
  ] as const) {
    await moveCounter(engine, { limit, key: from }, { limit, key: to }, { quota, kind });
  }
}

/** If `event` is given and its quota has a record, the amount is entered there in the same operation. */
async function moveCounter(
  engine: Engine,
  from: QuotaCounter,
  to: QuotaCounter,
  event: { quota: NamedLimit; kind: EventKind } | undefined,
): Promise<void> {
  const [fromOut, fromBack, toOut, toBack] = [...markersOf(from), ...markersOf(to)];
  const answers = await checkStored(engine, [from, fromOut, fromBack]);
  const [used = 0, out = 0, back = 0] = answers.map(({ inUse }) => inUse);
  const amount = tidy(used - out + back);
  if (amount <= 0) return;
  // After a rename back, the target still holds what was moved out of it.
  const [targetOut = 0, targetBack = 0] = await readStored(engine, [toOut, toBack]);
  const returned = Math.min(amount, tidy(targetOut - targetBack));
  const added = amount - returned;
  const { at, resetMs } = answers[0] as StoreAnswer;
  const charge = ({ limit, key }: QuotaCounter, cost: number, capacity = Infinity): Item => ({
    limit: sideLimit(limit, limit.scope, { until: at + resetMs, capacity, isExact: true }),
    key,
    cost,
  });
  // The marker has room for this amount only once, so of two instances that move it at the same time one is denied.
  const items = [charge(fromOut, amount, out + amount)];
  if (returned > 0) items.push(charge(toBack, returned));
  if (added > 0) items.push(charge(to, added));
  if (added > 0 && event?.quota.settings.keep !== undefined)
    items.push(eventItem(event.quota, { kind: event.kind, key: to.key, amount: added }, engine.clock.wallNow()));
  const results = await engine.send(createOperation('charge', items));
  if (results[0]?.status === OVER) return moveCounter(engine, from, to, event);
  if (results.some(({ status }) => status !== FITS)) throw new RejectedError('store-unavailable', RETRY_HINT_MS);
}

function markersOf({ limit, key }: QuotaCounter): [out: QuotaCounter, back: QuotaCounter] {
  const marker = (way: 'out' | 'back'): QuotaCounter => ({
    limit: sideLimit(limit, movedScope(limit.scope, way)),
    key,
  });
  return [marker('out'), marker('back')];
}
