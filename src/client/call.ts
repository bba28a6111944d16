import { readPositiveDuration } from '../base/duration.js';
import { RejectedError } from '../base/errors.js';
import { andThen, type Eventually } from '../base/eventually.js';
import type { Result } from './api.js';
import { OpenAttempt } from './attempt.js';
import { classify, type Finding, IGNORE, overrule, SUCCESS } from './classify.js';
import type { CallOptions, CallState, Context } from './context.js';
import { discard } from './http-answer.js';
import type { Target } from './target.js';

export type Work<Value> = (attempt: OpenAttempt) => Value | PromiseLike<Value>;

/** Without a deadline, a call has this long for its attempts and backoff. Its waits for a limit do not count. */
const DEFAULT_TIMEOUT_MS = 60_000;
/** A call that is refused this often while others get through is refused for a reason of its own, and ends. */
const MAX_REFUSALS = 50;

/** One call, from its first attempt to its last. Its steps chain promises, which is quicker than `await`. */
export class RetriedCall<Value> implements CallState {
  readonly context: Context;
  readonly target: Target;
  readonly options: CallOptions<Value>;
  readonly deadline: number;
  expiresAt: number;
  now: number;
  private readonly work: Work<Value>;
  private attempts = 0;
  /** How many of those attempts a rate limit has refused. They count against neither `attempts` nor the budget. */
  private refusals = 0;
  private sent = false;
  /** The breaker's generation when the present attempt was admitted. */
  private generation = 0;

  constructor(context: Context, target: Target, options: CallOptions<Value>, work: Work<Value>) {
    const { clock, retry } = context.settings;
    this.context = context;
    this.target = target;
    this.options = options;
    this.work = work;
    this.now = clock.now();
    this.deadline =
      this.now + (options.deadline === undefined ? retry.deadline : readPositiveDuration('deadline', options.deadline));
    this.expiresAt = this.deadline < Infinity ? this.deadline : this.now + DEFAULT_TIMEOUT_MS;
    target.calls++;
  }

  resume(): void {
    this.now = this.context.settings.clock.now();
    if (this.deadline === Infinity) this.expiresAt = this.now + DEFAULT_TIMEOUT_MS;
  }

  /** Makes the next attempt, and resolves to the end of the whole call. */
  attempt(): Promise<unknown> {
    const { target, options } = this;
    const attempt = new OpenAttempt(this, ++this.attempts);
    if (options.signal?.aborted) return this.abandon(options.signal.reason);
    const refusal = target.refusal(this.attempts, this.now);
    if (refusal !== undefined) return this.abandon(refusal);
    this.generation = target.breaker?.generation ?? 0;
    let turn: Promise<void> | undefined;
    try {
      turn = attempt.takeTurn();
    } catch (error) {
      return this.giveUp(attempt, error);
    }
    return (
      turn?.then(
        () => this.sendAfterWait(attempt),
        (error) => this.giveUp(attempt, error),
      ) ?? this.send(attempt)
    );
  }

  /** The breaker may have opened meanwhile, and a long queue must not drain into a server that is down. */
  private sendAfterWait(attempt: OpenAttempt): Promise<unknown> {
    const { breaker } = this.target;
    if (breaker !== undefined && breaker.generation !== this.generation) {
      const refusal = this.target.breakerRefusal(this.now);
      if (refusal !== undefined) return this.giveUp(attempt, refusal);
      this.generation = breaker.generation;
    }
    return this.send(attempt);
  }

  private send(attempt: OpenAttempt): Promise<unknown> {
    const { work } = this;
    if (!this.sent) this.target.budget.open();
    this.sent = true;
    let pending: Promise<Value>;
    try {
      pending = Promise.resolve(work(attempt));
    } catch (error) {
      pending = Promise.reject(error);
    }
    return pending.then(
      (value) => this.onResult(attempt, { ok: true, value }),
      (error) => this.onResult(attempt, { ok: false, error }),
    );
  }

  private onResult(attempt: OpenAttempt, result: Result<Value>): unknown {
    let finding: Eventually<Finding>;
    try {
      finding = this.judge(attempt, result);
    } catch (error) {
      return this.onMistake(attempt, result, error);
    }
    if (!(finding instanceof Promise)) return this.retryOrFinish(attempt, result, finding);
    return finding.then(
      (found) => this.retryOrFinish(attempt, result, found),
      (error) => this.onMistake(attempt, result, error),
    );
  }

