import type { DenialReason } from '../../../base/errors.js';
import { WaitQueue } from '../../../limiter/waiting/wait-queue.js';
import type { LimitResult } from '../../../rules/enforce/outcome.js';
import type { StreamLimit } from '../../../rules/plan/charge-plan.js';
import type { RuleSet } from '../../../rules/rule-set.js';
import type { StreamCost } from '../../../rules/schema/named-costs.js';
import { type HttpRefusal, refusalFor } from '../../../signals/refusal.js';
import { type PacingContext, StreamAllowance } from './allowance.js';
import type { Frame, FrameReader } from './framing.js';
import { type Framing, PacedStream } from './pacer.js';

/** When a client's messages have run out, the upstream has this long to answer those that were paid for. */
export const GRACE_MS = 500;

type OnRefused = (refusal: HttpRefusal, pacer: PacedStream) => void;

export interface StreamRefusal {
  readonly result: LimitResult;
  readonly refusal: HttpRefusal;
}

/** Streams wait in a queue of their own, because that of held requests is closed as soon as a stop is asked for. */
export function createPacingContext({ engine, reporter }: RuleSet): PacingContext {
  const waiting = new WaitQueue((items) => engine.charge(items, false), engine.clock, engine.store.shared, Infinity);
  return { engine, waiting, reporter };
}

/** The limits on the streams of one exchange, and the pacers that enforce them. */
export class StreamPacing {
  /** This is set once a limit has ended one of the streams. */
  endedBy: StreamRefusal | undefined = undefined;
  private readonly limits: readonly StreamLimit[];
  private readonly context: PacingContext;
  private readonly ending = new AbortController();
  private readonly allowances: StreamAllowance[] = [];
  private readonly pacers: PacedStream[] = [];

  constructor(limits: readonly StreamLimit[], context: PacingContext) {
    this.limits = limits;
    this.context = context;
  }

  counts(unit: StreamCost): boolean {
    return this.limits.some((limit) => limit.unit === unit);
  }

  /** Returns the pacers through which the client's bytes must go, in order. `read` finds the messages among them. */
  fromClient(read: FrameReader, onRefused: OnRefused): PacedStream[] {
    const pacers: PacedStream[] = [];
    if (this.counts('messages')) pacers.push(this.createPacer('messages', { read, costOf: messagesIn }, onRefused));
    if (this.counts('request-bytes')) pacers.push(this.createPacer('request-bytes', undefined, onRefused));
    return pacers;
  }

  /** With `read`, each frame is paid for in full before it goes out, so that a status can follow the last one. */
  toClient(read: FrameReader | undefined, onRefused: OnRefused): PacedStream {
    return this.createPacer('response-bytes', read && { read, costOf: bytesIn }, onRefused);
  }

  /** Stops the pacers, and gives back what they have not used. */
  close(isServed: boolean): void {
    for (const pacer of this.pacers) pacer.destroy();
    // An error of the default kind would capture a stack trace for each exchange.
    this.ending.abort(null);
    for (const allowance of this.allowances) allowance.close(isServed);
  }

  private createPacer(unit: StreamCost, framing: Framing | undefined, onRefused: OnRefused): PacedStream {
    const limits = this.limits.filter((limit) => limit.unit === unit);
    const allowances = limits.map((limit) => new StreamAllowance(limit, this.context, this.ending.signal));
    const pacer: PacedStream = new PacedStream(allowances, framing, (result) => {
      if (pacer.destroyed) return;
      const refusal = refusalFor(result.decision.reason as DenialReason, result.decision.retryAfterMs);
      this.endedBy ??= { result, refusal };
      onRefused(refusal, pacer);
    });
    pacer.on('error', () => onRefused(refusalFor('store-unavailable', Infinity), pacer));
    this.allowances.push(...allowances);
    this.pacers.push(pacer);
    return pacer;
  }
}

function messagesIn({ beginsMessage }: Frame): number {
  return beginsMessage ? 1 : 0;
}

function bytesIn({ length }: Frame): number {
  return length;
}
