// Reads the usage records of a period from the store, and turns them into one row per key and quota.
import { invalid, OptionError } from '../../base/errors.js';
import { memoized } from '../../base/memo.js';
import { pause } from '../../base/next-task.js';
import type { ListedCounter } from '../../stores/store.js';
import { DAY_MS } from '../calendar.js';
import { tidy } from '../decision.js';
import type { Engine } from '../engine.js';
import {
  adoptedId,
  EVENT_KINDS,
  type EventKind,
  eventKey,
  keyOfEvent,
  parseEventScope,
  parseUsedScope,
  type UsedScope,
  usagePrefix,
  usedScope,
} from './scopes.js';

/** Rows are worked out this many at a time, between which other work runs. */
const ROWS_PER_TASK = 5000;
const CANNOT_LIST =
  'This store cannot list usage, because it has no index of its keys. Durable Objects hold one key each: read a key at a ' +
  'time, or use Redis or PostgreSQL. A backend of your own needs a list method';

export interface UsageRecord {
  /** The scope of the quota. */
  readonly quota: string;
  readonly key: string;
  readonly from: number;
  readonly to: number;
  /** The latest limit in the period, with all that was granted in it. */
  readonly allowance: number;
  readonly used: number;
  readonly overage: number;
}

/** What a key was served under one allowance. It has several in a period in which its plan changed. */
interface Segment {
  readonly scope: UsedScope;
  readonly used: number;
  readonly time: number;
}

type Events = Record<EventKind, Map<string, ListedCounter[]>>;

/** Validates the name of a period, which is the year, the month or the day on which it starts. */
export function readPeriodName(field: string, value: unknown): string | undefined {
  if (value === undefined) return undefined;
  const day = typeof value === 'string' && /^\d{4}(-\d\d){0,2}$/.test(value) ? new Date(value).toJSON() : null;
  if (day?.startsWith(value as string)) return value as string;
  throw invalid(field, value, 'use the month or the day on which it starts, such as 2027-01 or 2027-01-15');
}

/** Returns the records of the periods that start in `period`, or by default of those that include the present. */
export async function readUsage(engine: Engine, owner: string, period: string | undefined): Promise<UsageRecord[]> {
  const now = engine.clock.wallNow();
  const scopes = new Map<string, UsedScope>();
  const rows = new Map<string, Map<number, Segment>>();
  const keys = new Map<string, string>();
  const months = period === undefined ? recentMonths(now) : [period];
  const events: Events = { grant: new Map(), reset: new Map(), earlier: new Map(), opening: new Map() };
  const prefixes = [
    ...months.map((month) => usagePrefix(owner, 'used', month)),
    usagePrefix(owner, 'yearly', period),
    ...EVENT_KINDS.map((kind) => usagePrefix(owner, kind)),
  ];
  const kindOf = memoized((scope) => EVENT_KINDS.find((kind) => scope.startsWith(usagePrefix(owner, kind))) ?? 'used');
  for await (const page of listQuotas(engine, prefixes)) {
    for (const counter of page) {
      const { scope: text, key, used, time } = counter;
      const kind = kindOf(text);
      if (kind !== 'used') {
        addEvent(events[kind], counter);
        continue;
      }
      const scope = scopes.get(text) ?? parseUsedScope(text);
      scopes.set(text, scope);
      if (period === undefined && (now < scope.from || now >= scope.to)) continue;
      const id = `${scope.quota} ${scope.from} ${scope.to} ${key}`;
      rows.set(id, (rows.get(id) ?? new Map<number, Segment>()).set(scope.allowance, { scope, used, time }));
      keys.set(id, key);
    }
  }
  const records: UsageRecord[] = [];
  for (const [id, segments] of rows) {
    const record = summarize(keys.get(id) as string, [...segments.values()], events);
    if (records.push(record) % ROWS_PER_TASK === 0) await pause();
  }
  return records;
}

export function listQuotas(engine: Engine, prefixes: readonly string[]): AsyncIterable<readonly ListedCounter[]> {
  const pages = engine.store.listQuotas?.(prefixes, engine.givenClock);
  if (pages === undefined) throw new OptionError(CANNOT_LIST);
  return pages;
}

/** Returns the months in which a period of up to a month that includes `now` may have begun, in any time zone. */
function recentMonths(now: number): string[] {
  return [...new Set([-32, -16, 1].map((days) => new Date(now + days * DAY_MS).toISOString().slice(0, 7)))];
}

/** A store may list an event twice. */
function addEvent(events: Events[EventKind], event: ListedCounter): void {
  const id = `${parseEventScope(event.scope)} ${keyOfEvent(event.key)}`;
  const others = events.get(id) ?? [];
  if (!others.some(({ key }) => key === event.key)) events.set(id, [...others, event]);
}

function summarize(key: string, segments: Segment[], events: Events): UsageRecord {
  segments.sort((a, b) => a.time - b.time);
  const { quota, from, to, allowance } = (segments.at(-1) as Segment).scope;
  const amountsOf = (kind: EventKind): number[] =>
    events[kind].get(`${quota} ${key}`)?.flatMap(({ time, used }) => (time >= from && time < to ? used : [])) ?? [];
  const granted = sum(amountsOf('grant'));
  const earlier = Math.max(sum(amountsOf('earlier')), openingOf(key, segments, events.opening.get(`${quota} ${key}`)));
  const overage = overageOf(segments, granted, amountsOf('reset'), earlier);
  const used = sum(segments.map((segment) => segment.used));
  return { quota, key, from, to, allowance: allowance + granted, used: tidy(used), overage: tidy(overage) };
}

/** Returns the usage with which a key began the period. It has some if a new anchor or time zone has moved the period. */
function openingOf(key: string, segments: readonly Segment[], events: readonly ListedCounter[] | undefined): number {
  if (events === undefined) return 0;
  const amountOf = (id: string): number => events.find((event) => event.key === eventKey(key, id))?.used ?? 0;
  return Math.min(...segments.map(({ scope }) => amountOf(usedScope(scope)) - amountOf(adoptedId(usedScope(scope)))));
}

/**
 * Overage is usage beyond the allowance that held when it was served, so a move to a smaller plan creates none. It is
 * also never more than what lies beyond the final allowance, so a larger plan or a grant takes it back. A reset starts
 * the count again, and keeps the overage from before it.
 */
function overageOf(segments: readonly Segment[], granted: number, erased: readonly number[], earlier: number): number {
  const largest = Math.max(...segments.map(({ scope }) => scope.allowance)) + granted;
  const beforeResets = sum(erased.map((amount) => Math.max(0, amount - largest)));
  let counted = earlier - sum(erased);
  let overage = 0;
  let excess = 0;
  for (const { scope, used } of segments) {
    counted += used;
    excess = Math.max(0, counted - scope.allowance - granted);
    overage += Math.min(used, excess);
  }
  return beforeResets + Math.min(overage, excess);
}

function sum(amounts: readonly number[]): number {
  return amounts.reduce((total, amount) => total + amount, 0);
}
