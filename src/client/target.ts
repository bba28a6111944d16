import { RejectedError } from '../base/errors.js';
import type { Emitter } from '../base/events.js';
import type { ClientEvents } from './api.js';
import { Breaker } from './breaker.js';
import { Buckets } from './buckets.js';
import type { Finding } from './classify.js';
import { backoff, RetryBudget } from './retries.js';
import type { Scheduler } from './scheduler.js';
import type { ClientSettings } from './settings.js';
import { Throttle } from './throttle.js';

/** The throttle knows no moment at which a call will pass, but one a second always does. */
const THROTTLED_HINT_MS = 1000;

/** All that is known of one server as one caller sees it, and the choices that follow. It does no waiting itself. */
export class Target {
  readonly key: string;
  readonly throttle: Throttle | undefined;
  readonly breaker: Breaker | undefined;
  readonly budget: RetryBudget;
  readonly buckets: Buckets;
  /** Calls that have begun and not ended. */
  calls = 0;
  /** When the last one ended. */
  usedAt = 0;
  private readonly settings: ClientSettings;

  constructor(
    key: string,
    settings: ClientSettings,
    scheduler: Scheduler,
    events: Emitter<ClientEvents>,
    expectsHeaders: boolean,
  ) {
    const { throttle, breaker, retry, random } = settings;
    this.key = key;
    this.settings = settings;
    this.throttle = throttle && new Throttle(throttle);
    this.breaker =
      breaker &&
      new Breaker(breaker, random, (state) => {
        // What the throttle remembers is the outage that has just ended.
        if (state === 'closed') this.throttle?.clear();
        events.emit('breaker', { key, state });
      });
    this.budget = new RetryBudget(retry);
    this.buckets = new Buckets(scheduler, expectsHeaders);
  }

  /** Why an attempt may not be made, if it may not. Retries have their budget, and trials their own pace. */
  refusal(attempt: number, now: number): RejectedError | undefined {
    const { breaker, throttle } = this;
    if (breaker !== undefined && breaker.state !== 'closed') return this.breakerRefusal(now);
    if (attempt > 1 || throttle === undefined || throttle.admits(now, this.settings.random)) return undefined;
    return new RejectedError('throttled', THROTTLED_HINT_MS);
  }

  /** The breaker's part of `refusal`. */
  breakerRefusal(now: number): RejectedError | undefined {
    const { breaker } = this;
    if (breaker === undefined || breaker.admits(now)) return undefined;
    return new RejectedError('circuit-open', Math.ceil(breaker.trialsAt - now));
  }

  /** `generation` is the breaker's generation from when the attempt was admitted. */
  record({ outcome }: Finding, generation: number, now: number): void {
    const { breaker, throttle } = this;
    if (outcome === 'failure' || outcome === 'overloaded') breaker?.failed(generation, now);
    else if (outcome === 'ignore') breaker?.abandoned(generation);
    // A server that limits its callers is up.
    else breaker?.accepted(generation);
    // A rate limit is met by pacing, and not by refusing calls.
    if (outcome !== 'ignore' && outcome !== 'rate-limited') throttle?.record(outcome === 'success', now);
  }

  /** Charges the budget for a retry after a failure or overload, and returns its wait, or `undefined` for no retry. */
  retryDelay(finding: Finding, attempt: number, idempotent: boolean, timeLeft: number): number | undefined {
    const { retry: settings, random } = this.settings;
    const { outcome, retryAfterMs, retry = outcome !== 'failure' || idempotent } = finding;
    if (!retry || outcome === 'success' || outcome === 'ignore' || attempt >= settings.attempts) return undefined;
    if (this.breaker !== undefined && this.breaker.state !== 'closed') return undefined;
    const delay = backoff(settings, attempt, retryAfterMs, random);
    return delay < timeLeft && this.budget.spend() ? delay : undefined;
  }
}
