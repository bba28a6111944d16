import type { EntryOptions, Refusal } from '../backpressure/gate/index.js';

/** One attempt at a call. */
export interface Attempt extends EntryOptions {
  readonly caller: string;
  readonly cost: number;
  /** Whether the client has stopped waiting for it. */
  abandoned: boolean;
  /** Set by whoever can save work when that happens. */
  onAbandon: (() => void) | undefined;
}

/** With nothing for a success. */
export type Reply = (refusal?: Pick<Refusal, 'retryAfterMs'>) => void;

/** Anything that can be called: a service, or a protection in front of another endpoint. */
export type Endpoint = (attempt: Attempt, reply: Reply) => void;
