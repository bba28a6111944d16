import type { EventEmitter } from 'node:events';
import type { InterceptingListener, InterceptorOptions, Metadata, NextCall, StatusObject } from '@grpc/grpc-js';
import type { Cancel } from '../../base/clock.js';
import { RejectedError } from '../../base/errors.js';
import { checkFields } from '../../base/options.js';
import type { Classification, Outcome, Result } from '../../client/api.js';
import { withCredential } from '../../client/credential.js';
import type { ClientEngine } from '../../client/engine.js';
import { CODES, httpStatusOf, writeRefusal } from '../../signals/grpc-status.js';
import { refusalFor } from '../../signals/refusal.js';
import type { CallTerms, ClientInterceptorOptions } from './api.js';
import { classifyStatus } from './classify.js';
import { emptyLike, headerOf } from './metadata.js';
import { type InnerCall, type MessageContext, Outbox } from './outbox.js';

const PER_CALL_FIELDS = ['key', 'limiterKey', 'idempotent', 'cost', 'caller', 'weight', 'priority', 'classify'];
/** These two are among grpc-js's `propagate` flags. */
const PARENT_DEADLINE = 1;
const PARENT_CANCELLATION = 8;
/** grpc-js takes a deadline further off than this for none. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
/** A stream may rightly say nothing for hours, and must not hold its place among the calls in flight meanwhile. */
const SILENCE_MS = 1000;

/** How an attempt ended. It has the shape of a response, from which the client reads what is left of a limit. */
interface AttemptResult {
  readonly status: number;
  readonly headers: { get(name: string): string | undefined };
  /** It is missing for a stream that is still open. */
  readonly end: StatusObject | undefined;
}

const SILENCE: AttemptResult = { status: 200, headers: { get: () => undefined }, end: undefined };

/** One call through the client interceptor. Each attempt is a call further down the chain. */
export class ClientCall implements InnerCall {
  private readonly engine: ClientEngine;
  private readonly perCall: ClientInterceptorOptions['perCall'];
  private readonly nextCall: NextCall;
  private readonly outbox: Outbox;
  private readonly stop = new AbortController();
  private readonly isStream: boolean;
  private readonly options: InterceptorOptions;
  private hasDeadline = false;
  /** `start` sets this and `listener`. */
  private metadata!: Metadata;
  private listener: Partial<InterceptingListener> | undefined = undefined;
  private lastInner: InnerCall | undefined = undefined;
  /** The caller has been given the response's headers, or its stream has been left open, so it cannot be retried. */
  private committed = false;

  constructor(
    engine: ClientEngine,
    perCall: ClientInterceptorOptions['perCall'],
    options: InterceptorOptions,
    nextCall: NextCall,
  ) {
    const method = options.method_definition;
    this.engine = engine;
    this.perCall = perCall;
    this.options = options;
    this.nextCall = nextCall;
    this.outbox = new Outbox(method);
    this.isStream = method.requestStream || method.responseStream;
  }

  start(metadata: Metadata, listener?: Partial<InterceptingListener>): void {
    const { engine } = this;
    const { method_definition: method, parent, propagate_flags: flags = -1 } = this.options;
    const { path, requestStream } = method;
    const perCall = this.perCall?.({ path, metadata }) ?? {};
    checkFields("perCall's result", perCall, PER_CALL_FIELDS);
    this.metadata = metadata.clone();
    this.listener = listener;

    const deadline = this.timeLeft(flags & PARENT_DEADLINE ? parent?.getDeadline() : undefined);
    if (deadline !== undefined && deadline <= 0) this.cancelWithStatus(CODES.DEADLINE_EXCEEDED, 'Deadline exceeded');
    const onParentCancelled = (): void => this.cancelWithStatus(CODES.CANCELLED, 'Cancelled by parent call');
    const followed: EventEmitter | undefined = flags & PARENT_CANCELLATION ? parent : undefined;
    followed?.once('cancelled', onParentCancelled);

    const service = path.slice(1, path.lastIndexOf('/'));
    const idempotent = perCall.idempotent ?? metadata.get('idempotency-key').length > 0;
    engine
      .start((attempt) => this.attempt(attempt.timeLeft()), {
        ...perCall,
        key: perCall.key ?? withCredential(service, (name) => headerOf(metadata, name)),
        limiterKey: perCall.limiterKey ?? service,
        idempotent,
        deadline: deadline === undefined ? undefined : Math.max(1, deadline),
        signal: this.stop.signal,
        route: { method: 'POST', host: '', path },
        classify: (result) => classify(result, perCall, this.hasDeadline),
        canRepeat: () => !this.committed && !requestStream,
      })
      .finally(() => followed?.off('cancelled', onParentCancelled))
      .then(
        (result) => this.conclude((result as AttemptResult).end),
        (error) => this.conclude(this.statusOf(error)),
      );
  }

