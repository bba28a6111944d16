import { inBackground } from '../../base/eventually.js';
import type { Source } from './source.js';
import type { Toll } from './toll.js';

export interface Tariff<Item> {
  costOf(item: Item): number;
  /** Costs are bytes, so a chunk can go out piece by piece as it is paid for. */
  readonly splits: boolean;
}

/**
 * A source's items, each given out once it is paid for. It reads nothing ahead. A bare generator would not do, since
 * it cannot be ended while it waits.
 */
export class Paced<Item> implements AsyncIterableIterator<Item> {
  private readonly source: Source<Item>;
  private readonly stop: AbortController;
  private readonly signal: AbortSignal | undefined;
  private readonly items: AsyncGenerator<Item, undefined>;
  /** Fails the read that is under way. */
  private interrupt: ((reason: unknown) => void) | undefined = undefined;
  private resting = false;
  private sourceEnded = false;
  private consumerLeft = false;

  /** `stop` ends the toll's waits, and `signal` is the user's. */
  constructor(
    source: Source<Item>,
    tariff: Tariff<Item>,
    toll: Toll,
    stop: AbortController,
    signal: AbortSignal | undefined,
  ) {
    this.source = source;
    this.stop = stop;
    this.signal = signal;
    this.items = this.run(tariff, toll);
    if (signal?.aborted) this.onAbort();
    else signal?.addEventListener('abort', this.onAbort);
  }

  next(): Promise<IteratorResult<Item, undefined>> {
    return this.items.next();
  }

  async return(reason?: unknown): Promise<IteratorResult<Item, undefined>> {
    this.consumerLeft = true;
    await this.halt(reason);
    return this.items.return(undefined);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  private async *run({ costOf, splits }: Tariff<Item>, toll: Toll): AsyncGenerator<Item, undefined> {
    try {
      for (let result = await this.read(); !result.done; result = await this.read()) {
        this.resting = true;
        let item = result.value;
        let owed = costOf(item);
        for (let paid = await toll.pay(owed); paid < owed; paid = await toll.pay(owed)) {
          owed -= paid;
          if (!(splits && item instanceof Uint8Array)) continue;
          yield item.subarray(0, paid) as Item;
          item = item.subarray(paid) as Item;
        }
        yield item;
      }
      this.sourceEnded = true;
      this.halt(undefined);
    } catch (error) {
      await inBackground(() => this.halt(error));
      if (!this.consumerLeft) throw error;
    }
  }

  private read(): Promise<IteratorResult<Item, unknown>> {
    this.stop.signal.throwIfAborted();
    this.resting = false;
    // Not `Promise.race`, which would leave a reaction per item on a promise that lasts as long as the stream.
    return new Promise((resolve, reject) => {
      this.interrupt = reject;
      Promise.resolve(this.source.read()).then(resolve, reject);
    });
  }

  /** Ends any wait and lets go of the source. Only the first call counts. */
  private halt(reason: unknown): unknown {
    this.signal?.removeEventListener('abort', this.onAbort);
    if (this.sourceEnded) return undefined;
    this.sourceEnded = true;
    this.stop.abort(reason);
    this.interrupt?.(reason);
    return this.source.release(reason, this.resting);
  }

  private readonly onAbort = (): void => void inBackground(() => this.halt(this.signal?.reason));
}
