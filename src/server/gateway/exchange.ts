import type { Cancel, Clock } from '../../base/clock.js';
import type { Identity } from '../../rules/identify/identity.js';
import { streamLimitsIn } from '../../rules/plan/stream-limits.js';
import { addCorsHeaders } from '../../rules/respond/cors.js';
import { UNCOUNTED, type Verdict } from '../../rules/respond/verdict.js';
import type { HttpRefusal } from '../../signals/refusal.js';
import { wholeSeconds } from '../../signals/response-headers.js';
import type { AccessEntry } from './access-log.js';
import type { Downstream } from './downstream/downstream.js';
import type { BodyFault, RequestBody } from './downstream/request-body.js';
import { type Fields, NO_FIELDS } from './fields.js';
import { Forwarder, type ForwarderOwner } from './forwarder.js';
import { GRPC_HEADERS, isGrpc, readTimeout, refusalTrailers } from './grpc.js';
import type { AbandonedCalls } from './llm/abandoned-calls.js';
import { MeteredCall } from './llm/call.js';
import type { LlmRoute } from './llm/route.js';
import type { PacingContext } from './pacing/allowance.js';
import { readGrpcFrame } from './pacing/framing.js';
import { GRACE_MS, StreamPacing } from './pacing/stream-pacing.js';
import { DEADLINE_EXCEEDED, isLongWait, TOO_LARGE, TOO_SLOW } from './refusals.js';
import { Relay, type RelayOwner } from './relay.js';
import type { RouteEntry } from './route-metrics.js';
import type { Route } from './routes.js';

const BODY_REFUSALS: Readonly<Record<BodyFault, HttpRefusal>> = { 'too-large': TOO_LARGE, 'too-slow': TOO_SLOW };

/**
 * One request and its response, from the request's arrival until everything that it holds has been given back. The
 * gateway calls `takeVerdict` when the rules have decided, and then either refuses the request or forwards it. Every
 * exchange ends in `finish`.
 */
export class Exchange implements ForwarderOwner, RelayOwner {
  readonly client: Downstream;
  readonly isGrpc: boolean;
  /** It is missing unless a limit counts this exchange's bytes or messages. */
  pacing: StreamPacing | undefined = undefined;
  /** It is missing unless the access log is on. */
  accessEntry: AccessEntry | undefined = undefined;
  /** It is missing unless the policy has an admin section. */
  routeEntry: RouteEntry | undefined = undefined;
  /** On a route with an `api`, this gives the gateway's own headers and refusals their form. */
  llm: LlmRoute | undefined = undefined;
  private readonly clock: Clock;
  private readonly pacingContext: PacingContext;
  private readonly abandonedCalls: AbandonedCalls;
  /** Pages from these origins may read a refusal. */
  private readonly origins: readonly string[];
  private readonly deadline: number = Infinity;
  private readonly cancelDeadline: Cancel | undefined = undefined;
  private verdict = UNCOUNTED;
  private hasVerdict = false;
  private route: Route | undefined = undefined;
  private relay: Relay | undefined = undefined;
  private forwarder: Forwarder | undefined = undefined;
  /** This is the status of the gateway's own answer, if it has given one. */
  private ownStatus: number | undefined = undefined;
  /** This is set if the response is being read without its client. It ends the exchange. */
  private endAbandoned: (() => void) | undefined = undefined;
  /** Whether nothing more is to be sent to the client or to an upstream. */
  private isStopped = false;

  constructor(
    client: Downstream,
    origins: readonly string[],
    clock: Clock,
    pacingContext: PacingContext,
    abandonedCalls: AbandonedCalls,
  ) {
    this.client = client;
    this.origins = origins;
    this.clock = clock;
    this.pacingContext = pacingContext;
    this.abandonedCalls = abandonedCalls;
    this.isGrpc = client.isHttp2 && isGrpc(client.headers['content-type']);
    if (client.body !== undefined) client.body.onFault = (fault) => this.rejectBody(BODY_REFUSALS[fault]);
    const timeoutMs = this.isGrpc ? readTimeout(client.header('grpc-timeout')) : Infinity;
    if (timeoutMs === Infinity) return;
    this.deadline = clock.now() + timeoutMs;
    this.cancelDeadline = clock.after(timeoutMs, () => this.refuse(DEADLINE_EXCEEDED));
  }

