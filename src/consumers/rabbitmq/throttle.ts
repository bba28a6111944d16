import type { SendOptions } from '../lag/api.js';
import { LagThrottle } from '../lag/throttle.js';
import { readClient } from '../settings.js';
import type {
  RabbitClient,
  RabbitConfirmChannel,
  RabbitPublishOptions,
  RabbitThrottle,
  RabbitThrottleOptions,
} from './api.js';
import { publishConfirmed, readConnection } from './channels.js';

/** All that amqplib says of a refusal, as against a channel that has closed. */
const REFUSED = 'message nacked';
const FIRST_HOLD_MS = 20;

/** A throttle that also heeds what the broker says unasked. */
export class PublishThrottle extends LagThrottle implements RabbitThrottle {
  private readonly client: RabbitClient;
  private readonly listeners = Object.entries({
    blocked: () => this.setBlocked(true),
    unblocked: () => this.setBlocked(false),
    // No word of unblocking comes on a connection that has ended.
    disconnect: () => this.setBlocked(false),
    close: () => this.setBlocked(false),
  });

  constructor(options: RabbitThrottleOptions) {
    readConnection(options?.client);
    super(options, ['client']);
    this.client = options.client;
    for (const [event, listener] of this.listeners) this.client.on(event, listener);
  }

  async publish(
    channel: RabbitConfirmChannel,
    exchange: string,
    routingKey: string,
    content: Buffer,
    { signal, ...options }: RabbitPublishOptions & Pick<SendOptions, 'signal'> = {},
  ): Promise<void> {
    readClient('channel', channel, 'waitForConfirms', 'use createConfirmChannel(): no other hears of a refusal');
    const deadline = this.deadline();
    for (let refusals = 0; ; refusals++) {
      await this.waitUntil(deadline, { signal });
      try {
        return await publishConfirmed(channel, exchange, routingKey, content, options);
      } catch (error) {
        if ((error as Error).message !== REFUSED) throw error;
        this.holdBack(Math.min(this.monitor.intervalMs, FIRST_HOLD_MS * 2 ** refusals), deadline);
      }
    }
  }

  override close(): Promise<void> {
    for (const [event, listener] of this.listeners) this.client.off(event, listener);
    return super.close();
  }
}
