import { isPlain, keepsEntries } from '../../algorithms/index.js';
import type { Clock } from '../../base/clock.js';
import { type Item, type Limit, type Operation, type StoreAnswer, timeFor } from '../store.js';
import { type KeySpace, keySuffix } from './keys.js';
import * as wire from './wire.js';

/** One operation on its way to Redis. */
export interface Call {
  readonly operation: Operation;
  readonly clock: Clock | undefined;
  readonly resolve: (answers: StoreAnswer[]) => void;
  readonly reject: (error: unknown) => void;
}

export interface StepItem {
  readonly item: Item;
  readonly termsIndex: number;
  readonly counter: Counter;
  readonly time: number;
}

export interface Step {
  readonly kind: number;
  readonly items: readonly StepItem[];
  /** Several only in a run. */
  readonly calls: Call[];
  /** A run's is the count of its calls. */
  readonly figure: number;
  /** The key that a `ONCE` or `HEARTBEAT` works on. */
  readonly keyIndex: number;
}

interface Counter {
  readonly keyIndex: number;
  lastStep: Step | undefined;
}

export interface TermsEntry {
  readonly index: number;
  readonly banIndex: number;
  readonly keyOffset: number;
  readonly prefix: string;
  /** Shared by the limits that have one id. */
  readonly counters: Map<string, Counter>;
}

const KINDS = { check: wire.CHECK, adjust: wire.ADJUST, block: wire.BLOCK, reset: wire.RESET };

/** The operations of one script call. Each key appears once, and like charges of one key become one step. */
export class Batch {
  readonly keys: string[] = [];
  readonly steps: Step[] = [];
  readonly terms = new Map<Limit, TermsEntry>();
  /** Items in its steps, which is what Redis's time follows. */
  items = 0;
  calls = 0;
  private readonly space: KeySpace;

  constructor(space: KeySpace) {
    this.space = space;
  }

  add(call: Call): void {
    const { kind, items, mayBan, slot } = call.operation;
    const isRun = kind === 'charge' && items.every(isPlainItem);
    this.calls++;
    const run = isRun ? this.runToJoin(call) : undefined;
    if (run !== undefined) {
      run.calls.push(call);
      return;
    }
    const stepKind = kind !== 'charge' ? KINDS[kind] : isRun ? wire.RUN : mayBan ? wire.CHARGE_OR_BAN : wire.CHARGE;
    const step: Step = {
      kind: stepKind,
      items: items.map((item) => this.place(item, call.clock)),
      calls: [call],
      figure: slot,
      keyIndex: 0,
    };
    for (const { counter } of step.items) counter.lastStep = step;
    this.items += items.length;
    this.steps.push(step);
  }

  /** Adds a `ONCE` or a `HEARTBEAT`. */
  addKeyed(kind: number, key: string, figure: number): void {
    this.steps.push({ kind, items: [], calls: [], figure, keyIndex: this.keys.push(key) });
  }

  /** The run of the very same charge, if nothing has touched its keys since. */
  private runToJoin({ operation: { items }, clock }: Call): Step | undefined {
    const first = items[0] as Item;
    const step = this.terms.get(first.limit)?.counters.get(first.key)?.lastStep;
    if (step?.kind !== wire.RUN || step.items.length !== items.length) return undefined;
    for (let i = 0; i < items.length; i++) {
      const { limit, key, cost } = items[i] as Item;
      const { item, counter, time } = step.items[i] as StepItem;
      if (limit !== item.limit || key !== item.key || cost !== item.cost) return undefined;
      if (counter.lastStep !== step || time !== timeOf(limit, clock)) return undefined;
    }
    return step;
  }

  private place(item: Item, clock: Clock | undefined): StepItem {
    const { limit, key } = item;
    const { index, prefix, counters } = this.terms.get(limit) ?? this.addTerms(limit);
    let counter = counters.get(key);
    if (counter === undefined) {
      const suffix = keySuffix(key);
      counter = { keyIndex: this.keys.push(prefix + suffix), lastStep: undefined };
      if (keepsEntries(limit.algorithm)) this.keys.push(`${prefix}+${suffix}`);
      counters.set(key, counter);
    }
    return { item, termsIndex: index, counter, time: timeOf(limit, clock) };
  }

  private addTerms(limit: Limit): TermsEntry {
    const prefix = this.space.counters(limit);
    const bans = this.space.bans(limit);
    let twin: TermsEntry | undefined;
    for (const [other, entry] of this.terms) {
      if (other.id === limit.id) twin = entry;
    }
    const entry = {
      index: this.terms.size,
      banIndex: twin?.banIndex ?? this.keys.push(bans),
      keyOffset: prefix.length - bans.length,
      prefix,
      counters: twin?.counters ?? new Map(),
    };
    this.terms.set(limit, entry);
    return entry;
  }
}

function isPlainItem({ limit, cost }: Item): boolean {
  return isPlain(limit, cost);
}

function timeOf(limit: Limit, clock: Clock | undefined): number {
  return clock === undefined ? wire.SERVER_TIME : timeFor(limit, clock);
}
