import type { PromiseGate, Ticket } from '../backpressure/gate/index.js';
import type { Cancel } from '../base/clock.js';
import { RejectedError, type RejectionReason } from '../base/errors.js';
import { inBackground } from '../base/eventually.js';
import type { Limiter, Reservation } from '../limiter/api.js';
import type { Attempt } from './api.js';
import type { Finding } from './classify.js';
import type { CallState } from './context.js';
import { followSignal } from './follow-signal.js';
import type { Pacer } from './pacer.js';
import { followPause, startPause } from './pauses.js';
import { backoff } from './retries.js';

const GATE_OUTCOMES = {
  'rate-limited': 'ignore',
  overloaded: 'overload',
  failure: 'overload',
  ignore: 'ignore',
} as const;
const NO_FIGURES: NonNullable<Finding['remaining']> = [];

/** One try: it takes its turn with the pacer, the limiter and the gate, and holds its place in each until it ends. */
export class OpenAttempt implements Attempt {
  readonly attempt: number;
  reservation: Reservation | undefined = undefined;
  private readonly call: CallState;
  private pacer: Pacer | undefined = undefined;
  private ticket: Ticket | undefined = undefined;
  private ownSignal: AbortSignal | undefined = undefined;
  private cancelTimer: Cancel | undefined = undefined;

  constructor(call: CallState, attempt: number) {
    this.call = call;
    this.attempt = attempt;
  }

  /** Made only if asked for: a signal and its timer cost more than all the rest of a call. */
  get signal(): AbortSignal {
    if (this.ownSignal === undefined) {
      const { context, options, deadline } = this.call;
      const { clock } = context.settings;
      const controller = new AbortController();
      const expire = (): void => controller.abort(new DOMException('The call has passed its deadline', 'TimeoutError'));
      this.cancelTimer = clock.after(deadline - clock.now(), expire, true);
      // The caller's signal goes on working afterwards, on a response's body for one.
      if (options.signal) followSignal(options.signal, controller);
      this.ownSignal = controller.signal;
    }
    return this.ownSignal;
  }

  get timedOut(): boolean {
    return this.ownSignal?.reason?.name === 'TimeoutError';
  }

  /** Nothing if it may go at once. If it throws or rejects, `giveUp` is due. */
  takeTurn(): Promise<void> | undefined {
    const { context, target, options, now, deadline } = this.call;
    const { limiter, gate } = context.settings;
    const pacer = target.pacerFor(options.route);
    const paced = pacer.enter(now, deadline, options.signal);
    if (paced === undefined) this.pacer = pacer;
    if (paced === undefined && limiter === undefined && (gate === undefined || this.enter(gate))) return undefined;
    return this.waitForTurn(pacer, paced);
  }

  /** Nothing was sent, so nothing stays charged. */
  giveUp(): void {
    const { reservation, ticket } = this;
    if (ticket?.state === 'waiting') ticket.withdraw();
    else if (ticket?.state === 'admitted') ticket.release('ignore');
    if (reservation !== undefined) void inBackground(() => reservation.cancel());
    this.pacer?.ended(this.call.now, undefined, this.call.now);
    this.ticket = undefined;
    this.pacer = undefined;
  }

  /** It was sent at `sentAt`, and has ended. */
  end(finding: Finding, sentAt: number): void {
    const { call, reservation } = this;
    const { outcome, bucket, retryAfterMs } = finding;
    const { route } = call.options;
    const own = bucket !== undefined && route !== undefined ? call.target.assign(route, bucket) : undefined;
    let figures = finding.remaining ?? NO_FIGURES;
    if (outcome === 'rate-limited') {
      const { retry, random } = call.context.settings;
      startPause(call, own, retryAfterMs ?? backoff(retry, this.attempt, undefined, random));
      figures = NO_FIGURES;
    } else if (own !== undefined && own !== this.pacer) {
      own.allowances.learn(sentAt, figures, call.now);
      figures = NO_FIGURES;
    }
    this.pacer?.ended(sentAt, outcome === 'ignore' ? undefined : figures, call.now);
    this.cancelTimer?.();
    this.ticket?.release(outcome === 'success' ? undefined : GATE_OUTCOMES[outcome]);
    if (reservation !== undefined) void inBackground(() => reservation.settle());
  }

  private async waitForTurn(pacer: Pacer, paced: Promise<void> | undefined): Promise<void> {
    const { call } = this;
    const { clock, limiter, gate } = call.context.settings;
    await paced;
    this.pacer = pacer;
    if (limiter !== undefined) await this.reserve(limiter);
    if (gate !== undefined && !this.enter(gate)) await this.waitAtGate(this.ticket as Ticket);
    if (limiter !== undefined) await followPause(call, limiter);
    call.options.signal?.throwIfAborted();
    call.now = clock.now();
    // While it waited, a pause may have begun, or its route may have been put in a bucket.
    if (call.now >= pacer.pausedUntil && pacer === call.target.pacerFor(call.options.route)) return;
    this.giveUp();
    return this.takeTurn();
  }

  private async reserve(limiter: Limiter): Promise<void> {
    const { context, options, deadline } = this.call;
    const { key = '', limiterKey = key, cost, signal, caller, weight } = options;
    const maxWait = Math.max(0, deadline - context.settings.clock.now());
    const reservation = await limiter.reserve(limiterKey, { cost, maxWait, signal, caller, weight });
    if (!reservation.allowed) throw new RejectedError(reservation.reason as RejectionReason, reservation.retryAfterMs);
    this.reservation = reservation;
  }

  /** Says whether it is through. */
  private enter(gate: PromiseGate): boolean {
    const { caller, priority } = this.call.options;
    this.ticket ??= gate.enter((caller ?? priority) === undefined ? undefined : { caller, priority });
    return this.ticket.state === 'admitted';
  }

  private async waitAtGate(ticket: Ticket): Promise<void> {
    const { context, options, deadline } = this.call;
    if (ticket.state === 'waiting') {
      await context.pacing.sleepUntil(deadline, options.signal, (wake) => {
        ticket.onDecided = wake;
      });
    }
    options.signal?.throwIfAborted();
    if (ticket.state === 'admitted') return;
    throw new RejectedError(ticket.refusal?.reason ?? 'overloaded', ticket.refusal?.retryAfterMs ?? 1000);
  }
}