  private judge(attempt: OpenAttempt, result: Result<Value>): Eventually<Finding> {
    const { signal, classify: own } = this.options;
    // A caller that has run out of time says something about the server, and one that has changed its mind does not.
    if (!result.ok && (attempt.timedOut || signal?.reason?.name === 'TimeoutError'))
      return { outcome: 'failure', retry: false };
    if (!result.ok && signal?.aborted) return IGNORE;
    const usual = classify(result, this.context.settings.clock);
    return own === undefined ? usual : andThen(usual, (finding) => overrule(finding, own(result)));
  }

  /** The user's `classify` has thrown, or has returned something that is no outcome. */
  private onMistake(attempt: OpenAttempt, result: Result<Value>, error: unknown): unknown {
    this.record(attempt, IGNORE);
    discard(result);
    return this.finish({ ok: false, error }, IGNORE);
  }

  private retryOrFinish(attempt: OpenAttempt, result: Result<Value>, finding: Finding): unknown {
    this.record(attempt, finding);
    const delayMs = finding.outcome === 'success' ? undefined : this.retryDelay(result, finding);
    if (delayMs === undefined) return this.finish(result, finding);

    const { events, scheduler, settings } = this.context;
    discard(result);
    events.emit('retry', { key: this.target.key, attempt: this.attempts, delayMs });
    return scheduler.sleepUntil(this.now + delayMs, this.options.signal).then(() => {
      if (finding.outcome === 'rate-limited') this.resume();
      else this.now = settings.clock.now();
      return this.attempt();
    });
  }

  private record(attempt: OpenAttempt, finding: Finding): void {
    const { target } = this;
    const { events, settings } = this.context;
    // A bare success sets no time, so the moment at which it was sent will do.
    if (finding !== SUCCESS) this.now = settings.clock.now();
    target.record(finding, this.generation, this.now);
    attempt.end(finding);
    if (events.hasListeners)
      events.emit('attempt', { key: target.key, attempt: this.attempts, outcome: finding.outcome });
  }

  private retryDelay(result: Result<Value>, finding: Finding): number | undefined {
    const { target, now } = this;
    const { idempotent = false, canRepeat, signal, route } = this.options;
    if (signal?.aborted || canRepeat?.(result) === false) return undefined;
    if (finding.outcome !== 'rate-limited')
      return target.retryDelay(finding, this.attempts - this.refusals, idempotent, this.expiresAt - now);

    if (finding.retry === false || this.context.settings.retry.attempts === 1 || ++this.refusals === MAX_REFUSALS)
      return undefined;
    const delayMs = this.waitAfterRefusal(finding.retryAfterMs);
    return now + delayMs < target.buckets.pacerFor(route).waitLimit(this.deadline, now) ? delayMs : undefined;
  }

  /** A pause holds other calls for an hour at most, but the call that was refused waits for as long as it was told. */
  private waitAfterRefusal(retryAfterMs = 0): number {
    return Math.ceil(Math.max(retryAfterMs, this.target.buckets.pacerFor(this.options.route).pausedUntil - this.now));
  }

  /** Ends the call as its last attempt ended, or with the fallback. */
  private finish(result: Result<Value>, { outcome, retryAfterMs }: Finding): unknown {
    const { fallback, signal } = this.options;
    this.close(outcome === 'success');
    if (fallback === undefined || outcome === 'success' || outcome === 'ignore' || signal?.aborted) {
      if (result.ok) return result.value;
      throw result.error;
    }
    if (!result.ok) return fallback(result.error);
    discard(result);
    if (outcome !== 'rate-limited') return fallback(new RejectedError('overloaded', retryAfterMs ?? 1000));
    return fallback(new RejectedError(outcome, this.waitAfterRefusal(retryAfterMs)));
  }

  /** The attempt was admitted, but its turn never came. */
  private giveUp(attempt: OpenAttempt, error: unknown): Promise<unknown> {
    attempt.giveUp();
    this.target.record(IGNORE, this.generation, this.now);
    return this.abandon(error);
  }

  /** Ends a call whose next attempt will not be sent. */
  private async abandon(error: unknown): Promise<unknown> {
    const { fallback } = this.options;
    this.close(false);
    if (!(error instanceof RejectedError)) throw error;
    this.context.events.emit('rejected', { key: this.target.key, reason: error.reason });
    if (fallback === undefined) throw error;
    return fallback(error);
  }

  private close(succeeded: boolean): void {
    const { target, now } = this;
    target.calls--;
    target.usedAt = now;
    if (this.sent) target.budget.close(succeeded, now);
  }
}
