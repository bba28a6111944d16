import type { Clock } from '../base/clock.js';
import type { Attempt, Endpoint } from './endpoint.js';
import type { Random } from './random.js';
import type { Traffic } from './scenario.js';

export type Ending = 'answered' | 'refused' | 'timedOut';

/** Makes one call, with as many attempts as it sees fit, and says once how it ended. */
export type Client = (done: (ending: Ending) => void) => void;

/** How a kind of client behaves. */
export type ClientModel = (traffic: Traffic, endpoint: Endpoint, clock: Clock, random: Random) => Client;

/** The worst of manners: each attempt has the whole timeout, and the next follows at once, whatever the hint. */
export const impatientClient: ClientModel = ({ name, priority, cost, timeout, retries }, endpoint, clock) => {
  function call(done: (ending: Ending) => void, retriesLeft: number): void {
    const attempt: Attempt = { caller: name, priority, cost, abandoned: false, onAbandon: undefined };
    const fail = (ending: Ending): void => {
      if (retriesLeft === 0) done(ending);
      else clock.after(0, () => call(done, retriesLeft - 1));
    };
    const cancelTimeout = clock.after(timeout, () => {
      attempt.abandoned = true;
      attempt.onAbandon?.();
      fail('timedOut');
    });
    endpoint(attempt, (refusal) => {
      if (attempt.abandoned) return;
      cancelTimeout();
      if (refusal === undefined) done('answered');
      else fail('refused');
    });
  }
  return (done) => call(done, retries);
};
