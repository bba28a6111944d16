import type { Message, SQSClient } from '@aws-sdk/client-sqs';
import type { Duration } from '../../base/duration.js';
import type { ConsumerOptions, DeadLetter } from '../api.js';
import type { MonitorOptions } from '../lag/api.js';

/** As the SDK gives it, with all its attributes. */
export type SqsMessage = Message;

export interface SqsQueue {
  /** It stays open. */
  client: Pick<SQSClient, 'send'>;
  queueUrl: string;
}

export interface SqsConsumerOptions extends SqsQueue, ConsumerOptions<SqsMessage> {
  /**
   * Where a message goes once it is out of tries. Default: back to its queue for `retry.maxDelay`, so that the queue's
   * redrive policy moves it.
   */
  deadLetter?: { queueUrl: string } | DeadLetter<SqsMessage> | undefined;
  /** How long a crashed consumer's messages stay hidden: whole seconds, from 2 s to 6 hours. Default 30 s. */
  visibilityTimeout?: Duration | undefined;
  /** How long a receive waits for a message, and so `stop()` for the receive: whole seconds, to 20. Default 5 s. */
  waitTime?: Duration | undefined;
  /** Messages to hold beyond the free slots, so that a slot need not stand idle during a receive. Default 0. */
  prefetch?: number | undefined;
}

export interface SqsMonitorOptions extends SqsQueue, MonitorOptions {}
