import type { EntryOptions, Ticket } from '../backpressure/gate/index.js';
import { RejectedError, type RejectionReason } from '../base/errors.js';
import { type Eventually, inBackground } from '../base/eventually.js';
import type { Costs, Limiter } from '../limiter/api.js';
import type { Delivery } from './delivery.js';
import { type KeyQueues, KeyWait, SLOT_WAIT_MS } from './key-queues.js';
import type { ConsumerSettings } from './settings.js';

/** After this error, no message can ever be admitted again. The `cause` says why. */
export class FatalAdmissionError extends Error {}

/**
 * Admits an attempt through the limiter and then the gate, so that no gate slot is held while it waits for the rate.
 */
export class MessageAdmission<Message> {
  /** This is the cost that was requested for the latest message. */
  latestCost: Costs<string> | undefined = undefined;
  private readonly settings: ConsumerSettings<Message>;
  private readonly entryOptions: EntryOptions;
  private readonly keyQueues: KeyQueues<Message>;

  constructor(settings: ConsumerSettings<Message>, keyQueues: KeyQueues<Message>) {
    this.settings = settings;
    this.keyQueues = keyQueues;
    this.entryOptions = { caller: settings.caller, priority: settings.priority };
  }

  /** Returns a ticket that holds a slot, or throws with nothing left charged. */
  enter(delivery: Delivery<Message>): Eventually<Ticket> {
    const { limiter, gate } = this.settings;
    if (limiter !== undefined) return this.reserve(limiter, delivery);
    const ticket = gate.enter(this.entryOptions);
    return ticket.state === 'admitted' ? ticket : this.queue(ticket, delivery);
  }

  /** Gives back the slot and the charge of an attempt whose handler did not start. */
  cancel(ticket: Ticket, { reservation }: Delivery<Message>): void {
    ticket.withdraw();
    ticket.release('ignore');
    if (reservation !== undefined) void inBackground(() => reservation.cancel());
  }

  private async reserve(limiter: Limiter, delivery: Delivery<Message>): Promise<Ticket> {
    const { key = '', cost, gate } = this.settings;
    const { message, signal } = delivery;
    const keys = typeof key === 'function' ? key(message) : key;
    const costs = typeof cost === 'function' ? cost(message) : cost;
    this.latestCost = costs ?? 1;
    const ownKey = typeof key === 'function' ? JSON.stringify(keys) : undefined;
    if (ownKey !== undefined && this.keyQueues.isBehindOthers(ownKey, delivery)) throw new KeyWait(ownKey);
    // Under a fixed key, no other message could use the slot in which this one waits.
    const maxWait = ownKey === undefined ? Infinity : this.keyQueues.has(delivery) ? SLOT_WAIT_MS : 0;
    const reservation = await limiter.reserve(keys, { cost: costs, maxWait, signal }).catch(rethrowFatalIfClosed);
    if (!reservation.allowed) {
      const refusal = new RejectedError(reservation.reason as RejectionReason, reservation.retryAfterMs);
      if (refusal.reason === 'store-unavailable') throw refusal;
      if (refusal.reason !== 'cost-too-high')
        throw ownKey === undefined ? refusal : new KeyWait(ownKey, refusal.retryAfterMs);
      if (typeof cost !== 'function') throw costTooHighError();
      throw new RangeError("The message's cost is more than the limiter can ever allow", { cause: refusal });
    }
    delivery.reservation = reservation;
    return this.queue(gate.enter(this.entryOptions), delivery);
  }

  private async queue(ticket: Ticket, delivery: Delivery<Message>): Promise<Ticket> {
    if (ticket.state === 'waiting' && !delivery.aborted) {
      const { signal } = delivery;
      await new Promise<void>((resolve) => {
        const wake = (): void => resolve(signal.removeEventListener('abort', wake));
        ticket.onDecided = wake;
        signal.addEventListener('abort', wake);
      });
    }
    if (ticket.state === 'admitted') return ticket;
    const { reason = 'overloaded', retryAfterMs } = ticket.refusal ?? {};
    this.cancel(ticket, delivery);
    const refusal = new RejectedError(reason, retryAfterMs);
    throw reason === 'closed' ? fatal('gate is closed', refusal) : refusal;
  }
}

/** Rethrows a limiter's error, as a fatal one if the limiter is closed. */
export function rethrowFatalIfClosed(error: unknown): never {
  throw error instanceof RejectedError && error.reason === 'closed' ? fatal('limiter is closed', error) : error;
}

export function costTooHighError(): FatalAdmissionError {
  return fatal('cost is more than its limiter can ever allow', new RejectedError('cost-too-high', Infinity));
}

function fatal(why: string, cause: RejectedError): FatalAdmissionError {
  return new FatalAdmissionError(`The consumer has stopped, because its ${why}`, { cause });
}
