import { describeError } from '../describe-error.js';
import type { RabbitClient, RabbitConfirmChannel, RabbitMessage } from './api.js';
import { LazyChannel, publishConfirmed } from './channels.js';

/** Copies messages to a queue, and makes sure that they arrive. */
export class DeadLetters {
  private readonly queue: string;
  private readonly channel: LazyChannel<RabbitConfirmChannel>;
  /** Copies that found no queue. The broker confirms those too, just after it returns them. */
  private returned = 0;

  constructor(client: RabbitClient, queue: string) {
    this.queue = queue;
    this.channel = new LazyChannel(async () => {
      const channel = await client.createConfirmChannel();
      channel.on('return', () => this.returned++);
      return channel;
    });
  }

  async store(message: RabbitMessage, error: unknown): Promise<void> {
    const channel = await this.channel.get();
    if (await this.publish(channel, message, error)) return;
    // Only now, since declaring a queue fails if it is there with other arguments.
    await channel.assertQueue(this.queue, { durable: true });
    if (!(await this.publish(channel, message, error))) throw new Error(`There is no queue ${this.queue}`);
  }

  close(): Promise<void> {
    return this.channel.close();
  }

  /** Says whether the copy is sure to have been routed. */
  private async publish(channel: RabbitConfirmChannel, message: RabbitMessage, error: unknown): Promise<boolean> {
    const { content, fields, properties } = message;
    // With these, the copy would expire, be refused as another user's, or go to other queues too.
    const { expiration: _expiration, userId: _userId, ...kept } = properties;
    const { CC: _cc, BCC: _bcc, ...headers } = properties.headers ?? {};
    headers['x-headgate-error'] = describeError(error);
    headers['x-headgate-exchange'] = fields.exchange;
    headers['x-headgate-routing-key'] = fields.routingKey;
    const { returned } = this;
    await publishConfirmed(channel, '', this.queue, content, { ...kept, headers, persistent: true, mandatory: true });
    return this.returned === returned;
  }
}
