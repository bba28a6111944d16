import { Delivery, type Ending, type Holder } from '../delivery.js';
import type { Intake } from '../source.js';
import type { RabbitChannel, RabbitMessage } from './api.js';

/** The protocol's largest prefetch count. */
const MAX_PREFETCH = 65_535;
/** Prefetch comes down only once it is this many times the limit, which an estimator moves up and down all the time. */
const SLACK = 1.5;
/** When the limit rises, the smallest subscriptions beyond this many are merged. */
const MAX_SUBSCRIPTIONS = 6;

interface Subscription extends Holder<RabbitMessage> {
  readonly prefetch: number;
  tag: string;
  unacknowledged: number;
  cancelled: boolean;
}

/**
 * One channel's life, with a prefetch that follows the gate.
 *
 * RabbitMQ fixes a prefetch when a subscription begins, and the kind that is shared by a channel does not work on
 * quorum queues. So the prefetch here is the sum of a few subscriptions: it grows by adding one, and shrinks by
 * cancelling some. What a cancelled one has yet to acknowledge still counts.
 */
export class Session {
  /** Messages that are to be rejected when they end, and not acknowledged. */
  readonly rejected = new WeakSet<RabbitMessage>();
  private readonly channel: RabbitChannel;
  private readonly queue: string;
  private readonly intake: Intake<RabbitMessage>;
  private readonly onCancelled: () => void;
  private readonly subscriptions: Subscription[] = [];
  private prefetch = 0;
  /** Unacknowledged messages of cancelled subscriptions. */
  private stragglers = 0;
  private lastLimit = 0;
  private open = true;

  /** `onCancelled` hears that the broker has ended a subscription. */
  constructor(channel: RabbitChannel, queue: string, intake: Intake<RabbitMessage>, onCancelled: () => void) {
    this.channel = channel;
    this.queue = queue;
    this.intake = intake;
    this.onCancelled = onCancelled;
  }

  /** Whether `adjust` has anything to do. */
  get isOff(): boolean {
    return this.prefetch > SLACK * this.limit || this.gap > 0;
  }

  /** One step towards the gate's limit. Not to be called while another is under way. */
  async adjust(): Promise<void> {
    const { limit, subscriptions } = this;
    const rising = limit > this.lastLimit;
    this.lastLimit = limit;
    if (this.prefetch > SLACK * limit) while (this.prefetch > limit) await this.cancelSmallest();
    while (rising && subscriptions.length > MAX_SUBSCRIPTIONS) await this.cancelSmallest();
    // Under a limit that moves, a first of 1 can always stay. With none left, an auto-delete queue would go.
    if (this.intake.adaptive && subscriptions.length === 0) await this.subscribe(1);
    if (this.gap > 0) await this.subscribe(this.gap);
  }

  async cancelAll(): Promise<void> {
    for (const subscription of this.subscriptions.toReversed()) await this.cancel(subscription);
  }

  /** Closing requeues whatever is unacknowledged. */
  async close(): Promise<void> {
    if (this.open) await this.channel.close();
  }

  /** The channel has closed, and the broker has its messages back. */
  lose(): void {
    this.open = false;
    this.intake.loseAll();
  }

  private settle(subscription: Subscription, message: RabbitMessage, ending: Ending): void {
    subscription.unacknowledged--;
    if (subscription.cancelled) this.stragglers--;
    if (!this.open) return;
    try {
      if (ending !== 'done') this.channel.reject(message, true);
      else if (this.rejected.has(message)) this.channel.reject(message, false);
      else this.channel.ack(message);
    } catch (error) {
      this.intake.report(error);
    }
  }

  private get limit(): number {
    return Math.min(MAX_PREFETCH, this.intake.concurrency);
  }

  /** The prefetch to add. While most of it is still held by stragglers, none, or it would come one by one. */
  private get gap(): number {
    const free = this.limit - this.prefetch - this.stragglers;
    return free >= this.stragglers ? free : 0;
  }

  private async subscribe(prefetch: number): Promise<void> {
    const subscription: Subscription = {
      prefetch,
      tag: '',
      unacknowledged: 0,
      cancelled: false,
      settle: ({ message }, ending) => this.settle(subscription, message, ending),
    };
    await this.channel.prefetch(prefetch);
    const { consumerTag } = await this.channel.consume(this.queue, (message) => {
      if (message === null) return this.onCancelled();
      subscription.unacknowledged++;
      this.intake.offer(new Delivery(message, subscription));
    });
    subscription.tag = consumerTag;
    this.subscriptions.push(subscription);
    this.prefetch += prefetch;
  }

  private cancelSmallest(): Promise<void> {
    return this.cancel(this.subscriptions.slice(1).reduce((a, b) => (b.prefetch < a.prefetch ? b : a)));
  }

  private async cancel(subscription: Subscription): Promise<void> {
    await this.channel.cancel(subscription.tag);
    this.subscriptions.splice(this.subscriptions.indexOf(subscription), 1);
    this.prefetch -= subscription.prefetch;
    subscription.cancelled = true;
    this.stragglers += subscription.unacknowledged;
  }
}
