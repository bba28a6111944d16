import { Deadlines } from '../outage/deadlines.js';
import type { KnownUsage } from '../outage/known-usage.js';
import type { Batch } from './batch.js';
import type { RedisConnection } from './clients.js';
import { cameTooLate, checkpointIn, timeOfReply } from './decode.js';
import { encode } from './encode.js';
import type { RedisSettings } from './options.js';

/**
 * A batch that is waiting for its reply. Exactly one of `answered` and `failed` is called, and `late` may follow
 * `failed`.
 */
export interface PendingBatch {
  readonly batch: Batch;
  answered(reply: Buffer): void;
  /** `serial` is the batch's number, if it has one and its outcome is unknown. */
  failed(error: Error, serial: number | undefined): void;
  /** Receives Redis's reply if it came after the deadline, or else whether the batch ran. */
  late?(outcome: Buffer | 'ran' | 'did-not-run'): void;
}

export interface TransportListener {
  /** Reports that Redis has lost what was written after `time`, on its clock. */
  lostData(time: number): void;
}

/**
 * Sends batches to one server under a deadline, which the script enforces too: a late batch changes nothing. Batches
 * that touch durable limits are numbered, and Redis keeps the last number as this instance's checkpoint.
 */
export class Transport {
  private readonly connection: RedisConnection;
  private readonly settings: RedisSettings;
  private readonly known: KnownUsage;
  private readonly listener: TransportListener;
  private lastSerial = 0;
  /** The highest serial number that Redis has answered. */
  private confirmedSerial = 0;
  /** The numbered batches whose outcome is unknown, oldest first. It is a list for the reason given in `Deadlines`. */
  private unconfirmed: { readonly pendingBatch: PendingBatch; readonly serial: number }[] = [];
  private readonly inFlight: Deadlines<PendingBatch>;
  /**
   * Redis's time minus this process's. The estimate errs low, so Redis stops accepting a batch before this process
   * stops waiting for it.
   */
  private offset = -Infinity;
  private readonly firstDeadline: number;

  constructor(connection: RedisConnection, settings: RedisSettings, known: KnownUsage, listener: TransportListener) {
    this.connection = connection;
    this.settings = settings;
    this.known = known;
    this.listener = listener;
    this.firstDeadline = performance.now() + settings.connectTimeout;
    this.inFlight = new Deadlines(settings.timeout, (pendingBatch) =>
      pendingBatch.failed(new Error(`Redis did not answer within ${settings.timeout} ms`), this.serialOf(pendingBatch)),
    );
  }

  get pending(): number {
    return this.inFlight.size;
  }

  send(pendingBatch: PendingBatch): void {
    const usual = performance.now() + this.settings.timeout;
    const deadline = this.offset === -Infinity ? Math.max(usual, this.firstDeadline) : usual;
    this.inFlight.set(pendingBatch, deadline);
    this.transmit(pendingBatch, deadline);
  }

  /** Gives up on all that is in flight. */
  abandon(error: Error): void {
    for (const pendingBatch of this.inFlight.requests()) this.fail(pendingBatch, error);
  }

  private transmit(pendingBatch: PendingBatch, deadline: number): void {
    const { batch } = pendingBatch;
    const serial = batch.checkpointIndex > 0 && batch.writesCheckpoint ? ++this.lastSerial : 0;
    if (serial > 0) this.unconfirmed.push({ pendingBatch, serial });
    const request = encode(batch, deadline + this.offset, serial, this.known);
    this.connection.run(batch.keys, [request, ...batch.args]).then(
      (reply) => this.receive(pendingBatch, serial, reply),
      (error: Error) => this.fail(pendingBatch, explained(error)),
    );
  }

  private receive(pendingBatch: PendingBatch, serial: number, reply: Buffer): void {
    this.offset = timeOfReply(reply) - performance.now();
    this.confirm(pendingBatch);
    if (pendingBatch.batch.checkpointIndex > 0 && !cameTooLate(reply)) this.compareCheckpoint(serial, reply);
    const deadline = this.inFlight.get(pendingBatch);
    if (deadline === undefined) {
      pendingBatch.late?.(cameTooLate(reply) ? 'did-not-run' : reply);
    } else if (cameTooLate(reply)) {
      // The deadline has not passed here, so the offset was wrong: it was not known yet, or a stall or a clock step has
      // changed it.
      this.transmit(pendingBatch, deadline);
    } else {
      this.inFlight.delete(pendingBatch);
      pendingBatch.answered(reply);
    }
  }

  /** Uses the checkpoint that a batch found to tell what Redis has lost, and which failed batches ran after all. */
  private compareCheckpoint(serial: number, reply: Buffer): void {
    const found = checkpointIn(reply);
    if (found.serial < this.confirmedSerial) this.listener.lostData(found.time);
    this.confirmedSerial = serial || found.serial;
    for (const { pendingBatch, serial: earlier } of this.unconfirmed) {
      if (this.inFlight.get(pendingBatch) !== undefined || (serial > 0 && earlier > serial)) return;
      this.confirm(pendingBatch);
      pendingBatch.late?.(earlier <= found.serial ? 'ran' : 'did-not-run');
    }
  }

  private serialOf(pendingBatch: PendingBatch): number | undefined {
    return this.unconfirmed.find((entry) => entry.pendingBatch === pendingBatch)?.serial;
  }

  private confirm(pendingBatch: PendingBatch): void {
    this.unconfirmed = this.unconfirmed.filter((entry) => entry.pendingBatch !== pendingBatch);
  }

  private fail(pendingBatch: PendingBatch, error: Error): void {
    if (this.inFlight.delete(pendingBatch)) pendingBatch.failed(error, this.serialOf(pendingBatch));
  }
}

/** When a connection closes, ioredis blames an option that the store sets itself. */
function explained(error: Error): Error {
  return error.name === 'MaxRetriesPerRequestError'
    ? new Error('The connection to Redis was lost', { cause: error })
    : error;
}
