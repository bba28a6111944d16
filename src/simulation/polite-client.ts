import { Emitter } from '../base/events.js';
import type { ClientEvents } from '../client/api.js';
import type { Finding } from '../client/classify.js';
import { Scheduler } from '../client/scheduler.js';
import { readSettings } from '../client/settings.js';
import { Target } from '../client/target.js';
import { type CallResult, type ClientModel, type Done, tryOnce } from './client.js';

const OUTCOMES: Readonly<Record<CallResult, Finding['outcome']>> = {
  answered: 'success',
  refused: 'overloaded',
  timedOut: 'failure',
};

/** `createClient`'s own backoff, retry budget, throttle and breaker, with the scenario's retries and timeout. */
export const politeClient: ClientModel = (traffic, endpoint, clock, random) => {
  const settings = readSettings({ retry: { attempts: traffic.retries + 1 }, clock, random });
  const target = new Target(traffic.name, settings, new Scheduler(clock, random), new Emitter<ClientEvents>(), false);

  function call(attempt: number, deadline: number, done: Done): void {
    const end: Done = (ending, hint) => {
      target.budget.close(ending === 'answered', clock.now());
      done(ending, hint);
    };
    const refusal = target.refusal(attempt, clock.now());
    if (refusal !== undefined) {
      (attempt === 1 ? done : end)('refused', refusal.retryAfterMs);
      return;
    }
    if (attempt === 1) target.budget.open();
    const generation = target.breaker?.generation ?? 0;
    tryOnce(traffic, endpoint, clock, (ending, retryAfterMs) => {
      const finding = { outcome: OUTCOMES[ending], retryAfterMs };
      target.record(finding, generation, clock.now());
      const delay = target.retryDelay(finding, attempt, true, deadline - clock.now());
      if (delay === undefined) end(ending, retryAfterMs);
      else clock.after(delay, () => call(attempt + 1, deadline, done));
    });
  }
  // As long in all as an impatient client may take.
  return (done) => call(1, clock.now() + traffic.timeout * (traffic.retries + 1), done);
};
