import { AbortWatch } from '../../base/abort-watch.js';
import { RejectedError } from '../../base/errors.js';
import { checkFields, readSignal } from '../../base/options.js';
import type { EntryOptions, Gate, GateEvents, GateStats, Permit, Refusal, RunOptions } from './api.js';
import { Semaphore } from './semaphore.js';
import type { GateSettings } from './settings.js';
import type { Ticket } from './ticket.js';

const RUN_FIELDS = ['caller', 'priority', 'cost', 'signal'];
const NO_OPTIONS: RunOptions = {};

/** The public gate, which adds promises, signals and errors to a `Semaphore`. */
export class PromiseGate implements Gate {
  private readonly semaphore: Semaphore;
  private readonly mostQueued: number;
  private readonly aborts = new AbortWatch<Ticket>((tickets) => {
    // They leave newest first, or the room that one leaves would go to the next of them.
    for (const ticket of tickets.reverse()) {
      ticket.withdraw();
      ticket.announce();
    }
  });

  constructor(settings: GateSettings) {
    this.semaphore = new Semaphore(settings);
    this.mostQueued = settings.queue;
  }

  /** Headgate's own layers use this, which makes no promise or error. The ticket is admitted, refused or waiting. */
  enter(options: EntryOptions = NO_OPTIONS): Ticket {
    return this.semaphore.enter(options);
  }

  run<Result>(work: () => Result, options: RunOptions = NO_OPTIONS): Promise<Awaited<Result>> {
    if (options !== NO_OPTIONS || !this.semaphore.tryEnterUnseen()) return this.runWithTicket(work, options);
    // Handlers that all calls share cost less than an async function does.
    try {
      return Promise.resolve(work()).then(this.onResult, this.onError);
    } catch (error) {
      return Promise.reject(error).catch(this.onError);
    }
  }

  async acquire(options: RunOptions = NO_OPTIONS): Promise<Permit> {
    const ticket = this.request(options);
    if (ticket.state === 'waiting') await this.decision(ticket, options.signal);
    this.confirm(ticket, options.signal);
    return ticket;
  }

  stats(): GateStats {
    return this.semaphore.stats();
  }

  on<Name extends keyof GateEvents>(name: Name, listener: (event: GateEvents[Name]) => void): () => void {
    return this.semaphore.events.on(name, listener);
  }

  close(): Promise<void> {
    return this.semaphore.close();
  }

  private readonly onResult = <Result>(result: Result): Result => {
    this.semaphore.releaseUnseen();
    return result;
  };

  private readonly onError = (error: unknown): never => {
    this.semaphore.releaseUnseen();
    throw error;
  };

  private async runWithTicket<Result>(work: () => Result, options: RunOptions): Promise<Awaited<Result>> {
    const ticket = this.request(options);
    const { signal } = options;
    // Resuming here, and not in the call that freed the slot, keeps the caller's async context.
    if (ticket.state === 'waiting') await this.decision(ticket, signal);
    this.confirm(ticket, signal);
    try {
      const result = await work();
      if (signal?.aborted) ticket.abandon();
      else ticket.release();
      return result;
    } catch (error) {
      if (isOverload(error)) ticket.release('overload');
      else if (signal?.aborted) ticket.abandon();
      else ticket.release('ignore');
      throw error;
    }
  }

  private request(options: RunOptions): Ticket {
    if (options !== NO_OPTIONS) {
      checkFields('options', options, RUN_FIELDS);
      readSignal(options.signal)?.throwIfAborted();
    }
    return this.semaphore.enter(options);
  }

  private decision(ticket: Ticket, signal: AbortSignal | undefined): Promise<unknown> {
    if (signal !== undefined) this.aborts.add(signal, ticket);
    return new Promise((resolve) => {
      ticket.onDecided = resolve;
    });
  }

  /** Throws unless the call may start. Its caller may have left even since it was admitted. */
  private confirm(ticket: Ticket, signal: AbortSignal | undefined): void {
    if (signal !== undefined) {
      this.aborts.delete(signal, ticket);
      if (signal.aborted) ticket.release('ignore');
      signal.throwIfAborted();
    }
    if (ticket.refusal !== undefined) throw rejection(ticket.refusal, this.semaphore.queued >= this.mostQueued);
  }
}

export function isOverload(error: unknown): boolean {
  if (error instanceof RejectedError) return error.reason === 'overloaded';
  return (error as Error | undefined)?.name === 'TimeoutError';
}

/** The error has no stack trace, which would be most of a refusal's cost just when there are many. */
function rejection({ reason, retryAfterMs }: Refusal, isQueueFull: boolean): RejectedError {
  const detail = isQueueFull && reason === 'overloaded' ? '. No more calls may wait: see the `queue` option' : '';
  const { stackTraceLimit } = Error;
  // Unlike an assignment, this does not throw where `Error` is frozen.
  Reflect.set(Error, 'stackTraceLimit', 0);
  const error = new RejectedError(reason, retryAfterMs, detail);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return error;
}
