import type { Cancel } from '../../../base/clock.js';
import { andThen, type Eventually, inBackground } from '../../../base/eventually.js';
import { Charge } from '../../../limiter/charge.js';
import type { Engine } from '../../../limiter/engine.js';
import type { WaitQueue, WaitSettings } from '../../../limiter/waiting/wait-queue.js';
import type { LimitResult } from '../../../rules/enforce/outcome.js';
import type { Reporter } from '../../../rules/events.js';
import type { StreamLimit } from '../../../rules/plan/charge-plan.js';
import { canRunOut, maxWaitOf } from '../../../rules/plan/stream-limits.js';
import { isLongLimit } from '../../../stores/store.js';

/** One charge is at most this part of a bucket, which then has room to go on filling while a timer is late. */
const BUCKET_SHARE = 1 / 4;
/** One charge is at most this part of a window, because room that is too small for a charge is lost with the window. */
const WINDOW_SHARE = 1 / 64;
/** A stream that is being slowed takes this much time's worth of its rate at once, so that it flows evenly. */
const STEP_MS = 50;
/** A block that has not been used up within this time is given back. */
const BLOCK_LIFE_MS = 1000;

/** All the paced streams of a process share these. */
export interface PacingContext {
  readonly engine: Engine;
  readonly waiting: WaitQueue;
  readonly reporter: Reporter;
}

/**
 * What one stream has taken from one limit and not yet used. From a store in another process it takes blocks, which
 * double while the stream is busy, so that a round trip pays for many chunks or messages.
 */
export class StreamAllowance {
  balance = 0;
  private readonly stream: StreamLimit;
  private readonly context: PacingContext;
  private readonly settings: WaitSettings;
  private readonly maxCharge: number;
  private readonly step: number;
  private readonly canRunOut: boolean;
  /** The stream is waiting for the balance to reach this. */
  private wanted = 0;
  private spent = 0;
  private hasWaited = false;
  /** Whatever is given back is set against the latest charge. */
  private latest: Charge | undefined = undefined;
  private latestAt = -Infinity;
  /** The limit had this much room after the latest charge. */
  private room = 0;
  private refusal: LimitResult | undefined = undefined;
  private cancelExpiry: Cancel | undefined = undefined;

  /** `signal` aborts when the stream ends. */
  constructor(stream: StreamLimit, context: PacingContext, signal: AbortSignal) {
    const { algorithm, maxCost, rate, per } = stream.limit;
    this.stream = stream;
    this.context = context;
    this.settings = { maxWait: stream.rule.isDryRun ? 0 : maxWaitOf(stream), caller: undefined, weight: 1, signal };
    this.maxCharge = Math.max(1, Math.floor(maxCost * (algorithm === 'token-bucket' ? BUCKET_SHARE : WINDOW_SHARE)));
    this.step = Math.ceil((rate * STEP_MS) / per);
    this.canRunOut = canRunOut(stream);
  }

  /** Adds to the balance, as far towards `wanted` as one charge goes. Returns a refusal if the limit has run out. */
  fill(wanted: number): Eventually<LimitResult | undefined> {
    if (this.refusal !== undefined) return this.refusal;
    const { inProcess, clock } = this.context.engine;
    const missing = wanted - this.balance;
    const isBusy = !inProcess && clock.now() - this.latestAt < BLOCK_LIFE_MS;
    const block = isBusy ? 2 * (this.latest?.item.cost ?? 0) : 0;
    const ceiling = Math.max(1, this.canRunOut ? missing : this.step, Math.floor(this.room / 2));
    this.wanted = wanted;
    const taken = this.take(Math.min(Math.max(missing, block), ceiling, this.maxCharge), missing);
    this.hasWaited ||= taken instanceof Promise;
    // Streams that are woken together then take turns. Otherwise the first would take all of a new window.
    return this.hasWaited ? Promise.resolve(taken) : taken;
  }

  spend(amount: number): void {
    this.balance -= amount;
    this.spent += amount;
    this.wanted = 0;
  }

  /** Gives back what was not used. A long limit also gets back what was spent on a request that no upstream received. */
  close(isServed: boolean): void {
    this.cancelExpiry?.();
    this.giveBack(this.balance + (isServed || !isLongLimit(this.stream.limit) ? 0 : this.spent));
  }

  private take(cost: number, missing: number): Eventually<LimitResult | undefined> {
    return andThen(this.context.waiting.wait([{ ...this.stream, cost }], this.settings), (result) => {
      if (result instanceof Charge && result.decision.allowed) return this.credit(result, missing);
      if (cost > missing) return this.take(missing, missing);
      if (this.refusal !== undefined) return this.refusal;
      this.context.reporter.streamRefused(result);
      if (this.stream.rule.isDryRun) return this.stopCounting();
      this.refusal = result;
      // The stream gets the last of a quota before it ends, so that the next request is refused before it begins.
      const { remaining } = result.decision;
      return remaining >= 1 && remaining < cost ? this.take(remaining, missing) : result;
    });
  }

  private credit(charge: Charge, missing: number): undefined {
    const { clock } = this.context.engine;
    const { cost } = charge.item;
    this.balance += cost;
    this.latest = charge;
    this.latestAt = clock.now();
    this.room = charge.decision.remaining;
    this.cancelExpiry?.();
    // The stream may have ended while the store was answering.
    if (this.settings.signal?.aborted) this.giveBack(cost);
    else if (cost > missing) {
      this.cancelExpiry = clock.after(BLOCK_LIFE_MS, () => this.giveBack(this.balance - this.wanted), true);
    }
  }

  /** A dry run would have slowed or ended this stream, which is all that it has to tell. */
  private stopCounting(): undefined {
    this.latest = undefined;
    this.balance = Infinity;
  }

  private giveBack(amount: number): void {
    const { latest } = this;
    if (latest === undefined || amount <= 0) return;
    this.latest = undefined;
    this.balance -= amount;
    void inBackground(() => latest.settle(({ cost }) => cost - amount));
  }
}
