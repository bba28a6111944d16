import { RejectedError } from '../base/errors.js';
import type { Emitter } from '../base/events.js';
import type { ClientEvents } from './api.js';
import { Breaker } from './breaker.js';
import type { Finding } from './classify.js';
import { Pacer } from './pacer.js';
import type { Pacing } from './pacing.js';
import { backoff, RetryBudget } from './retries.js';
import type { Settings } from './settings.js';
import { Throttle } from './throttle.js';

const MAX_BUCKETS = 256;
const MAX_ROUTES = 1024;
/** The throttle knows no moment at which a call will pass, but one a second always does. */
const THROTTLED_HINT_MS = 1000;

/** All that is known of one server as one caller sees it, and the choices that follow. It does no waiting itself. */
export class Target {
  readonly key: string;
  readonly throttle: Throttle | undefined;
  readonly breaker: Breaker | undefined;
  readonly budget: RetryBudget;
  /** For the routes that the server has put in no bucket. */
  readonly pacer: Pacer;
  /** Calls that have begun and not ended. */
  calls = 0;
  /** When the last one ended. */
  usedAt = 0;
  private readonly settings: Settings;
  private readonly pacing: Pacing;
  private readonly buckets = new Map<string, Pacer>();
  private readonly routes = new Map<string, Pacer>();

  constructor(key: string, settings: Settings, pacing: Pacing, events: Emitter<ClientEvents>, expectsHeaders: boolean) {
    const { throttle, breaker, retry, random } = settings;
    this.key = key;
    this.settings = settings;
    this.pacing = pacing;
    this.throttle = throttle && new Throttle(throttle);
    this.breaker =
      breaker &&
      new Breaker(breaker, random, (state) => {
        // What the throttle remembers is the outage that has just ended.
        if (state === 'closed') this.throttle?.clear();
        events.emit('breaker', { key, state });
      });
    this.budget = new RetryBudget(retry);
    this.pacer = new Pacer(pacing, expectsHeaders);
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

  /** `era` is the breaker's, from when the attempt was admitted. */
  record({ outcome, retryAfterMs }: Finding, era: number, now: number): void {
    const { breaker, throttle } = this;
    if (outcome === 'failure' || outcome === 'overloaded') breaker?.failed(era, now);
    else if (outcome === 'ignore') breaker?.abandoned(era);
    // A server that limits its callers is up.
    else breaker?.accepted(era);
    // A rate limit that names its wait is met by pausing, which a wait of 0 would not do.
    const paced = outcome === 'rate-limited' && (retryAfterMs ?? 0) > 0;
    if (outcome !== 'ignore' && !paced) throttle?.record(outcome === 'success', now);
  }

  /** The wait before the next attempt, which the budget is charged for; `undefined` if there is to be none. */
  retryDelay(finding: Finding, attempt: number, idempotent: boolean, timeLeft: number): number | undefined {
    const { retry: settings, random } = this.settings;
    const { outcome, retryAfterMs, retry = outcome !== 'failure' || idempotent } = finding;
    if (!retry || outcome === 'success' || outcome === 'ignore' || attempt >= settings.attempts) return undefined;
    if (this.breaker !== undefined && this.breaker.state !== 'closed') return undefined;
    const delay = backoff(settings, attempt, retryAfterMs, random);
    return delay < timeLeft && this.budget.spend() ? delay : undefined;
  }

  /** The bucket that the route, or failing that the first part of its path, was last said to be in. */
  pacerFor(route: string | undefined): Pacer {
    if (route === undefined || this.routes.size === 0) return this.pacer;
    return this.routes.get(route) ?? this.routes.get(firstPart(route)) ?? this.pacer;
  }

  /** Notes that a route is in a bucket, and returns that bucket's pacer. */
  assign(route: string, bucket: string): Pacer {
    let pacer = this.buckets.get(bucket);
    if (pacer === undefined) {
      if (this.buckets.size === MAX_BUCKETS) return this.pacer;
      pacer = new Pacer(this.pacing, false);
      this.buckets.set(bucket, pacer);
    }
    if (this.routes.size >= MAX_ROUTES) this.routes.clear();
    this.routes.set(route, pacer).set(firstPart(route), pacer);
    return pacer;
  }

  allPacers(): Pacer[] {
    return [this.pacer, ...this.buckets.values()];
  }
}

/** `GET /search` of `GET /search/code`. */
function firstPart(route: string): string {
  return route.split('/', 2).join('/');
}
