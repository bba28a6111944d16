import type { EntryOptions, Refusal } from '../backpressure/gate/index.js';

/** One attempt at a call. */
export interface SimulatedAttempt extends EntryOptions {
  readonly caller: string;
  readonly cost: number;
  /** Whether the client has stopped waiting for it. */
  abandoned: boolean;
  /** Set by whoever can save work when that happens. */
  onAbandon: (() => void) | undefined;
}

/** An attempt with the work that it asks of the modelled service. */
export interface Job extends SimulatedAttempt {
  /** How long it takes on a service that is idle and well. */
  readonly workMs: number;
  readonly usesWorker: boolean;
  readonly fails: boolean;
}

/** A success is a reply with no argument. */
export type AttemptReply = (refusal?: Pick<Refusal, 'retryAfterMs'>) => void;

/** Anything that can be called: a service, or a protection in front of another endpoint. */
export type Callee<Call extends SimulatedAttempt = SimulatedAttempt> = (attempt: Call, reply: AttemptReply) => void;
