import { isOverload } from '../backpressure/gate/gate.js';
import type { Ticket } from '../backpressure/gate/index.js';
import { RejectedError } from '../base/errors.js';
import { inBackground } from '../base/eventually.js';
import { backoff } from '../client/retries.js';
import { FatalAdmissionError, MessageAdmission } from './admission.js';
import type { ConsumerEvents } from './api.js';
import type { Delivery, Disposition } from './delivery.js';
import type { ErrorEmitter } from './error-emitter.js';
import { type KeyQueues, KeyWait } from './key-queues.js';
import type { ConsumerSettings } from './settings.js';
import type { MessageSource } from './source.js';

/** A rejected message waits at least this long, doubled at each rejection, however short the retry hint is. */
const MIN_REJECTED_WAIT_MS = 5;

/** After an attempt, a delivery ends with a disposition, is tried again after so many milliseconds, or waits for its key. */
export type NextStep = Disposition | number | KeyWait;

/** The runner calls back into the consumer loop through this interface. */
export interface AttemptHost<Message> {
  readonly events: ErrorEmitter<ConsumerEvents<Message>>;
  readonly source: MessageSource<Message>;
  readonly keyQueues: KeyQueues<Message>;
  /** This is called once the limiter and the gate have admitted the delivery. It says whether the handler may start. */
  beginAttempt(delivery: Delivery<Message>): boolean;
  endAttempt(delivery: Delivery<Message>, next: NextStep): void;
  pause(ms: number): void;
  report(error: unknown): void;
  fail(error: unknown): void;
}

/** Runs one attempt at a message, and decides what follows it. */
export class AttemptRunner<Message> {
  readonly counts = { inFlight: 0, handled: 0, failed: 0, slowed: 0, deadLettered: 0 };
  private readonly settings: ConsumerSettings<Message>;
  private readonly loop: AttemptHost<Message>;
  readonly admission: MessageAdmission<Message>;

  constructor(settings: ConsumerSettings<Message>, loop: AttemptHost<Message>) {
    this.settings = settings;
    this.loop = loop;
    this.admission = new MessageAdmission(settings, loop.keyQueues);
  }

  /** The promise never rejects. */
  async run(delivery: Delivery<Message>): Promise<void> {
    const { loop, counts } = this;
    const { handler, clock } = this.settings;
    const { message, attempt } = delivery;
    let slot: Ticket | undefined;
    let next: NextStep = 'done';
    try {
      const entry = this.admission.enter(delivery);
      const ticket = entry instanceof Promise ? await entry : entry;
      if (loop.beginAttempt(delivery)) {
        slot = ticket;
        counts.inFlight++;
        const startedAt = loop.events.hasListeners ? clock.now() : undefined;
        await handler(message, delivery);
        this.releaseSlot(slot, delivery, 'success');
        counts.handled++;
        if (startedAt !== undefined)
          loop.events.emit('handled', { message, attempt, durationMs: clock.now() - startedAt });
      } else {
        this.admission.cancel(ticket, delivery);
        next = 0;
      }
    } catch (error) {
      if (slot !== undefined) this.releaseSlot(slot, delivery, isOverload(error) ? 'overload' : 'ignore');
      next = await this.handleError(delivery, error);
    }
    loop.endAttempt(delivery, next);
  }

  private releaseSlot(
    slot: Ticket,
    { reservation }: Delivery<Message>,
    outcome: 'success' | 'overload' | 'ignore',
  ): void {
    this.counts.inFlight--;
    slot.release(outcome);
    if (reservation !== undefined) void inBackground(() => reservation.settle());
  }

  private async handleError(delivery: Delivery<Message>, error: unknown): Promise<NextStep> {
    if (error instanceof FatalAdmissionError) this.loop.fail(error);
    if (error instanceof FatalAdmissionError || delivery.aborted) return 0;
    if (error instanceof KeyWait) return error;
    // Waiting cannot help a cost that is too high, so that counts as a failure.
    if (error instanceof RejectedError && error.reason !== 'cost-too-high') return this.postpone(delivery, error);

    const { retry, random } = this.settings;
    const { message, attempt } = delivery;
    this.counts.failed++;
    this.loop.events.warn('failure', { message, attempt, error }, `try ${attempt} at a message failed`);
    const retryInMs = backoff(retry, attempt, undefined, random);
    try {
      const disposition =
        attempt < retry.attempts && retry.when(error) ? undefined : await this.giveUp(delivery, error);
      if (disposition !== undefined) return disposition;
    } catch (cause) {
      this.loop.report(new Error('A message could not be dead-lettered, and will be tried again', { cause }));
    }
    delivery.attempt++;
    return retryInMs;
  }

  private async giveUp({ message, attempt }: Delivery<Message>, error: unknown): Promise<Disposition | undefined> {
    const { onExhausted } = this.loop.source;
    if (typeof onExhausted === 'string') return onExhausted === 'defer' ? 'deferred' : undefined;
    await onExhausted(message, error);
    this.counts.deadLettered++;
    this.loop.events.emit('dead-letter', { message, attempt, error });
    return 'done';
  }

  private postpone(delivery: Delivery<Message>, { reason, retryAfterMs }: RejectedError): number {
    const { baseDelay, maxDelay } = this.settings.retry;
    const hintMs = retryAfterMs < Infinity ? retryAfterMs : baseDelay;
    // A long wait may concern only this message, such as one tenant's quota, so the pause for the others is capped.
    const pauseMs = Math.min(hintMs, maxDelay);
    this.counts.slowed++;
    this.loop.pause(pauseMs);
    this.loop.events.emit('slow', { message: delivery.message, reason, pauseMs });
    return Math.max(hintMs, Math.min(maxDelay, MIN_REJECTED_WAIT_MS * 2 ** delivery.rejections++));
  }
}
