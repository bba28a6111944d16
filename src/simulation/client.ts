import type { Clock } from '../base/clock.js';
import type { Callee, SimulatedAttempt } from './endpoint.js';
import type { Random } from './random.js';
import type { Traffic } from './scenario.js';

export type CallResult = 'answered' | 'refused' | 'timedOut';

export type Done = (ending: CallResult, retryAfterMs?: number) => void;

/** Makes one call, with as many attempts as it sees fit, and says once how it ended. */
export type SimulatedClient = (done: Done) => void;

/** How a kind of client behaves. */
export type ClientModel = (traffic: Traffic, endpoint: Callee, clock: Clock, random: Random) => SimulatedClient;

/** One attempt, which the client gives up at its timeout. */
export function tryOnce({ name, priority, cost, timeout }: Traffic, endpoint: Callee, clock: Clock, done: Done): void {
  const attempt: SimulatedAttempt = { caller: name, priority, cost, abandoned: false, onAbandon: undefined };
  const giveUp = (): void => {
    attempt.abandoned = true;
    attempt.onAbandon?.();
    done('timedOut');
  };
  const cancelTimeout = timeout === Infinity ? undefined : clock.after(timeout, giveUp);
  endpoint(attempt, (refusal) => {
    if (attempt.abandoned) return;
    cancelTimeout?.();
    done(refusal === undefined ? 'answered' : 'refused', refusal?.retryAfterMs);
  });
}

/** This client gives each attempt the whole timeout, and retries at once, whatever wait the server has named. */
export const impatientClient: ClientModel = (traffic, endpoint, clock) => {
  function call(done: Done, retriesLeft: number): void {
    tryOnce(traffic, endpoint, clock, (ending, retryAfterMs) => {
      if (ending === 'answered' || retriesLeft === 0) done(ending, retryAfterMs);
      else clock.after(0, () => call(done, retriesLeft - 1));
    });
  }
  return (done) => call(done, traffic.retries);
};

/** A service that only calls the next one with `client`, and passes its refusals on. */
export function relay(client: SimulatedClient): Callee {
  return (_attempt, reply) =>
    client((ending, retryAfterMs = 0) => reply(ending === 'answered' ? undefined : { retryAfterMs }));
}
