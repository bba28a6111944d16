import { charge } from '../../algorithms/charge.js';
import { algorithms } from '../../algorithms/index.js';
import { createMeter, type Meter } from '../../algorithms/meter.js';
import { Ring } from '../memory/ring.js';
import { answerFor, type StoreAnswer } from '../store.js';
import type { Batch, Call, Step, StepItem } from './batch.js';
import * as wire from './wire.js';

const TIME_BYTES = 8;
const ANSWER_BYTES = 64;
const STATES = wire.STATES.charCodeAt(0);
const ANSWERS = wire.ANSWERS.charCodeAt(0);
const NUMBER = wire.NUMBER.charCodeAt(0);

/** The meters for a run of n items, which serve every reply. */
const meterSets: Meter[][] = [];

/** Redis's time, in milliseconds. */
export function timeOfReply(reply: Buffer): number {
  return reply.readDoubleLE(0);
}

/** Whether the batch reached Redis after its deadline, and so changed nothing. */
export function cameTooLate(reply: Buffer): boolean {
  return reply.length === TIME_BYTES;
}

/** Hands each call of the batch its answers. Returns the count from a heartbeat, if there was one. */
export function decode(batch: Batch, reply: Buffer, deliver: (call: Call, answers: StoreAnswer[]) => void): number {
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length);
  const now = timeOfReply(reply);
  let count = 0;
  let at = TIME_BYTES;
  let runsLeft = 0;
  for (const step of batch.steps) {
    const marker = runsLeft > 0 ? STATES : view.getUint8(at++);
    if (marker === STATES) {
      runsLeft = (runsLeft || view.getUint8(at++)) - 1;
      replay(step, view, at, now, deliver);
      at += step.items.length * wire.STATE_BYTES;
    } else if (marker === ANSWERS) {
      const start = at;
      for (const call of step.calls)
        deliver(
          call,
          step.items.map(({ item }, i) => readAnswer(view, start + i * ANSWER_BYTES, item.key)),
        );
      at += step.items.length * ANSWER_BYTES;
    } else if (marker === NUMBER) {
      count = view.getFloat64(at, true);
      at += 8;
    } else {
      for (const call of step.calls) deliver(call, []);
    }
  }
  return count;
}

/** Works out a run's answers from the state that Redis found, by the arithmetic that Redis ran. */
function replay(
  { items, calls }: Step,
  view: DataView,
  start: number,
  now: number,
  deliver: (call: Call, answers: StoreAnswer[]) => void,
): void {
  meterSets[items.length] ??= items.map(({ item }) =>
    createMeter(item.limit, algorithms[item.limit.algorithm], new Ring()),
  );
  const meters = meterSets[items.length] as Meter[];
  for (let i = 0, at = start; i < items.length; i++, at += wire.STATE_BYTES) {
    const { item, time } = items[i] as StepItem;
    const meter = meters[i] as Meter;
    meter.terms = item.limit;
    meter.algorithm = algorithms[item.limit.algorithm];
    meter.cost = item.cost;
    meter.now = time === wire.SERVER_TIME ? now : time;
    meter.time = view.getFloat64(at, true);
    meter.used = view.getFloat64(at + 8, true);
    meter.extra = view.getFloat64(at + 16, true);
    meter.expiresAt = view.getFloat64(at + 24, true);
  }
  const answerOf = ({ item }: StepItem, i: number): StoreAnswer => answerFor(item.key, meters[i] as Meter);
  for (const call of calls) {
    charge(meters, 0, false);
    deliver(call, items.map(answerOf));
  }
}

function readAnswer(view: DataView, start: number, key: string): StoreAnswer {
  const figure = (index: number): number => view.getFloat64(start + 8 * index, true);
  return {
    status: figure(0),
    inUse: figure(1),
    remaining: figure(2),
    resetMs: figure(3),
    retryAfterMs: figure(4),
    delayMs: figure(5),
    at: figure(6),
    mark: figure(7),
    key,
    degraded: false,
  };
}
