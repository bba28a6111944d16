import { quietMs } from '../../algorithms/bans.js';
import { adjust, charge, check, precedesReset } from '../../algorithms/charge.js';
import { type Counter, createCounter } from '../../algorithms/counter.js';
import { emptyHistory } from '../../algorithms/history.js';
import { algorithms } from '../../algorithms/index.js';
import type { Receipt, StateSummary } from '../../algorithms/model.js';
import { restore } from '../../algorithms/restore.js';
import { MAX_CLOCK_SKEW_MS } from '../../algorithms/state.js';
import type { Clock } from '../../base/clock.js';
import type { Repayment } from '../outage/backlog.js';
import type { KnownUsage } from '../outage/known-usage.js';
import { answerFor, type Item, type Operation, type StoreAnswer } from '../store.js';
import { KeyRecord, type Times } from './key-record.js';
import { recordKey, repaidKey } from './keys.js';
import { PagedEntries } from './paged-entries.js';
import type { RecordView } from './view.js';

/** A week is long enough for any retry of a repayment. */
const REPAID_LIFE_MS = 604_800_000;
/** On the store's clock, a reset is kept this far apart from every charge, so that their order is never in doubt. */
const TICK_MS = 0.001;
const NO_ENTRIES = new PagedEntries([], 0, undefined);
const NO_STATE: StateSummary = { time: 0, used: 0, extra: 0, expiresAt: 0 };

/** An operation with what it takes to run it on records. It is plain data. */
export interface RecordCall {
  readonly operation: Operation;
  /** The key of each item's record. */
  readonly keys: readonly string[];
  readonly times: Times | undefined;
}

export interface CallResult {
  readonly answers: StoreAnswer[];
  /** The state of each item's counter after the call. It is filled in only for long limits, and never for a block. */
  readonly states: StateSummary[];
}

/** The calls of one batch run in order, and are written together. */
export interface RecordBatch {
  readonly calls: readonly RecordCall[];
  /** If this is set, the calls are a repayment, which counts only once. */
  readonly repayment?: Pick<Repayment, 'payer' | 'sequence'> | undefined;
}

interface OpenItem {
  readonly item: Item;
  readonly record: KeyRecord;
  readonly times: Times | undefined;
}

interface OpenCall {
  readonly operation: Operation;
  readonly items: readonly OpenItem[];
}

export function toRecordCall(operation: Operation, clock: Clock | undefined): RecordCall {
  const times = clock && { now: clock.now(), wallNow: clock.wallNow() };
  return { operation, keys: operation.items.map(recordKey), times };
}

/** Returns the keys of the records that a batch is sure to need. */
export function keysOf({ calls, repayment }: RecordBatch): string[] {
  const keys = new Set<string>(repayment && [repaidKey(repayment.payer)]);
  for (const call of calls) for (const key of call.keys) keys.add(key);
  return [...keys];
}

/** Records in `known` what a call's result shows of long limits. */
export function noteStates(
  known: KnownUsage,
  operation: Operation,
  clock: Clock | undefined,
  result: CallResult,
): void {
  result.states.forEach((state, index) => {
    const item = operation.items[index] as Item;
    if (item.limit.durable) known.note(item, clock, state);
  });
}

/** Runs a batch on a view. Counters that lack usage which is in `known` are restored first. */
export function runBatch(view: RecordView, { calls, repayment }: RecordBatch, known?: KnownUsage): CallResult[] {
  const runner = new BatchRunner(view, repayment && (isFirstTime(view, repayment) ? 'new' : 'repeated'));
  const opened = calls.map((call) => runner.open(call));
  if (known !== undefined) {
    for (const { items } of opened) for (const item of items) view.attempt(() => restoreLost(item, known));
  }
  // A call that lacks a record does not stop the others, so that one read fetches what they all lack.
  const results = opened.map((call) => view.attempt(() => runner.run(call)) as CallResult);
  runner.flush();
  return results;
}

function isFirstTime(view: RecordView, { payer, sequence }: Pick<Repayment, 'payer' | 'sequence'>): boolean {
  if (Number(view.get(repaidKey(payer))) >= sequence) return false;
  view.set(repaidKey(payer), String(sequence), REPAID_LIFE_MS, 86_400_000);
  return true;
}

class BatchRunner {
  private readonly view: RecordView;
  private readonly repayment: 'new' | 'repeated' | undefined;
  private readonly records = new Map<string, KeyRecord>();

  constructor(view: RecordView, repayment: BatchRunner['repayment']) {
    this.view = view;
    this.repayment = repayment;
  }