  get timeLeftMs(): number {
    return this.deadline === Infinity ? Infinity : this.deadline - this.clock.now();
  }

  /** Takes over what the verdict holds. A request that the rules never counted has none. */
  takeVerdict(verdict: Verdict = UNCOUNTED): this {
    if (this.hasVerdict) return this;
    this.hasVerdict = true;
    this.verdict = this.llm?.withLimitHeaders(verdict, this.client.llmCall) ?? verdict;
    this.client.whenGone(() => this.onClientGone());
    return this;
  }

  forward(route: Route, path: string, headers: Fields, identity: Identity): void {
    if (this.isStopped) return;
    const { client } = this;
    this.route = route;
    const limits = streamLimitsIn(this.verdict.plan);
    if (limits.length > 0) this.pacing = new StreamPacing(limits, this.pacingContext);
    this.relay = new Relay(this, route, this.verdict);
    this.forwarder = new Forwarder(this, route, path, headers, this.relay);
    if (client.body !== undefined) {
      const mayBeStream = this.isGrpc && route.settings.protocol === 'http2';
      client.body.isTimed = !mayBeStream;
      client.body.maxBytes = mayBeStream ? route.settings.maxGrpcBody : route.settings.maxBody;
      if (this.pacing !== undefined) this.paceBody(client.body, this.pacing);
    }
    client.inviteBody();
    this.forwarder.start(identity);
  }

  refuse(given: HttpRefusal): void {
    const { client, relay, verdict } = this;
    this.endAbandoned?.();
    if (client.hasEnded || !this.stop()) return;
    // An upstream resets a call when its deadline passes, which may be noticed before the gateway's own timer fires.
    const refusal = this.timeLeftMs <= 0 ? DEADLINE_EXCEEDED : given;
    this.accessEntry?.refused(refusal);
    this.routeEntry?.refused(refusal, verdict);
    if (relay?.hasBegun && !relay.isGrpc) {
      client.abort();
      return;
    }
    this.answerWith(refusal.status);
    if (relay?.hasBegun) client.end(refusalTrailers(refusal, this.timeLeftMs));
    else if (this.isGrpc) {
      const trailers = refusalTrailers(refusal, this.timeLeftMs);
      client.send(200, [...GRPC_HEADERS, ...verdict.headers, ...trailers]);
    } else {
      const body = asBytes(this.llm?.bodyOf(refusal, verdict.outcome) ?? refusal.body);
      client.send(refusal.status, [...this.headersOf(refusal), 'Content-Length', `${body.length}`], body);
    }
  }

  /** Answers `OPTIONS *`, which asks about the gateway itself. */
  answerOptions(): void {
    if (!this.stop()) return;
    this.answerWith(200);
    this.client.send(200, [...this.verdict.headers, 'Content-Length', '0']);
  }

  /** Refuses a request whose body is not worth reading to its end. */
  rejectBody(refusal: HttpRefusal): void {
    this.client.rejectBody();
    if (this.isStopped) return;
    this.verdict.settlement.permit?.release('ignore');
    // The upstream never gets the end of this request, so it has served it only if it has begun to answer.
    if (!this.relay?.hasBegun) this.refundUnserved(refusal.status);
    this.refuse(refusal);
  }

  private paceBody(body: RequestBody, pacing: StreamPacing): void {
    const onRefused = (refusal: HttpRefusal): void => {
      if (this.isGrpc) setTimeout(() => this.endCall(refusal), GRACE_MS).unref();
      else this.rejectBody(refusal);
    };
    for (const pacer of pacing.fromClient(readGrpcFrame, onRefused)) body.pipeThrough(pacer);
  }

