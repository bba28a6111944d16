import type { Metadata } from '@grpc/grpc-js';
import type { BriefVerdict } from '../../rules/respond/verdict.js';
import { InterceptedCall, type Status } from './intercepted-call.js';
import { emptyLike } from './metadata.js';

/**
 * Judges each message of a request stream. The handler asks for the next message only once it has had the last,
 * and grpc-js reads only when asked. So while one is held, the HTTP/2 window fills and the sender stops.
 */
export class LimitedStream extends InterceptedCall {
  private refused = false;

  override onReceiveMessage(message: unknown): void {
    this.view.message = message;
    this.judge();
  }

  /** The handler learns of a refusal a moment later, and a write meanwhile would break the stream before its status. */
  override sendMessage(message: unknown, callback: () => void): void {
    if (!this.refused) this.call.sendMessage(message, callback);
  }

  override sendStatus(status: Status): void {
    if (!this.refused) this.call.sendStatus(status);
  }

  protected open(metadata: Metadata): void {
    this.listener.onReceiveMetadata(metadata);
  }

  protected apply({ refusal, headers, settlement }: BriefVerdict): void {
    const { view } = this;
    const { message } = view;
    view.message = undefined;
    // A message has no response to wait for.
    settlement.finish(undefined);
    if (view.gone) return;
    if (refusal === undefined) this.listener.onReceiveMessage(message);
    else this.refuse(this.statusFor(refusal, headers));
  }

  protected refuse(status: Status): void {
    this.refused = true;
    // Without headers, a stock client would send the whole stream again, with the messages that have been handled.
    this.call.sendMetadata(emptyLike(this.view.metadata));
    this.call.sendStatus(status);
  }
}
