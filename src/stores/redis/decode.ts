import { charge, chargePlain } from '../../algorithms/charge.js';
import { type Counter, createCounter } from '../../algorithms/counter.js';
import { algorithms } from '../../algorithms/index.js';
import type { StateSummary } from '../../algorithms/model.js';
import { EntryRing } from '../memory/entry-ring.js';
import type { KnownUsage } from '../outage/known-usage.js';
import type { StoreCall } from '../outage/link.js';
import { answerFor, type Item, type StoreAnswer } from '../store.js';
import type { Batch, BatchStep, StepItem } from './batch.js';
import { type ResetEntry, readResetEntry } from './reset-log.js';
import * as wire from './wire.js';

const TIME_BYTES = 8;
const STATES = wire.STATES.charCodeAt(0);
const ANSWERS = wire.ANSWERS.charCodeAt(0);
const ADJUSTED = wire.ADJUSTED.charCodeAt(0);
const FLEET = wire.FLEET.charCodeAt(0);

/** The reusable counters for a run, indexed by its number of items. */
const counterSets: Counter[][] = [];

export interface Checkpoint {
  readonly time: number;
  readonly serial: number;
}

/** The answer to a heartbeat. */
export interface FleetStatus {
  readonly instances: number;
  readonly resets: readonly ResetEntry[];
}

type Deliver = (call: StoreCall, answers: StoreAnswer[]) => void;

/** Returns the time on Redis's clock, in milliseconds. */
export function timeOfReply(reply: Buffer): number {
  return reply.readDoubleLE(0);
}

/** Whether the batch reached Redis after its deadline, and so changed nothing. */
export function cameTooLate(reply: Buffer): boolean {
  return reply.length === TIME_BYTES;
}

/** Returns the checkpoint that the batch found. It is all zeros if there was none. */
export function checkpointIn(reply: Buffer): Checkpoint {
  return { time: reply.readDoubleLE(TIME_BYTES), serial: reply.readDoubleLE(TIME_BYTES + 8) };
}

/** Delivers each call's answers, and records the new state of each long limit's counter in `known`. */
export function decode(
  batch: Batch,
  reply: Buffer,
  known: KnownUsage | undefined,
  deliver: Deliver,
): FleetStatus | undefined {
  const reader = new ReplyReader(reply, known, deliver);
  for (const step of batch.steps) reader.readStep(step);
  return reader.fleet;
}

class ReplyReader {
  fleet: FleetStatus | undefined = undefined;
  private readonly reply: Buffer;
  private readonly view: DataView;
  private readonly now: number;
  private readonly known: KnownUsage | undefined;
  private readonly deliver: Deliver;
  private at = TIME_BYTES + wire.CHECKPOINT_BYTES;
  /** How many more runs share the last marker. */
  private runsLeft = 0;

  constructor(reply: Buffer, known: KnownUsage | undefined, deliver: Deliver) {
    this.reply = reply;
    this.view = new DataView(reply.buffer, reply.byteOffset, reply.length);
    this.now = timeOfReply(reply);
    this.known = known;
    this.deliver = deliver;
  }

  readStep(step: BatchStep): void {
    const marker = this.runsLeft > 0 ? STATES : this.view.getUint8(this.at++);
    if (marker === STATES) {
      this.runsLeft = (this.runsLeft || this.view.getUint8(this.at++)) - 1;
      this.replayRun(step);
    } else if (marker === ANSWERS) {
      const start = this.at;
      // If a run's key is banned, all its calls get the same answers. Each call gets its own copy.
      for (const call of step.calls) {
        this.at = start;
        this.deliver(
          call,
          step.items.map(({ item }) => this.readAnswer(item, call)),
        );
      }
    } else if (marker === FLEET) {
      const instances = this.number();
      this.fleet = { instances, resets: Array.from({ length: this.number() }, () => this.readResetEntry()) };
    } else {
      for (const call of step.calls) this.finishChange(step, call, marker === ADJUSTED);
    }
  }

  /** Calculates a run's answers from the state that Redis found, with the same arithmetic that Redis ran. */
  private replayRun({ items, calls }: BatchStep): void {
    counterSets[items.length] ??= items.map(({ item }) =>
      createCounter(item.limit, algorithms[item.limit.algorithm], new EntryRing()),
    );
    const counters = counterSets[items.length] as Counter[];
    for (let i = 0; i < items.length; i++) {
      const { item, time } = items[i] as StepItem;
      const counter = counters[i] as Counter;
      counter.params = item.limit;
      counter.algorithm = algorithms[item.limit.algorithm];
      counter.cost = item.cost;
      counter.now = time === wire.SERVER_TIME ? this.now : time;
      this.readState(counter);
    }
    const first = counters[0] as Counter;
    const isPlain = items.length === 1 && first.params.algorithm !== 'leaky-bucket';
    first.delayMs = 0;
    for (const call of calls) {
      if (isPlain) chargePlain(first);
      else charge(counters, 0, false);
      const answers = new Array<StoreAnswer>(items.length);
      for (let i = 0; i < items.length; i++)
        answers[i] = answerFor((items[i] as StepItem).item.key, counters[i] as Counter);
      this.deliver(call, answers);
    }
    for (let i = 0; i < items.length; i++) {
      const { item } = items[i] as StepItem;
      if (item.limit.durable) this.known?.note(item, (calls[0] as StoreCall).clock, counters[i] as Counter);
    }
  }

  private finishChange({ kind, items }: BatchStep, call: StoreCall, hasStates: boolean): void {
    for (const { item, time } of items) {
      if (hasStates) this.noteState(item, call);
      else if (kind === wire.RESET && item.limit.durable) {
        this.known?.noteReset(item, call.clock, time === wire.SERVER_TIME ? this.now : time);
      }
    }
    this.deliver(call, []);
  }

  private readAnswer(item: Item, call: StoreCall): StoreAnswer {
    const answer = {
      status: this.number(),
      inUse: this.number(),
      remaining: this.number(),
      resetMs: this.number(),
      retryAfterMs: this.number(),
      delayMs: this.number(),
      at: this.number(),
      mark: this.number(),
      key: item.key,
      degraded: false,
    };
    this.noteState(item, call);
    return answer;
  }

  private noteState(item: Item, { clock }: StoreCall): void {
    if (!item.limit.durable) return;
    const state = { time: 0, used: 0, extra: 0, expiresAt: 0 };
    this.readState(state);
    this.known?.note(item, clock, state);
  }

  private readState(state: StateSummary): void {
    state.time = this.number();
    state.used = this.number();
    state.extra = this.number();
    state.expiresAt = this.number();
  }

  private readResetEntry(): ResetEntry {
    const length = this.number();
    this.at += length;
    return readResetEntry(this.reply.subarray(this.at - length, this.at));
  }

  private number(): number {
    this.at += 8;
    return this.view.getFloat64(this.at - 8, true);
  }
}
