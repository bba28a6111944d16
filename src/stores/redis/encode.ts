import type { Receipt } from '../../algorithms/model.js';
import { keepsEntries } from '../../algorithms/state.js';
import type { KnownUsage } from '../outage/known-usage.js';
import type { Item, Limit } from '../store.js';
import type { Batch, BatchStep, ParamsEntry, StepItem } from './batch.js';
import * as wire from './wire.js';

// These are upper bounds on the size of each part, including what may follow it.
const HEADER_BYTES = 25;
const PARAMS_BYTES = 63 + 72 + 32;
const STEP_BYTES = 11 + 10;
const ITEM_BYTES = 20 + wire.KNOWN_BYTES + 32;

const NOTHING_KNOWN = { inDoubt: false, time: NaN, used: 0, extra: 0, expiresAt: 0 };

/** Writes little-endian numbers in turn. A DataView does that several times as fast as a Buffer's own methods. */
class Writer {
  private readonly buffer: Buffer;
  private readonly view: DataView;
  private at = 0;

  constructor(maxBytes: number) {
    this.buffer = Buffer.allocUnsafe(maxBytes);
    this.view = new DataView(this.buffer.buffer, this.buffer.byteOffset, maxBytes);
  }

  byte(value: number): void {
    this.view.setUint8(this.at++, value);
  }

  /** The value may be signed or unsigned. */
  short(value: number): void {
    this.view.setUint16(this.at, value, true);
    this.at += 2;
  }

  double(value: number): void {
    this.view.setFloat64(this.at, value, true);
    this.at += 8;
  }

  written(): Buffer {
    return this.buffer.subarray(0, this.at);
  }
}

/** Returns the script's first argument, in the layout that ./wire.ts describes. */
export function encode(batch: Batch, deadline: number, serial: number, known: KnownUsage): Buffer {
  const { params, steps, items } = batch;
  const out = new Writer(HEADER_BYTES + params.size * PARAMS_BYTES + steps.length * STEP_BYTES + items * ITEM_BYTES);
  const series = inSeries(steps);
  out.byte(scriptCopyFor(batch));
  out.double(deadline);
  out.double(serial);
  out.short(batch.checkpointIndex);
  out.short(batch.resetLogIndex);
  out.short(params.size);
  out.short(series.length);
  for (const [limit, entry] of params) writeParams(out, limit, entry);
  for (const like of series) {
    const first = like[0] as BatchStep;
    const { kind, keyIndex } = first;
    out.byte(kind);
    out.short(first.items.length);
    out.double(kind === wire.RUN ? like.length : first.argument);
    if (keyIndex > 0) out.short(keyIndex);
    if (kind === wire.HEARTBEAT) out.double(batch.resetLogFrom);
    for (const item of first.items) writeItem(out, kind, item, known);
    if (kind !== wire.RUN) continue;
    for (const { calls } of like) out.byte(calls.length);
    for (const run of like) for (const { item } of run.items) writeKnown(out, item, known);
  }
  return out.written();
}

function writeParams(out: Writer, limit: Limit, { banIndex, keyOffset }: ParamsEntry): void {
  const { algorithm, rate, per, capacity, maxCost, scale, slack, ban, laterBans, calendar } = limit;
  out.byte(wire.ALGORITHM_CODES.indexOf(algorithm));
  out.byte(limit.durable ? wire.DURABLE : limit.countsUnsettled ? wire.COUNTS_UNSETTLED : 0);
  out.short(banIndex);
  out.short(keyOffset);
  for (const value of [rate, per, capacity, maxCost, scale, slack, ban]) out.double(value);
  out.byte(laterBans.length);
  for (const length of laterBans) out.double(length);
  for (const boundary of calendar) out.double(boundary);
}

function writeItem(out: Writer, kind: number, stepItem: StepItem, known: KnownUsage): void {
  const { item, paramsIndex, counter, time, entryIndex } = stepItem;
  out.short(paramsIndex);
  out.short(counter.keyIndex);
  out.double(item.cost);
  out.double(time);
  if (kind === wire.ADJUST) writeReceipt(out, item.receipt as Receipt);
  if (entryIndex > 0) out.short(entryIndex);
  else if (kind !== wire.RUN) writeKnown(out, item, known);
}

function writeReceipt(out: Writer, receipt: Receipt): void {
  out.double(receipt.time);
  out.double(receipt.cost);
  out.double(receipt.mark);
  out.double(receipt.resets ?? Infinity);
}

/**
 * A specialised copy of the script takes one limit, and one item in each step. The steps must be runs, unless the limit
 * keeps entries and so has none.
 */
function scriptCopyFor({ params, steps }: Batch): number {
  if (params.size !== 1) return wire.GENERAL;
  const { algorithm } = params.keys().next().value as Limit;
  const takesRuns = !keepsEntries(algorithm);
  const fits = steps.every(({ kind, items }) => items.length === 1 && (kind === wire.RUN) === takesRuns);
  return fits ? wire.ALGORITHM_CODES.indexOf(algorithm) : wire.GENERAL;
}

/** Writes the KNOWN part of an item of a durable limit. */
function writeKnown(out: Writer, { limit, key }: Item, usage: KnownUsage): void {
  if (!limit.durable) return;
  const known = usage.get(limit.id, key) ?? NOTHING_KNOWN;
  out.double(known.inDoubt ? Infinity : known.time);
  out.double(known.time);
  out.double(known.used);
  out.double(known.extra);
  out.double(known.expiresAt);
}

/** Groups consecutive runs that differ only in their keys, so that Redis parses their items once. */
function inSeries(steps: readonly BatchStep[]): BatchStep[][] {
  const series: BatchStep[][] = [];
  steps.forEach((step, index) => {
    if (index > 0 && follows(step, steps[index - 1] as BatchStep)) series.at(-1)?.push(step);
    else series.push([step]);
  });
  return series;
}

function follows({ kind, items }: BatchStep, before: BatchStep): boolean {
  if (kind !== wire.RUN || before.kind !== wire.RUN || items.length !== before.items.length) return false;
  return items.every(({ paramsIndex, item, time, counter }, index) => {
    const other = before.items[index] as StepItem;
    const isAlike = paramsIndex === other.paramsIndex && item.cost === other.item.cost && time === other.time;
    return isAlike && counter.keyIndex === other.counter.keyIndex + items.length;
  });
}
