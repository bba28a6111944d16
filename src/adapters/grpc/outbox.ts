import type { InterceptorOptions, NextCall } from '@grpc/grpc-js';
import { inBackground } from '../../base/eventually.js';

export type InnerCall = ReturnType<NextCall>;
export type MessageContext = Parameters<InnerCall['sendMessageWithContext']>[0];
type Method = InterceptorOptions['method_definition'];

/**
 * Keeps what the caller has asked of a call, for an attempt that has yet to start. A stream writes nothing more until
 * its last message has gone, so there is one message at most.
 */
export class Outbox {
  /** This is the attempt under way. */
  inner: InnerCall | undefined = undefined;
  private readonly method: Method;
  private messages: [MessageContext, unknown][] = [];
  private reading = false;
  private closed = false;

  constructor(method: Method) {
    this.method = method;
  }

  /** Brings a new attempt up to date. */
  connect(inner: InnerCall): void {
    const { messages } = this;
    this.inner = inner;
    if (this.method.requestStream) this.messages = [];
    for (const [context, message] of messages) inner.sendMessageWithContext(context, message);
    if (this.closed) inner.halfClose();
    if (this.reading) inner.startRead();
  }

  send(context: MessageContext, message: unknown): void {
    const { inner, method } = this;
    if (!method.requestStream) keepBytes(method, message, inner === undefined);
    if (!method.requestStream || inner === undefined) this.messages.push([context, message]);
    inner?.sendMessageWithContext(context, message);
  }

  halfClose(): void {
    this.closed = true;
    this.inner?.halfClose();
  }

  startRead(): void {
    this.reading = true;
    this.inner?.startRead();
  }
}

/**
 * grpc-js serialises a request as the call is made, so callers reuse and change it afterwards. A call that waits or is
 * retried must send those same bytes. `method` is this call's own object, which the end of the chain serialises with.
 */
function keepBytes(method: Method, request: unknown, waiting: boolean): void {
  const serialize = method.requestSerialize;
  let bytes: Buffer | undefined;
  method.requestSerialize = (message) => {
    if (message !== request) return serialize(message);
    bytes ??= serialize(message);
    return bytes;
  };
  // A request that cannot be serialised fails again when it is sent, where grpc-js reports it.
  if (waiting) inBackground(() => method.requestSerialize(request));
}
