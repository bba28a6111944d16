import type { Cancel } from '../../base/clock.js';
import { readDuration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { checkFields, readCount } from '../../base/options.js';
import { FetchBudget, HORIZON_MS } from '../fetch-budget.js';
import type { ConsumerSettings } from '../settings.js';
import type { LoopInput, MessageSource, WaitingPlace } from '../source.js';
import { recoveryDelay } from '../time.js';
import type { SqsConsumerOptions, SqsMessage } from './api.js';
import { type GroupContext, MessageGroup } from './group.js';
import { VisibilityLeases } from './leases.js';
import { BATCH_SIZE, QueueClient } from './queue-client.js';
import { receiveCount } from './redrive.js';

/** The SDK has 50 sockets by default, and long polls must leave some for deletes and renewals. */
const MAX_RECEIVES = 16;
/** Receiving pauses while more than this many finished messages are waiting to be deleted. */
const MAX_UNDELETED = 200;
/** SQS hides a message for at most 12 hours from its receipt, and refuses a renewal that would pass that. */
const MAX_LEASE_SECONDS = 12 * 3600;
const MAX_HIDDEN_SECONDS = MAX_LEASE_SECONDS / 2;
/** A FIFO queue is read one message at a time for this long after a deferred message becomes visible again. */
const ONE_BY_ONE_MS = 60_000;
/** A long poll may last this much longer than it asked to. */
const RECEIVE_MARGIN_SECONDS = 3;

export class SqsSource implements MessageSource<SqsMessage>, GroupContext {
  readonly loop: LoopInput<SqsMessage>;
  readonly leases: VisibilityLeases;
  readonly onExhausted: MessageSource<SqsMessage>['onExhausted'];
  readonly deferSeconds: number;
  buffered = 0;
  private readonly settings: ConsumerSettings<SqsMessage>;
  private readonly queue: QueueClient;
  private readonly budget: FetchBudget<SqsMessage>;
  private readonly visibilitySeconds: number;
  private readonly waitSeconds: number;
  private readonly prefetch: number;
  private readonly receives = new Set<Promise<void>>();
  /** The pending receives have claimed room for this many messages. */
  private claimed = 0;
  /** This grows while receives return messages, so that an idle queue has only one long poll at a time. */
  private maxReceives = 1;
  /** A FIFO queue is read one message at a time until this moment, and also before its first message. */
  private oneByOneUntil = Infinity;
  private failures = 0;
  private woken = false;
  private polling = false;
  private cancelBackoff: Cancel | undefined = undefined;
  private cancelRecheck: Cancel | undefined = undefined;
  private state: 'running' | 'stopping' | 'closed' = 'running';

  constructor(options: SqsConsumerOptions, settings: ConsumerSettings<SqsMessage>, loop: LoopInput<SqsMessage>) {
    const { visibilityTimeout = '30s', waitTime = '5s', prefetch = 0 } = options;
    this.settings = settings;
    this.loop = loop;
    this.queue = new QueueClient(options);
    this.visibilitySeconds = readSeconds('visibilityTimeout', visibilityTimeout, 2, MAX_HIDDEN_SECONDS);
    this.waitSeconds = readSeconds('waitTime', waitTime, 1, 20);
    this.prefetch = readCount('prefetch', prefetch, 0);
    // A receive that is already waiting would take a deferred FIFO message together with those behind it.
    const leastSeconds = this.queue.isFifo ? this.waitSeconds + RECEIVE_MARGIN_SECONDS : 0;
    this.deferSeconds = Math.min(MAX_HIDDEN_SECONDS, Math.max(leastSeconds, Math.ceil(settings.retry.maxDelay / 1000)));
    this.onExhausted = readDeadLetter(options);
    this.budget = new FetchBudget(settings, loop);
    this.leases = new VisibilityLeases(this.queue, this.visibilitySeconds, settings, {
      wake: () => this.wake(),
      report: (error) => loop.report(error),
    });
    this.wake();
  }

  wake(): void {
    if (this.woken) return;
    this.woken = true;
    // The poll is deferred, so that all the handlers that end in the same turn have freed their room.
    setImmediate(() => {
      this.woken = false;
      void this.poll();
    });
  }

  placeWaiting(message: SqsMessage): Promise<WaitingPlace> {
    return this.leases.guard.placeWaiting(message);
  }

  onReturned(): void {
    this.oneByOneUntil = this.settings.clock.now() + 1000 * this.deferSeconds + ONE_BY_ONE_MS;
  }

  async stopFetching(): Promise<void> {
    this.state = 'stopping';
    this.cancelBackoff?.();
    this.cancelRecheck?.();
    // Receives are awaited and not aborted, since SQS may still answer one, and its messages would stay hidden.
    await Promise.all(this.receives);
  }

  close(): Promise<void> {
    this.state = 'closed';
    return this.leases.close();
  }

  /** Starts receives while there is room. Only one poll runs at a time, since each asks the limiter. */
  private async poll(): Promise<void> {
    if (this.polling) return;
    this.polling = true;
    while (this.mayReceive && this.isWorthACall(this.room)) {
      const startable = await this.budget.startable();
      if (!this.mayReceive) break;
      const count = Math.min(this.room, startable - this.loop.waiting - this.claimed);
      if (!this.isWorthACall(count)) {
        // The start of a message wakes the source, but a limit that refills does not, so a timer checks again.
        this.cancelRecheck?.();
        this.cancelRecheck = this.settings.clock.after(HORIZON_MS / 2, () => this.wake());
        break;
      }
      this.claimed += count;
      const receive = this.receive(count).then(() => {
        this.claimed -= count;
        this.receives.delete(receive);
        this.wake();
      });
      this.receives.add(receive);
    }
    this.polling = false;
  }

  private get mayReceive(): boolean {
    if (this.state !== 'running' || this.cancelBackoff !== undefined) return false;
    return this.receives.size < this.maxReceives && this.leases.undeleted <= MAX_UNDELETED;
  }

  /** In a FIFO batch, every message behind one that keeps failing would use up a receive each time too. */
  private get batchSize(): number {
    return this.queue.isFifo && this.settings.clock.now() < this.oneByOneUntil ? 1 : BATCH_SIZE;
  }

  private get room(): number {
    return Math.min(this.batchSize, this.loop.room(this.prefetch) - this.claimed);
  }

  /** SQS bills each call, so only the first concurrent receive may ask for less than a full batch. */
  private isWorthACall(count: number): boolean {
    return count >= (this.receives.size === 0 ? 1 : this.batchSize);
  }

  private async receive(count: number): Promise<void> {
    try {
      const messages = await this.queue.receive(count, this.visibilitySeconds, this.waitSeconds);
      this.failures = 0;
      this.maxReceives = Math.max(1, Math.min(MAX_RECEIVES, this.maxReceives + (messages.length > 0 ? 1 : -1)));
      this.accept(messages);
    } catch (error) {
      this.loop.report(error);
      this.maxReceives = 1;
      this.backOff(recoveryDelay(++this.failures, this.settings.random));
    }
  }

  private accept(messages: SqsMessage[]): void {
    if (messages.some((message) => receiveCount(message) > 1)) this.onReturned();
    else if (messages.length > 0 && this.oneByOneUntil === Infinity) this.oneByOneUntil = -Infinity;
    if (this.state === 'closed') {
      for (const message of messages) this.leases.handBackLate(message);
      return;
    }
    // The deadline leaves a minute for handing the messages back.
    const deadline = this.settings.clock.now() + 1000 * (MAX_LEASE_SECONDS - this.visibilitySeconds - 60);
    const groups = this.queue.isFifo ? byGroup(messages) : messages.map((message) => [message]);
    for (const group of groups) new MessageGroup(group, this, deadline);
  }

  private backOff(ms: number): void {
    if (this.state !== 'running') return;
    this.cancelBackoff ??= this.settings.clock.after(ms, () => {
      this.cancelBackoff = undefined;
      void this.poll();
    });
  }
}

function byGroup(messages: SqsMessage[]): Iterable<SqsMessage[]> {
  const groups = new Map<string | undefined, SqsMessage[]>();
  for (const message of messages) {
    const id = message.Attributes?.MessageGroupId;
    groups.set(id, [...(groups.get(id) ?? []), message]);
  }
  return groups.values();
}

function readSeconds(field: string, value: unknown, least: number, most: number): number {
  const seconds = readDuration(field, value) / 1000;
  if (Number.isInteger(seconds) && seconds >= least && seconds <= most) return seconds;
  throw invalid(field, value, `use whole seconds, from '${least}s' to '${most}s'`);
}

function readDeadLetter({
  client,
  queueUrl,
  deadLetter,
}: SqsConsumerOptions): MessageSource<SqsMessage>['onExhausted'] {
  if (deadLetter === undefined || typeof deadLetter === 'function') return deadLetter ?? 'defer';
  checkFields('deadLetter', deadLetter, ['queueUrl']);
  const target = new QueueClient({ client, queueUrl: deadLetter.queueUrl }, 'deadLetter.queueUrl');
  if (target.url === queueUrl) throw invalid('deadLetter.queueUrl', queueUrl, 'use another queue than queueUrl');
  return (message) => target.sendCopy(message);
}