  /** Returns the call with its items' records. */
  open({ operation, keys, times }: RecordCall): OpenCall {
    const items = operation.items.map((item, index) => {
      const key = keys[index] as string;
      let record = this.records.get(key);
      if (record === undefined) {
        record = new KeyRecord(this.view, key, item.limit);
        record.nameAs(item.key);
        this.records.set(key, record);
      }
      return { item, record, times };
    });
    return { operation, items };
  }

  run({ operation: { kind, slot, mayBan }, items }: OpenCall): CallResult {
    if (kind === 'block') {
      for (const open of items) recordOf(open).ban(open.item.cost);
      return { answers: [], states: [] };
    }
    // These go one item at a time, because several items may have the same counter.
    if (kind === 'reset') return { answers: [], states: items.map((open) => reset(open, slot)) };
    if (kind === 'adjust') return { answers: [], states: items.map((open) => this.adjust(open)) };

    const counters = items.map(load);
    if (kind === 'charge') charge(counters, slot, mayBan);
    else counters.forEach(check);
    return {
      answers: items.map(({ item }, index) => answerFor(item.key, counters[index] as Counter)),
      states: items.map((open, index) => save(open, counters[index] as Counter)),
    };
  }

  flush(): void {
    for (const record of this.records.values()) record.flush();
  }

  private adjust(open: OpenItem): StateSummary {
    const counter = load(open);
    const { history } = recordOf(open);
    // What a reset has erased is neither refunded nor repaid.
    const isErased =
      history !== undefined &&
      (counter.cost < 0 || this.repayment === 'new') &&
      precedesReset(counter.receipt as Receipt, history.resetAt, history.resets);
    if (!isErased && this.repayment !== 'repeated') adjust(counter);
    return save(open, counter);
  }
}

function restoreLost(open: OpenItem, usage: KnownUsage): void {
  const { limit, key } = open.item;
  const known = limit.durable ? usage.get(limit.id, key) : undefined;
  const record = recordOf(open);
  if (known === undefined || !(known.inDoubt || record.mayLackUsageOf(known.time))) return;
  const counter = load(open);
  const history = { ...(record.history ?? emptyHistory()) };
  counter.changed = restore(counter, record.hasCounter, known, history);
  if (counter.changed) record.setHistory(history, counter.expiresAt);
  record.save(counter);
}

/** `resets` is the reset's number within its process. */
function reset(open: OpenItem, resets: number): StateSummary {
  const { algorithm, durable, per } = open.item.limit;
  const { now, time, expiresAt } = load(open);
  const record = recordOf(open);
  const resetAt = open.times === undefined ? justAfter(time, now) : now;
  // An instance may know a long limit's counter that the store has lost. No such state outlasts two periods.
  const until = durable && expiresAt <= now ? now + 2 * per : expiresAt;
  // A slot is freed by its id, so it needs no record of the reset.
  if (until > now && algorithm !== 'concurrent') record.setHistory({ resetAt, resets }, until);
  record.removeCounter();
  record.ban(0);
  return { time: resetAt, used: 0, extra: 0, expiresAt: now + 2 * per };
}

function load(open: OpenItem): Counter {
  const { limit, cost, receipt } = open.item;
  const record = recordOf(open);
  const counter = createCounter(limit, algorithms[limit.algorithm], NO_ENTRIES);
  const resetAt = open.times === undefined ? record.history?.resetAt : undefined;
  counter.now = resetAt === undefined ? record.now : justAfter(resetAt, record.now);
  counter.cost = cost;
  counter.receipt = receipt;
  counter.banMs = record.banLeft;
  counter.offences = record.offences;
  record.load(counter);
  return counter;
}

function save(open: OpenItem, counter: Counter): StateSummary {
  const record = recordOf(open);
  record.save(counter);
  if (counter.banStarted) record.ban(counter.banMs, counter.offences, quietMs(counter.params));
  const { time, used, extra, expiresAt } = counter;
  return open.item.limit.durable ? { time, used, extra, expiresAt } : NO_STATE;
}

/** Several items may share a record, so it is turned to this item's limit and clock before each use. */
function recordOf({ item, record, times }: OpenItem): KeyRecord {
  return record.select(item.limit, times);
}

/** Returns `now`, or the moment after `time` if `now` is not later. A time from a wrong clock is ignored. */
function justAfter(time: number, now: number): number {
  return now > time || time - now > MAX_CLOCK_SKEW_MS ? now : time + TICK_MS;
}
