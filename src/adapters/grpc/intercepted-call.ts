import type { Metadata, ServerInterceptingCallInterface } from '@grpc/grpc-js';
import { RejectedError } from '../../base/errors.js';
import type { Eventually } from '../../base/eventually.js';
import type { BriefVerdict } from '../../rules/respond/verdict.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { CODES, MAX_WAIT_WITHOUT_DEADLINE_MS, writeRefusal } from '../../signals/grpc-status.js';
import { type HttpRefusal, overloadResponse } from '../../signals/refusal.js';
import { CallView } from './call-view.js';
import { emptyLike, setHeaders } from './metadata.js';

export type ServerCall = ServerInterceptingCallInterface;
type ServerCallListener = Parameters<ServerCall['start']>[0];
export type Status = Parameters<ServerCall['sendStatus']>[0];

/**
 * This is a link in a server's chain of interceptors, and passes everything on unless a subclass overrides that. It
 * replaces grpc-js's `ServerInterceptingCall`, which would tie us to one copy and allocate a dozen objects a call.
 */
export abstract class InterceptedCall implements ServerCall, ServerCallListener {
  /** This is the next link towards the network. */
  protected readonly call: ServerCall;
  /** This is the next link towards the handler. `start` sets it, and the first event sets `view`. */
  protected listener!: ServerCallListener;
  protected view!: CallView;
  private readonly rules: RuleSet;
  private readonly path: string;

  constructor(rules: RuleSet, path: string, call: ServerCall) {
    this.rules = rules;
    this.path = path;
    this.call = call;
  }

  start(listener: ServerCallListener): void {
    this.listener = listener;
    this.call.start(this);
  }

  onReceiveMetadata(metadata: Metadata): void {
    this.view = new CallView(this.path, metadata, this.call);
    this.open(metadata);
  }

  onReceiveMessage(message: unknown): void {
    this.listener.onReceiveMessage(message);
  }

  onReceiveHalfClose(): void {
    this.listener.onReceiveHalfClose();
  }

  /** grpc-js calls this however a call ends, even before its metadata if an earlier interceptor has held that back. */
  onCancel(): void {
    this.view?.markGone();
    this.listener.onCancel();
  }

  sendMetadata(metadata: Metadata): void {
    this.call.sendMetadata(metadata);
  }

  sendMessage(message: unknown, callback: () => void): void {
    this.call.sendMessage(message, callback);
  }

  sendStatus(status: Status): void {
    this.call.sendStatus(status);
  }

  startRead(): void {
    this.call.startRead();
  }

  getPeer(): string {
    return this.call.getPeer();
  }

  getDeadline(): ReturnType<ServerCall['getDeadline']> {
    return this.call.getDeadline();
  }

  getHost(): string {
    return this.call.getHost();
  }

  getAuthContext(): ReturnType<ServerCall['getAuthContext']> {
    return this.call.getAuthContext();
  }

  getConnectionInfo(): ReturnType<ServerCall['getConnectionInfo']> {
    return this.call.getConnectionInfo();
  }

  getMetricsRecorder(): ReturnType<ServerCall['getMetricsRecorder']> {
    return this.call.getMetricsRecorder();
  }

  /** Handles the call's metadata when it arrives. */
  protected abstract open(metadata: Metadata): void;

  /** Acts on a verdict, which may come after the client has left. */
  protected abstract apply(verdict: BriefVerdict): void;

  /** Ends the call in the handler's place. */
  protected abstract refuse(status: Status): void;

  /** Judges the call and calls `apply`, or calls `refuse` if judging throws. */
  protected judge(): void {
    let verdict: Eventually<BriefVerdict>;
    try {
      verdict = this.rules.pipeline.judge(this.view);
    } catch (error) {
      this.fail(error);
      return;
    }
    if (!(verdict instanceof Promise)) this.apply(verdict);
    else {
      verdict.then(
        (settled) => this.apply(settled),
        (error) => this.fail(error),
      );
    }
  }

  protected statusFor(refusal: HttpRefusal, headers: readonly string[]): Status {
    const trailers = setHeaders(emptyLike(this.view.metadata), headers);
    const timeLeftMs = Number(this.call.getDeadline()) - Date.now();
    return writeRefusal(refusal, trailers, timeLeftMs === Infinity ? MAX_WAIT_WITHOUT_DEADLINE_MS : timeLeftMs);
  }

  protected overloadStatus(retryAfterMs: number): Status {
    const { refusal, headers } = overloadResponse(retryAfterMs);
    return this.statusFor(refusal, headers);
  }

  /** grpc-js catches nothing that an interceptor throws, and has no handler for errors. */
  private fail(error: unknown): void {
    if (this.view.gone) return;
    if (error instanceof RejectedError) this.refuse(this.overloadStatus(error.retryAfterMs));
    else if (isStatus(error)) this.refuse({ code: error.code, details: error.details });
    else {
      console.error(`headgate: a call to ${this.path} could not be judged`, error);
      this.refuse({ code: CODES.INTERNAL, details: 'The call could not be handled.' });
    }
  }
}

function isStatus(error: unknown): error is Status {
  const { code, details } = Object(error);
  return Number.isInteger(code) && code > CODES.OK && code <= CODES.UNAUTHENTICATED && typeof details === 'string';
}
