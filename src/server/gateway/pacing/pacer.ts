import { Buffer } from 'node:buffer';
import { Transform, type TransformCallback } from 'node:stream';
import type { LimitResult } from '../../../rules/enforce/outcome.js';
import type { StreamAllowance } from './allowance.js';
import type { Frame, FrameReader } from './framing.js';

/** With this, a stream is paid for frame by frame, each before its first byte goes out. */
export interface Framing {
  readonly read: FrameReader;
  costOf(frame: Frame): number;
}

/**
 * Passes bytes on as they are paid for, and takes no more from its source meanwhile. If a limit runs out, it calls
 * `onRefused` and passes on nothing more.
 */
export class PacedStream extends Transform {
  private readonly allowances: readonly StreamAllowance[];
  private readonly framing: Framing | undefined;
  private readonly onRefused: (refusal: LimitResult) => void;
  /** These bytes have been taken from the source and not yet passed on. */
  private pending: Buffer = Buffer.alloc(0);
  /** This many bytes have been paid for and not yet passed on. */
  private paid = 0;
  private hasEndedInHeader = false;

  constructor(
    allowances: readonly StreamAllowance[],
    framing: Framing | undefined,
    onRefused: PacedStream['onRefused'],
  ) {
    super();
    this.allowances = allowances;
    this.framing = framing;
    this.onRefused = onRefused;
  }

  /** Whether all that has been passed on is whole frames. */
  get isBetweenFrames(): boolean {
    return this.paid === 0 && !this.hasEndedInHeader;
  }

  override _transform(chunk: Buffer, _encoding: string, done: TransformCallback): void {
    this.pending = this.pending.length === 0 ? chunk : Buffer.concat([this.pending, chunk]);
    this.pump(done);
  }

  /** What is left is part of a header, and the receiver is to judge a stream that ends in one. */
  override _flush(done: TransformCallback): void {
    this.hasEndedInHeader = this.pending.length > 0;
    done(null, this.hasEndedInHeader ? this.pending : undefined);
  }

  private pump(done: TransformCallback): void {
    while (!this.destroyed) {
      const cost = this.passOnPaid();
      if (cost === undefined) {
        done();
        return;
      }
      const filled = (this.allowances.find(({ balance }) => balance < cost) as StreamAllowance).fill(cost);
      if (filled instanceof Promise) {
        filled.then(
          (refusal) => (refusal === undefined ? this.pump(done) : this.refuse(refusal)),
          (error) => this.destroy(error),
        );
        return;
      }
      if (filled !== undefined) {
        this.refuse(filled);
        return;
      }
    }
  }

  /** Passes on, in one piece, all that the balances cover. Returns the cost of what comes next, if that is known. */
  private passOnPaid(): number | undefined {
    const { pending, framing } = this;
    let nextCost: number | undefined;
    while (this.paid < pending.length && nextCost === undefined) {
      const balance = Math.min(...this.allowances.map(({ balance }) => balance));
      if (framing === undefined) {
        const bytes = Math.min(balance, pending.length);
        this.pay(bytes, bytes);
        if (bytes < pending.length) nextCost = pending.length - bytes;
        break;
      }
      const frame = framing.read(pending.subarray(this.paid));
      if (frame === undefined) break;
      const cost = framing.costOf(frame);
      if (cost <= balance) this.pay(cost, frame.length);
      else nextCost = cost;
    }
    const length = Math.min(this.paid, pending.length);
    this.paid -= length;
    this.pending = pending.subarray(length);
    if (length > 0) this.push(pending.subarray(0, length));
    return nextCost;
  }

  /** The reader gets all that has been paid for first. */
  private refuse(refusal: LimitResult): void {
    if (this.readableLength === 0) this.onRefused(refusal);
    else this.once('data', () => this.refuse(refusal));
  }

  private pay(cost: number, bytes: number): void {
    for (const allowance of this.allowances) allowance.spend(cost);
    this.paid += bytes;
  }
}
