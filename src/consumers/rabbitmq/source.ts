import type { Cancel } from '../../base/clock.js';
import { invalid } from '../../base/errors.js';
import { checkFields } from '../../base/options.js';
import type { DeadLetter } from '../api.js';
import { readName, type Settings } from '../settings.js';
import type { Intake, Source } from '../source.js';
import { recoveryDelay } from '../time.js';
import type { RabbitChannel, RabbitClient, RabbitConsumerOptions, RabbitMessage } from './api.js';
import { readConnection } from './channels.js';
import { DeadLetters } from './dead-letters.js';
import { Session } from './session.js';

/** The least time between two changes of prefetch, in which the moves of a rising limit add up. */
const ADJUST_MS = 20;
/** Tries at opening a channel. One may fail with the connection, but a client that recovers holds up the next. */
const OPEN_ATTEMPTS = 3;
const ENDED = 'The connection to RabbitMQ has ended: connect with { recovery: true }, and close it only after stop()';

/** Keeps one session going, and begins another whenever its channel closes. */
export class RabbitSource implements Source<RabbitMessage> {
  readonly buffered = 0;
  readonly lastResort: DeadLetter<RabbitMessage>;
  private readonly client: RabbitClient;
  private readonly queue: string;
  private readonly settings: Settings<RabbitMessage>;
  private readonly intake: Intake<RabbitMessage>;
  private deadLetters: DeadLetters | undefined = undefined;
  private session: Session | undefined = undefined;
  private adjusting: Promise<void> | undefined = undefined;
  private cancelTimer: Cancel | undefined = undefined;
  /** Sessions in a row that never subscribed. */
  private failures = 0;
  private halted = false;

  constructor(options: RabbitConsumerOptions, settings: Settings<RabbitMessage>, intake: Intake<RabbitMessage>) {
    this.client = readConnection(options.client);
    this.queue = readName('queue', options.queue);
    this.settings = settings;
    this.intake = intake;
    this.lastResort = this.readDeadLetter(options.deadLetter);
    void this.open(1);
  }

  wake(): void {
    const { session } = this;
    if (!session?.isOff || this.halted || this.adjusting !== undefined || this.cancelTimer !== undefined) return;
    this.adjusting = session.adjust().then(
      () => {
        this.failures = 0;
        this.adjusting = undefined;
        if (this.session === session) this.later(ADJUST_MS, () => this.wake());
      },
      // A call fails only with its channel, whose closing is reported and mended.
      () => {
        this.adjusting = undefined;
      },
    );
  }

  async halt(): Promise<void> {
    this.halted = true;
    this.cancelTimer?.();
    await this.adjusting;
    // It fails only with its channel, as when `stop()` has no time to wait for it, and nothing arrives then either.
    await this.session?.cancelAll().catch(() => {});
  }

  async close(): Promise<void> {
    await Promise.all([this.session?.close(), this.deadLetters?.close()]);
  }

  private async open(attempt: number): Promise<void> {
    try {
      const channel = await this.client.createChannel();
      if (this.halted) await channel.close();
      else this.begin(channel);
    } catch (cause) {
      if (attempt < OPEN_ATTEMPTS)
        this.later(recoveryDelay(attempt, this.settings.random), () => this.open(attempt + 1));
      else this.intake.fail(new Error(ENDED, { cause }));
    }
  }

  private begin(channel: RabbitChannel): void {
    let reason: Error | undefined;
    const session = new Session(channel, this.queue, this.intake, () => {
      reason ??= new Error(`RabbitMQ has cancelled the subscription to ${this.queue}`);
      session.close().catch(() => {});
    });
    channel.on('error', (error) => {
      reason ??= error;
    });
    channel.on('close', () => {
      this.session = undefined;
      session.lose();
      if (this.halted) return;
      this.intake.report(reason ?? new Error('The channel to RabbitMQ has closed'));
      this.later(recoveryDelay(++this.failures, this.settings.random), () => this.open(1));
    });
    this.session = session;
    this.wake();
  }

  private later(ms: number, action: () => unknown): void {
    this.cancelTimer?.();
    if (this.halted) return;
    this.cancelTimer = this.settings.clock.after(ms, () => {
      this.cancelTimer = undefined;
      action();
    });
  }

  private readDeadLetter(option: RabbitConsumerOptions['deadLetter']): DeadLetter<RabbitMessage> {
    if (typeof option === 'function') return option;
    if (option === 'reject') return (message) => this.session?.rejected.add(message);
    if (typeof option === 'string') throw invalid('deadLetter', option, "use { queue }, 'reject' or a function");
    const target = option ?? {};
    checkFields('deadLetter', target, ['queue', 'client']);
    const { queue = `${this.queue}.dead`, client = this.client } = target;
    if (queue === this.queue) throw invalid('deadLetter.queue', queue, 'use another queue than queue');
    const deadLetters = new DeadLetters(
      readConnection(client, 'deadLetter.client'),
      readName('deadLetter.queue', queue),
    );
    this.deadLetters = deadLetters;
    return (message, error) => deadLetters.store(message, error);
  }
}
