// Operations and answers travel between a worker and the primary as columns, which is ten times as fast as objects.
import type { Receipt } from '../../algorithms/model.js';
import { flatCopy } from '../../base/memo.js';
import type { Item, Limit, Operation, StoreAnswer } from '../../stores/store.js';

const KINDS = ['check', 'charge', 'adjust', 'block', 'reset'] as const;
/** Reloads keep adding limits, so both sides forget them all once there are this many. */
const MAX_KNOWN_LIMITS = 50_000;

export interface WireColumns {
  readonly numbers: Float64Array;
  /** All strings are concatenated here, and their lengths are among the numbers. */
  readonly texts: string;
}

export interface OperationBatch extends WireColumns {
  /** Each limit is sent once, and is then referred to by its index. The indexes of these start at `firstNew`. */
  readonly newLimits: readonly Limit[];
  readonly firstNew: number;
}

class ColumnWriter {
  readonly numbers: number[] = [];
  private texts = '';

  text(text: string | undefined): void {
    this.numbers.push(text?.length ?? -1);
    this.texts += text ?? '';
  }

  end(): WireColumns {
    return { numbers: Float64Array.from(this.numbers), texts: this.texts };
  }
}

class ColumnReader {
  private readonly columns: WireColumns;
  private numberAt = 0;
  private textAt = 0;

  constructor(columns: WireColumns) {
    this.columns = columns;
  }

  get done(): boolean {
    return this.numberAt === this.columns.numbers.length;
  }

  number(): number {
    return this.columns.numbers[this.numberAt++] as number;
  }

  text(): string | undefined {
    const length = this.number();
    if (length < 0) return undefined;
    this.textAt += length;
    return flatCopy(this.columns.texts.slice(this.textAt - length, this.textAt));
  }

  list<Entry>(read: () => Entry): Entry[] {
    const entries: Entry[] = [];
    for (let left = this.number(); left > 0; left--) entries.push(read());
    return entries;
  }
}

/** A worker encodes its operations with this. */
export class BatchWriter {
  private readonly indexes = new Map<Limit, number>();

  write(operations: readonly Operation[]): OperationBatch {
    const { indexes } = this;
    if (indexes.size >= MAX_KNOWN_LIMITS) indexes.clear();
    const [firstNew, newLimits, out] = [indexes.size, [] as Limit[], new ColumnWriter()];
    for (const { kind, mayBan, slot, items } of operations) {
      out.numbers.push(KINDS.indexOf(kind), Number(mayBan), slot, items.length);
      for (const { limit, key, cost, origin, receipt, degraded } of items) {
        if (!indexes.has(limit)) indexes.set(limit, firstNew + newLimits.push(limit) - 1);
        out.numbers.push(indexes.get(limit) as number, cost, degraded ? 1 : 0, receipt ? 1 : 0);
        if (receipt !== undefined)
          out.numbers.push(receipt.time, receipt.cost, receipt.mark, receipt.resets ?? Infinity);
        out.text(key);
        out.text(origin);
      }
    }
    return { ...out.end(), newLimits, firstNew };
  }
}

/** The primary has one reader for each worker. */
export class BatchReader {
  private readonly limits: Limit[] = [];

  read(batch: OperationBatch): Operation[] {
    this.limits.length = batch.firstNew;
    for (const limit of batch.newLimits) this.limits.push(limit);
    const input = new ColumnReader(batch);
    const readReceipt = (): Receipt => ({
      time: input.number(),
      cost: input.number(),
      mark: input.number(),
      resets: input.number(),
    });
    const readItem = (): Item => ({
      limit: this.limits[input.number()] as Limit,
      cost: input.number(),
      degraded: input.number() === 1,
      receipt: input.number() === 1 ? readReceipt() : undefined,
      key: input.text() as string,
      origin: input.text(),
    });
    const operations: Operation[] = [];
    while (!input.done) {
      const kind = KINDS[input.number()] as Operation['kind'];
      operations.push({ kind, mayBan: input.number() === 1, slot: input.number(), items: input.list(readItem) });
    }
    return operations;
  }
}

export function writeAnswers(operations: readonly Operation[], lists: readonly StoreAnswer[][]): WireColumns {
  const out = new ColumnWriter();
  lists.forEach((answers, at) => {
    out.numbers.push(answers.length);
    answers.forEach((answer, index) => {
      const { status, inUse, remaining, resetMs, retryAfterMs, delayMs, mark, degraded, key } = answer;
      out.numbers.push(status, inUse, remaining, resetMs, retryAfterMs, delayMs, answer.at, mark, Number(degraded));
      out.text(key === operations[at]?.items[index]?.key ? undefined : key);
    });
  });
  return out.end();
}

export function readAnswers(operations: readonly Operation[], columns: WireColumns): StoreAnswer[][] {
  const input = new ColumnReader(columns);
  return operations.map(({ items }) => {
    let index = -1;
    return input.list(() => {
      index++;
      return {
        status: input.number(),
        inUse: input.number(),
        remaining: input.number(),
        resetMs: input.number(),
        retryAfterMs: input.number(),
        delayMs: input.number(),
        at: input.number(),
        mark: input.number(),
        degraded: input.number() === 1,
        key: input.text() ?? (items[index] as Item).key,
      };
    });
  });
}
