import type { Cancel } from '../../base/clock.js';
import { readDuration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { checkFields, readCount } from '../../base/options.js';
import type { Settings } from '../settings.js';
import type { Intake, Source } from '../source.js';
import { recoveryDelay } from '../time.js';
import type { SqsConsumerOptions, SqsMessage } from './api.js';
import { Forecast, HORIZON_MS } from './forecast.js';
import { Group, type Groups } from './group.js';
import { Leases } from './leases.js';
import { BATCH_SIZE, Queue } from './queue.js';

/** The SDK has 50 sockets by default, and long polls must leave some for deletes and renewals. */
const MAX_RECEIVES = 16;
/** Past this many finished messages that SQS has yet to hear of, no more are received. */
const MAX_UNDELETED = 200;
/** SQS hides a message for at most 12 hours from its receipt, and refuses a renewal that would pass that. */
const MAX_HIDDEN_SECONDS = 6 * 3600;

export class SqsSource implements Source<SqsMessage>, Groups {
  readonly intake: Intake<SqsMessage>;
  readonly leases: Leases;
  readonly lastResort: Source<SqsMessage>['lastResort'];
  readonly deferSeconds: number;
  buffered = 0;
  private readonly settings: Settings<SqsMessage>;
  private readonly queue: Queue;
  private readonly forecast: Forecast;
  private readonly visibilitySeconds: number;
  private readonly waitSeconds: number;
  private readonly prefetch: number;
  private readonly receives = new Set<Promise<void>>();
  /** The room that those receives have claimed. */
  private claimed = 0;
  /** Grows while receives come back full, so that an idle queue is polled only once at a time. */
  private maxReceives = 1;
  private failures = 0;
  private woken = false;
  private cancelRest: Cancel | undefined = undefined;
  private cancelRecheck: Cancel | undefined = undefined;
  private state: 'running' | 'halted' | 'closed' = 'running';

  constructor(options: SqsConsumerOptions, settings: Settings<SqsMessage>, intake: Intake<SqsMessage>) {
    const { visibilityTimeout = '30s', waitTime = '5s', prefetch = 0 } = options;
    this.settings = settings;
    this.intake = intake;
    this.queue = new Queue(options);
    this.visibilitySeconds = readSeconds('visibilityTimeout', visibilityTimeout, 2, MAX_HIDDEN_SECONDS);
    this.waitSeconds = readSeconds('waitTime', waitTime, 1, 20);
    this.prefetch = readCount('prefetch', prefetch, 0);
    this.deferSeconds = Math.min(MAX_HIDDEN_SECONDS, Math.ceil(settings.retry.maxDelay / 1000));
    this.lastResort = readDeadLetter(options);
    this.forecast = new Forecast(settings, intake);
    this.leases = new Leases(this.queue, this.visibilitySeconds, settings, {
      wake: () => this.wake(),
      report: (error) => intake.report(error),
    });
    this.wake();
  }

  wake(): void {
    if (this.woken) return;
    this.woken = true;
    // By then, all the handlers that end together have made their room.
    setImmediate(() => {
      this.woken = false;
      this.poll();
    });
  }

  async halt(): Promise<void> {
    this.state = 'halted';
    this.cancelRest?.();
    this.cancelRecheck?.();
    // SQS may answer a receive that was aborted, and those messages would stay hidden with nobody to hand them back.
    await Promise.all(this.receives);
  }

  close(): Promise<void> {
    this.state = 'closed';
    return this.leases.close();
  }

  private poll(): void {
    if (this.state !== 'running' || this.cancelRest !== undefined || this.leases.undeleted > MAX_UNDELETED) return;
    while (this.receives.size < this.maxReceives) {
      const count = Math.min(BATCH_SIZE, this.intake.room(this.prefetch) - this.claimed);
      // Each call is paid for, so only the first may be for less than a batch.
      if (count < (this.receives.size === 0 ? 1 : BATCH_SIZE)) return;
      this.claimed += count;
      const receive = this.receive(count).then((asked) => {
        this.claimed -= count;
        this.receives.delete(receive);
        if (asked) this.wake();
      });
      this.receives.add(receive);
    }
  }

  /** Says whether SQS was asked. If not, only time or a message's start can change the limiter's answer. */
  private async receive(room: number): Promise<boolean> {
    const count = await this.forecast.claim(room);
    if (this.state !== 'running') return false;
    if (count === 0) {
      this.maxReceives = Math.max(1, this.maxReceives - 1);
      this.cancelRecheck?.();
      this.cancelRecheck = this.settings.clock.after(HORIZON_MS / 2, () => this.poll());
      return false;
    }
    let messages: SqsMessage[] = [];
    try {
      messages = await this.queue.receive(count, this.visibilitySeconds, this.waitSeconds);
      this.failures = 0;
      this.maxReceives = Math.max(1, Math.min(MAX_RECEIVES, this.maxReceives + (messages.length > 0 ? 1 : -1)));
      this.accept(messages);
    } catch (error) {
      this.intake.report(error);
      this.maxReceives = 1;
      this.rest(recoveryDelay(++this.failures, this.settings.random));
    }
    this.forecast.settle(count, messages.length);
    return true;
  }

  private accept(messages: SqsMessage[]): void {
    if (this.state === 'closed') this.leases.turnAway(messages);
    else for (const group of this.queue.isFifo ? byGroup(messages) : messages.map(alone)) new Group(group, this);
  }

  private rest(ms: number): void {
    if (this.state !== 'running') return;
    this.cancelRest ??= this.settings.clock.after(ms, () => {
      this.cancelRest = undefined;
      this.poll();
    });
  }
}

function alone(message: SqsMessage): SqsMessage[] {
  return [message];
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

function readDeadLetter({ client, queueUrl, deadLetter }: SqsConsumerOptions): Source<SqsMessage>['lastResort'] {
  if (deadLetter === undefined || typeof deadLetter === 'function') return deadLetter ?? 'defer';
  checkFields('deadLetter', deadLetter, ['queueUrl']);
  const target = new Queue({ client, queueUrl: deadLetter.queueUrl }, 'deadLetter.queueUrl');
  if (target.url === queueUrl) throw invalid('deadLetter.queueUrl', queueUrl, 'use another queue than queueUrl');
  return (message) => target.sendCopy(message);
}
