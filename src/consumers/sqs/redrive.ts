import type { Clock } from '../../base/clock.js';
import type { WaitingPlace } from '../source.js';
import type { SqsMessage } from './api.js';
import type { QueueClient } from './queue-client.js';

/** SQS itself takes up to a minute to apply a change to a queue's attributes. */
const POLICY_CACHE_MS = 60_000;

export function receiveCount({ Attributes }: SqsMessage): number {
  return Number(Attributes?.ApproximateReceiveCount ?? 1);
}

/**
 * Keeps a redrive policy from moving a message that has only been waiting. SQS counts every receive, so a message with
 * none left goes back as a copy. On a FIFO queue it is only reported, since a copy would be handled out of order.
 */
export class RedriveGuard {
  private readonly queue: QueueClient;
  private readonly clock: Clock;
  private readonly report: (error: unknown) => void;
  private policy: { maxReceiveCount: Promise<number | undefined>; expiresAt: number } | undefined = undefined;

  constructor(queue: QueueClient, clock: Clock, report: (error: unknown) => void) {
    this.queue = queue;
    this.clock = clock;
    this.report = report;
  }

  /** The consumer takes a further message only in place of one that has at least half of its receives left. */
  async placeWaiting(message: SqsMessage): Promise<WaitingPlace> {
    return 2 * receiveCount(message) <= ((await this.readPolicy()) ?? 0) ? 'aside' : 'slot';
  }

  /** Resolves to whether a copy has taken the message's place. It never rejects. */
  async replace(message: SqsMessage): Promise<boolean> {
    if (receiveCount(message) < ((await this.readPolicy()) ?? Infinity)) return false;
    if (this.queue.isFifo) {
      this.report(new Error(`FIFO message ${message.MessageId} waited through its last receive, and will be redriven`));
      return false;
    }
    try {
      await this.queue.sendCopy(message);
      return true;
    } catch (cause) {
      this.report(new Error('A message on its last receive could not be sent again, and will be redriven', { cause }));
      return false;
    }
  }

  /** Resolves to `undefined` if the policy cannot be read. Messages that ask at the same time share one read. */
  private readPolicy(): Promise<number | undefined> {
    if (this.policy === undefined || this.clock.now() >= this.policy.expiresAt) {
      const maxReceiveCount = this.queue.maxReceiveCount().catch((cause) => {
        this.policy = undefined;
        this.report(new Error("The queue's redrive policy could not be read with sqs:GetQueueAttributes", { cause }));
        return undefined;
      });
      this.policy = { maxReceiveCount, expiresAt: this.clock.now() + POLICY_CACHE_MS };
    }
    return this.policy.maxReceiveCount;
  }
}
