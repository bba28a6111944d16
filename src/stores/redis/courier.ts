import type { Batch } from './batch.js';
import type { Connection } from './clients.js';
import { cameTooLate, timeOfReply } from './decode.js';
import { encode } from './encode.js';
import type { RedisSettings } from './options.js';

/** A timer later than this shows that it was our own event loop that stood still. */
const STALL_MS = 25;

/** A batch on its way. Exactly one of `answered` and `failed` is called, and after `failed` perhaps `late`. */
export interface Delivery {
  readonly batch: Batch;
  answered(reply: Buffer): void;
  failed(error: Error): void;
  /** What became of it in the end: Redis's reply if it ran, and `undefined` if it surely did not. */
  late?(reply: Buffer | undefined): void;
}

/** Sends batches to one server under a deadline, which the script enforces too: a late batch changes nothing. */
export class Courier {
  private readonly connection: Connection;
  private readonly settings: RedisSettings;
  private readonly instance: string;
  /** Deadlines on `performance.now()`, oldest first. */
  private readonly inFlight = new Map<Delivery, number>();
  /** Redis's clock less ours. It errs low, so that Redis stops accepting a batch before we stop waiting for it. */
  private offset = -Infinity;
  private readonly firstDeadline: number;
  private watchdog: NodeJS.Timeout | undefined = undefined;

  constructor(connection: Connection, settings: RedisSettings, instance: string) {
    this.connection = connection;
    this.settings = settings;
    this.instance = instance;
    this.firstDeadline = performance.now() + settings.connectTimeout;
  }

  get pending(): number {
    return this.inFlight.size;
  }

  send(delivery: Delivery): void {
    const usual = performance.now() + this.settings.timeout;
    const deadline = this.offset === -Infinity ? Math.max(usual, this.firstDeadline) : usual;
    this.inFlight.set(delivery, deadline);
    if (this.watchdog === undefined) this.watch(usual);
    this.transmit(delivery, deadline);
  }

  /** Gives up on all that is in flight. */
  abandon(error: Error): void {
    clearTimeout(this.watchdog);
    this.watchdog = undefined;
    for (const delivery of [...this.inFlight.keys()]) this.fail(delivery, error);
  }

  private transmit(delivery: Delivery, deadline: number): void {
    const { batch } = delivery;
    this.connection.run(batch.keys, [encode(batch, deadline + this.offset), this.instance]).then(
      (reply) => this.receive(delivery, reply),
      (error: Error) => this.fail(delivery, error),
    );
  }

  private receive(delivery: Delivery, reply: Buffer): void {
    this.offset = timeOfReply(reply) - performance.now();
    const deadline = this.inFlight.get(delivery);
    if (deadline === undefined) {
      delivery.late?.(cameTooLate(reply) ? undefined : reply);
    } else if (cameTooLate(reply)) {
      // We are still waiting, so it was the offset that was wrong: unknown yet, or upset by a stall or a clock's step.
      this.transmit(delivery, deadline);
    } else {
      this.inFlight.delete(delivery);
      delivery.answered(reply);
    }
  }

  private fail(delivery: Delivery, error: Error): void {
    if (this.inFlight.delete(delivery)) delivery.failed(error);
  }

  /** One timer serves all batches. It looks only after a turn of I/O, in case a reply is waiting to be read. */
  private watch(until: number): void {
    const due = Math.min(until, performance.now() + this.settings.timeout / 4);
    const watchdog = setTimeout(
      () => setImmediate(() => this.watchdog === watchdog && this.expire(due)),
      due - performance.now(),
    );
    this.watchdog = watchdog;
  }

  private expire(due: number): void {
    const now = performance.now();
    const stall = now - due > STALL_MS ? now - due : 0;
    let next = Infinity;
    for (const [delivery, deadline] of this.inFlight) {
      // Time in which we could not listen is not held against Redis.
      const extended = Math.max(deadline, Math.min(deadline + stall, now + this.settings.timeout));
      if (extended <= now) {
        this.fail(delivery, new Error(`Redis did not answer within ${this.settings.timeout} ms`));
      } else {
        this.inFlight.set(delivery, extended);
        next = Math.min(next, extended);
      }
    }
    this.watchdog = undefined;
    if (next < Infinity) this.watch(next);
  }
}