  /** Headers go first, or a stock client would send the whole call again, with the messages that have been handled. */
  private endCall(refusal: HttpRefusal): void {
    const { relay } = this;
    const origin = this.forwarder?.origin;
    if (!this.isStopped && relay?.hasBegun === false) relay.sendHead(200, GRPC_HEADERS, true, origin, NO_FIELDS);
    this.refuse(refusal);
  }

  /** The refund comes before the answer, so that the client's next request finds it made. */
  private answerWith(status: number): void {
    this.ownStatus = status;
    if (!this.forwarder?.isDelivered) this.refundUnserved(status);
  }

  private headersOf(refusal: HttpRefusal): string[] {
    const headers = this.verdict.headers.slice();
    // The verdict's headers are complete for its own refusal.
    if (refusal !== this.verdict.refusal) {
      const more = refusal.status === 401 ? ['WWW-Authenticate', 'Bearer'] : [];
      if (refusal.retryAfterMs < Infinity) more.push('Retry-After', `${wholeSeconds(refusal.retryAfterMs)}`);
      addCorsHeaders(more, this.client.headers.origin, this.origins, true);
      headers.push(...more);
    }
    if (isLongWait(refusal)) headers.push('X-Should-Retry', 'false');
    headers.push('Content-Type', refusal.type);
    return headers;
  }

  /** Ends all work on the request. Returns false if that had been done already. */
  private stop(): boolean {
    if (this.isStopped) return false;
    this.isStopped = true;
    this.cancelDeadline?.();
    this.forwarder?.cancel();
    this.relay?.stop();
    this.pacing?.close(this.forwarder?.isDelivered === true);
    this.client.body?.discard();
    return true;
  }

  /** The response has been sent, or the client has left. An LLM's answer may still be needed for its usage. */
  private onClientGone(): void {
    const { client, forwarder, relay, route } = this;
    const status = this.ownStatus ?? relay?.status;
    const readMs =
      client.llmCall instanceof MeteredCall && forwarder?.awaitsResponse ? client.llmCall.abandonedReadMs : 0;
    if (readMs === 0) this.finish(status);
    else {
      const maxMs = Math.min(readMs, (route as Route).settings.responseMs);
      this.endAbandoned = this.abandonedCalls.add(() => this.finish(status), maxMs);
      // Without its body the request is never sent again.
      client.body?.discard();
      relay?.abandon(this.endAbandoned);
      forwarder?.resume();
    }
    if (relay?.hasBegun && status !== 101 && !client.hasEnded) this.accessEntry?.cutShort();
    this.accessEntry?.end(this.verdict.outcome, this.pacing?.endedBy, status);
  }

  /** This runs once for each exchange, and gives back all that it holds. */
  private finish(status: number | undefined): void {
    const { settlement } = this.verdict;
    const { relay } = this;
    const costHeaders = this.route?.costHeaders;
    const usage = this.client.llmCall;
    this.stop();
    if (!this.forwarder?.isDelivered) this.refundUnserved(status);
    else if (usage !== undefined || costHeaders !== undefined) {
      settlement.correct({ status, usage, costOf: (name) => costHeaders?.read(name, relay?.fields ?? NO_FIELDS) });
    }
    settlement.finish(status);
    this.routeEntry?.end(status, this.forwarder?.isDelivered ? usage : undefined);
  }

  private refundUnserved(status: number | undefined): void {
    if (this.verdict.refusal === undefined) this.accessEntry?.unserved();
    this.verdict.settlement.correct({ status, served: false });
  }
}

/** Returns text with one character for each byte of its UTF-8. */
function asBytes(text: string): string {
  return Buffer.byteLength(text) === text.length ? text : Buffer.from(text).toString('latin1');
}
