import { BANNED } from '../algorithms/counter.js';
import { invalid, OptionError } from '../base/errors.js';
import { suggest } from '../base/suggest.js';
import { isSlot } from '../limiter/charge.js';
import type { Engine } from '../limiter/engine.js';
import type { NamedLimit } from '../limiter/limit.js';
import type { LimitSettings } from '../limiter/limit-options.js';
import { chooseQuota, grant } from '../limiter/quotas/grants.js';
import { grantedLimit, sideLimit, withCapacity } from '../limiter/quotas/side-limits.js';
import { displayName } from '../metrics/watchers.js';
import { formatPeriod } from '../report/format.js';
import { counterId, type StoreAnswer } from '../stores/store.js';
import type { CallerCounters, CounterLookup, FoundCounter } from './target.js';

/** This identifies a counter that the caller may have used. */
export interface CounterRef {
  readonly limit: NamedLimit;
  readonly key: string;
  readonly tier?: string | undefined;
  readonly guessed: boolean;
  /** If true, the caller may have an anchor that `limit` lacks. */
  readonly isPlanUnknown?: boolean;
}

/**
 * Returns the actions on a caller's counters, or `undefined` if the caller has none. Global counters are shown beside
 * the caller's own, but they are changed only if the text asks for `global`.
 */
export function callerCountersOf(
  lookup: CounterLookup,
  engine: Engine,
  text: string,
  counters: { readonly shown: readonly CounterRef[]; readonly changed: readonly CounterRef[] },
): CallerCounters | undefined {
  const idOf = (counter: CounterRef): string => counterId({ ...counter, cost: 0 });
  const isAsked = ({ key }: CounterRef): boolean => (key === 'global') === (text === 'global');
  const own = distinct(counters.changed.filter(isAsked), idOf);
  const shown = distinct(counters.shown, (counter) => `${idOf(counter)} ${counter.tier}`).filter(
    (counter) => isAsked(counter) || counter.key === 'global',
  );
  const change = (kind: 'block' | 'reset', { limit, key }: CounterRef, cost = 0): unknown =>
    engine.change(kind, [{ limit, key, cost }]);
  // Requests in flight still hold their slots, so on a concurrent limit a reset only lifts the ban.
  const reset = (counter: CounterRef): unknown => change(isSlot({ ...counter, cost: 0 }) ? 'block' : 'reset', counter);
  const resetUsage = async (name: unknown): Promise<void> => {
    const nameOf = ({ limit }: CounterRef): string => displayName(lookup.name, limit.name);
    const named = own.filter((counter) => nameOf(counter) === name);
    if (named.length === 0) throw invalid('limit', name, suggest(name, [...new Set(own.map(nameOf))]));
    for (const counter of named) {
      // A store's reset also lifts the limit's ban, so that is put back.
      const leftMs = await banLeft(engine, counter.limit, counter.key);
      await Promise.all([reset(counter), leftMs > 0 && change('block', counter, leftMs)]);
    }
  };
  if (own.length === 0) return undefined;
  return {
    rule: lookup.name,
    keys: own.map(({ key }) => key),
    banGap: lookup.dryRun ? { reason: `${lookup.name} is a dry run, which refuses nobody.`, isTotal: true } : undefined,
    inspect: () => Promise.all(shown.map((counter) => read(lookup, engine, counter))),
    reset: (limit) => (limit === undefined ? Promise.all(own.map(reset)) : resetUsage(limit)),
    ban: (ms, skipsGuesses) =>
      Promise.all(
        own.map(async (counter) => {
          const isSkipped =
            skipsGuesses && counter.guessed && (await check(engine, counter.limit, counter.key)).inUse === 0;
          return isSkipped || change('block', counter, ms);
        }),
      ),
    grant: (name, amount, id) => {
      const asked = shown.filter(isAsked);
      const { scope } = chooseQuota(
        asked.map(({ limit }) => limit),
        name,
      );
      const [first, ...others] = asked.filter(({ limit }) => limit.scope === scope && limit.algorithm === 'quota') as [
        CounterRef,
        ...CounterRef[],
      ];
      if (others.some((other) => idOf(other) !== idOf(first)))
        throw new OptionError(
          "the quota's period differs by tier, and this caller's tier is not known here: give its API key as key",
        );
      return grant(engine, first.limit, { key: first.key, amount, id, knowsPeriod: !first.isPlanUnknown });
    },
  };
}

async function read(
  { name, dryRun }: CounterLookup,
  engine: Engine,
  { limit, key, tier, guessed, isPlanUnknown }: CounterRef,
): Promise<FoundCounter> {
  const isAsStored = isPlanUnknown && limit.algorithm === 'quota';
  const answer = await (isAsStored ? checkAsStored(engine, limit, key) : check(engine, limit, key));
  return {
    rule: name,
    limit: displayName(name, limit.name),
    key,
    tier: tier ?? null,
    terms: summarizeLimit(limit.settings),
    used: answer.inUse,
    remaining: answer.remaining,
    ...(limit.algorithm === 'quota' && { granted: answer.granted ?? 0 }),
    resetMs: answer.resetMs,
    bannedMs: answer.status === BANNED ? await banLeft(engine, limit, key) : 0,
    dryRun,
    degraded: answer.degraded,
    guessed,
    isPlanUnknown,
  };
}

async function check(engine: Engine, limit: NamedLimit, key: string): Promise<StoreAnswer> {
  return (await engine.check([{ limit, key, cost: 0 }]))[0] as StoreAnswer;
}

/** The limit is asked as if it were unlimited, since a key that is far over it may have a wait longer than its ban. */
export async function banLeft(engine: Engine, limit: NamedLimit, key: string): Promise<number> {
  const { status, retryAfterMs } = await check(engine, withCapacity(limit, Infinity), key);
  return status === BANNED ? retryAfterMs : 0;
}

/** Reads a quota in the period under which it was charged. Read under another anchor, it might seem to be unused. */
async function checkAsStored(engine: Engine, quota: NamedLimit, key: string): Promise<StoreAnswer> {
  const granted = await check(engine, grantedLimit(quota, { until: 0 }), key);
  const stored = sideLimit(quota, quota.scope, { until: 0, capacity: quota.capacity + granted.inUse });
  return { ...(await check(engine, stored, key)), granted: granted.inUse };
}

function distinct<Value>(values: readonly Value[], identify: (value: Value) => string): Value[] {
  return [...new Map(values.map((value) => [identify(value), value])).values()];
}

export function summarizeLimit({ algorithm, limit, per, period, burst }: LimitSettings): string {
  if (limit === Infinity) return 'unlimited';
  const amount = limit.toLocaleString('en');
  if (algorithm === 'concurrent') return `${amount} at a time`;
  const rate = `${amount} per ${period ?? formatPeriod(per)}`;
  return algorithm === 'token-bucket' && burst !== limit ? `${rate}, burst ${burst.toLocaleString('en')}` : rate;
}