  sendMessageWithContext(context: MessageContext, message: unknown): void {
    this.outbox.send(context, message);
  }

  sendMessage(message: unknown): void {
    this.outbox.send({}, message);
  }

  halfClose(): void {
    this.outbox.halfClose();
  }

  startRead(): void {
    this.outbox.startRead();
  }

  cancelWithStatus(code: number, details: string): void {
    this.stop.abort(new Cancelled(code, details));
    this.outbox.inner?.cancelWithStatus(code, details);
  }

  getPeer(): string {
    return this.lastInner?.getPeer() ?? 'unknown';
  }

  getAuthContext(): ReturnType<InnerCall['getAuthContext']> {
    return this.lastInner?.getAuthContext() ?? null;
  }

  /** Returns the time until the call's own deadline or its parent's, which covers all attempts and waits. */
  private timeLeft(inherited: Date | number = Infinity): number | undefined {
    const left = Math.min(Number(this.options.deadline ?? Infinity), Number(inherited)) - Date.now();
    this.hasDeadline = left <= MAX_TIMEOUT_MS;
    return this.hasDeadline ? left : undefined;
  }

  /** A unary attempt ends with its status. A stream's ends with its headers, as that of `fetch` does. */
  private attempt(timeLeft: number): Promise<AttemptResult> {
    return new Promise((resolve) => {
      const { listener, outbox } = this;
      let headers: Metadata | undefined;
      let cancelSilence: Cancel | undefined;
      const leaveOpen = (result: AttemptResult): void => {
        this.committed = true;
        cancelSilence?.();
        resolve(result);
      };
      // A unary call that has no deadline is given the attempt's, so that the server knows it.
      const needsDeadline = !this.isStream && !this.hasDeadline;
      const inner = this.nextCall(needsDeadline ? { ...this.options, deadline: Date.now() + timeLeft } : this.options);
      this.lastInner = inner;
      if (this.isStream) cancelSilence = this.engine.settings.clock.after(SILENCE_MS, () => leaveOpen(SILENCE), true);
      inner.start(this.metadata.clone(), {
        onReceiveMetadata: (metadata) => {
          headers = metadata;
          this.committed = true;
          if (this.isStream) leaveOpen(resultOf(metadata, undefined));
          listener?.onReceiveMetadata?.(metadata);
        },
        onReceiveMessage: (message) => {
          // For a unary response that has none, grpc-js makes up a null just before the status.
          if (message !== null || this.committed) listener?.onReceiveMessage?.(message);
        },
        onReceiveStatus: (status) => {
          cancelSilence?.();
          if (this.isStream && this.committed) listener?.onReceiveStatus?.(status);
          else {
            outbox.inner = undefined;
            resolve(resultOf(headers ?? status.metadata, status));
          }
        },
      });
      outbox.connect(inner);
    });
  }

  private conclude(status: StatusObject | undefined): void {
    if (status === undefined) return;
    if (!this.committed && !this.options.method_definition.responseStream) this.listener?.onReceiveMessage?.(null);
    this.listener?.onReceiveStatus?.(status);
  }

  /** Returns the status of a call that has ended in this interceptor, between attempts. */
  private statusOf(error: unknown): StatusObject {
    const metadata = emptyLike(this.metadata);
    if (error instanceof Cancelled) return { ...error, metadata };
    if (!(error instanceof RejectedError)) return { code: CODES.INTERNAL, details: String(error), metadata };
    return writeRefusal({ ...refusalFor(error.reason, error.retryAfterMs), message: error.message }, metadata);
  }
}

class Cancelled {
  readonly code: number;
  readonly details: string;

  constructor(code: number, details: string) {
    this.code = code;
    this.details = details;
  }
}

function resultOf(headers: Metadata, end: StatusObject | undefined): AttemptResult {
  return { status: httpStatusOf(end?.code ?? CODES.OK), headers: { get: (name) => headerOf(headers, name) }, end };
}

function classify(
  { value }: Result<AttemptResult>,
  perCall: CallTerms,
  hasDeadline: boolean,
): Outcome | Classification {
  // What threw is an interceptor further down, or a channel that has been closed.
  if (value === undefined || value === SILENCE) return 'ignore';
  if (value.end === undefined) return 'success';
  const usual = classifyStatus(value.end, hasDeadline);
  const chosen = perCall.classify?.(value.end);
  if (chosen === undefined) return usual;
  return { retryAfterMs: usual.retryAfterMs, ...(typeof chosen === 'object' ? chosen : { outcome: chosen }) };
}
