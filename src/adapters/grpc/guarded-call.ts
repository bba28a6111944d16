import type { Metadata } from '@grpc/grpc-js';
import { type BriefVerdict, type RateLimitInfo, UNCOUNTED } from '../../rules/respond/verdict.js';
import { CODES, httpStatusOf } from '../../signals/grpc-status.js';
import { InterceptedCall, type Status } from './intercepted-call.js';
import { emptyLike, setHeaders } from './metadata.js';

/** The interceptors keep their decisions on a call's metadata, which is all that they share with the handler. */
interface CallDecisions {
  last: RateLimitInfo;
  /** The caller gets this verdict's headers. */
  tightest: BriefVerdict;
}

const DECISIONS = Symbol('headgate');
type WithDecisions = { [DECISIONS]?: CallDecisions };

/** When a handler ends its call with a `RejectedError`, grpc-js keeps only this message. */
const REJECTION = /^Rejected \([a-z-]+\)(?:: retry after ([\d.]+) ms)?$/;

/** Returns the decision on a call, which can also correct its cost, or `undefined` if no rule counted the call. */
export function rateLimitOf(call: { readonly metadata: object }): RateLimitInfo | undefined {
  return (call.metadata as WithDecisions)[DECISIONS]?.last;
}

/** Judges a call by its metadata. Nothing is read from the client until the call is admitted. */
export class GuardedCall extends InterceptedCall {
  protected verdict: BriefVerdict = UNCOUNTED;
  private decisions: CallDecisions | undefined = undefined;
  private sentMetadata = false;
  private ended = false;

  override onCancel(): void {
    this.finish(undefined);
    super.onCancel();
  }

  override sendMetadata(metadata: Metadata): void {
    this.sentMetadata = true;
    // The handler may send the same object to every caller.
    this.call.sendMetadata(this.decisions ? this.withRateLimitHeaders(metadata.clone()) : metadata);
  }

  override sendMessage(message: unknown, callback: () => void): void {
    if (!this.sentMetadata) {
      this.sentMetadata = true;
      if (this.decisions) this.call.sendMetadata(this.withRateLimitHeaders(undefined));
    }
    this.verdict.settlement.begin(httpStatusOf(CODES.OK));
    this.call.sendMessage(message, callback);
  }

  override sendStatus(given: Status): void {
    const rejection = given.code === CODES.UNKNOWN && this.view ? REJECTION.exec(given.details) : null;
    let status = rejection ? this.overloadStatus(Number(rejection[1] ?? Infinity)) : given;
    // Headers would forbid a retry, so a call that has sent none puts the rate-limit headers in its trailers.
    if (!this.sentMetadata && this.decisions)
      status = { ...status, metadata: this.withRateLimitHeaders(status.metadata?.clone()) };
    this.finish(httpStatusOf(status.code));
    this.call.sendStatus(status);
  }

  protected open(): void {
    this.judge();
  }

  protected apply(verdict: BriefVerdict): void {
    const { refusal, headers, info } = verdict;
    if (this.ended) {
      verdict.settlement.finish(undefined);
      return;
    }
    this.verdict = verdict;
    if (info !== undefined) this.record(verdict, info);
    if (refusal === undefined) this.admit();
    else this.refuse(this.statusFor(refusal, headers));
  }

  protected admit(): void {
    this.listener.onReceiveMetadata(this.view.metadata);
  }

  protected refuse(status: Status): void {
    this.call.sendStatus(status);
  }

  private record(verdict: BriefVerdict, info: RateLimitInfo): void {
    const metadata = this.view.metadata as WithDecisions;
    const decisions = metadata[DECISIONS] ?? { last: info, tightest: verdict };
    if (!info.allowed || info.remaining <= (decisions.tightest.info as RateLimitInfo).remaining)
      decisions.tightest = verdict;
    decisions.last = info;
    metadata[DECISIONS] = decisions;
    if (verdict.headers.length > 0) this.decisions = decisions;
  }

  private withRateLimitHeaders(metadata: Metadata | undefined): Metadata {
    return setHeaders(metadata ?? emptyLike(this.view.metadata), (this.decisions as CallDecisions).tightest.headers);
  }

  private finish(status: number | undefined): void {
    if (this.ended) return;
    this.ended = true;
    this.verdict.settlement.finish(status);
  }
}

/** A stream of responses has begun once its headers are sent, however long its first message takes. */
export class GuardedResponseStream extends GuardedCall {
  override sendMetadata(metadata: Metadata): void {
    this.verdict.settlement.begin(httpStatusOf(CODES.OK));
    super.sendMetadata(metadata);
  }
}

/**
 * A stream of requests lasts as long as its client likes, which says nothing of the service. So it takes its turn at
 * an adaptive gate, and gives the permit straight back.
 */
export class GuardedRequestStream extends GuardedCall {
  protected override admit(): void {
    this.verdict.settlement.permit?.release('ignore');
    super.admit();
  }
}
