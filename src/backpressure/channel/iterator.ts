import { type ChannelBuffer, DONE, type Receiver } from './buffer.js';

/** One consumer's loop over a channel. Ending it leaves the channel open. */
export class ChannelIterator<Item> implements AsyncIterableIterator<Item> {
  private readonly buffer: ChannelBuffer<Item>;
  /** Its calls of `next` that had to wait, oldest first. */
  private readonly waits: Receiver<Item>[] = [];
  private ended = false;

  constructor(buffer: ChannelBuffer<Item>) {
    this.buffer = buffer;
  }

  next(): Promise<IteratorResult<Item, undefined>> {
    return this.ended ? Promise.resolve(DONE) : this.buffer.pull(undefined, this.remember);
  }

  /** Withdraws any pending `next`, which would otherwise swallow an item that nobody reads. */
  return(): Promise<IteratorResult<Item, undefined>> {
    this.ended = true;
    for (const wait of this.waits.splice(0)) {
      this.buffer.receivers.leave(wait);
      wait.resolve(DONE);
    }
    return Promise.resolve(DONE);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  private readonly remember = (wait: Receiver<Item>): void => {
    const { waits, buffer } = this;
    while (waits.length > 0 && !buffer.receivers.has(waits[0] as Receiver<Item>)) waits.shift();
    waits.push(wait);
  };
}
