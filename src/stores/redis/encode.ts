import type { Receipt } from '../../algorithms/model.js';
import type { Batch } from './batch.js';
import * as wire from './wire.js';

// Upper bounds, with what may follow each part.
const HEADER_BYTES = 12;
const TERMS_BYTES = 61 + 32;
const STEP_BYTES = 11 + 2;
const ITEM_BYTES = 20 + 24;

/** The script's first argument, as ./wire.ts lays it out. */
export function encode({ terms, steps, items: itemCount }: Batch, deadline: number): Buffer {
  const buffer = Buffer.allocUnsafe(
    HEADER_BYTES + terms.size * TERMS_BYTES + steps.length * STEP_BYTES + itemCount * ITEM_BYTES,
  );
  let at = buffer.writeDoubleLE(deadline, 0);
  at = buffer.writeUInt16LE(terms.size, at);
  at = buffer.writeUInt16LE(steps.length, at);

  for (const [limit, { banIndex, keyOffset }] of terms) {
    const { algorithm, rate, per, capacity, maxCost, scale, slack, ban, calendar } = limit;
    at = buffer.writeUInt8(wire.ALGORITHM_CODES.indexOf(algorithm), at);
    at = buffer.writeUInt16LE(banIndex, at);
    at = buffer.writeInt16LE(keyOffset, at);
    for (const figure of [rate, per, capacity, maxCost, scale, slack, ban]) at = buffer.writeDoubleLE(figure, at);
    for (const boundary of calendar) at = buffer.writeDoubleLE(boundary, at);
  }

  for (const { kind, items, calls, figure, keyIndex } of steps) {
    at = buffer.writeUInt8(kind, at);
    at = buffer.writeUInt16LE(items.length, at);
    at = buffer.writeDoubleLE(kind === wire.RUN ? calls.length : figure, at);
    if (keyIndex > 0) at = buffer.writeUInt16LE(keyIndex, at);
    for (const { item, termsIndex, counter, time } of items) {
      at = buffer.writeUInt16LE(termsIndex, at);
      at = buffer.writeUInt16LE(counter.keyIndex, at);
      at = buffer.writeDoubleLE(item.cost, at);
      at = buffer.writeDoubleLE(time, at);
      if (kind !== wire.ADJUST) continue;
      const receipt = item.receipt as Receipt;
      at = buffer.writeDoubleLE(receipt.time, at);
      at = buffer.writeDoubleLE(receipt.cost, at);
      at = buffer.writeDoubleLE(receipt.mark, at);
    }
  }
  return buffer.subarray(0, at);
}
