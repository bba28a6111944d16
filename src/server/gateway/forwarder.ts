import type { Buffer } from 'node:buffer';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import type { Identity } from '../../rules/identify/identity.js';
import type { HttpRefusal } from '../../signals/refusal.js';
import type { Downstream } from './downstream/downstream.js';
import type { Fields } from './fields.js';
import { withTimeout } from './grpc.js';
import type { ErrorResponse } from './llm/error-response.js';
import { BAD_GATEWAY, GATEWAY_TIMEOUT, UNSENDABLE } from './refusals.js';
import type { Relay } from './relay.js';
import type { Route } from './routes.js';
import { AccountClaim, type ClaimOwner, NO_ROOM, NO_USABLE_ACCOUNT } from './upstream/accounts/claim.js';
import type { Choice } from './upstream/balancer.js';
import type { Endpoint } from './upstream/endpoint.js';
import type { CallListener, FailureKind, UpstreamCall, UpstreamRequest } from './upstream/transport.js';

const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE']);
const NONE_TRIED: readonly Endpoint[] = [];
/** A request that upstreams keep declining to process is sent again this many times. */
const MAX_RESENDS = 3;
/** HTTP/2 has no status above this. */
const MAX_HTTP2_STATUS = 599;

/** This is what a forwarder needs of the exchange that it works for. */
export interface ForwarderOwner {
  readonly client: Downstream;
  readonly isGrpc: boolean;
  /** It is `Infinity` unless the request is a gRPC call with a deadline. */
  readonly timeLeftMs: number;
  /** Answers in the upstream's place, or breaks off a response that has begun. */
  refuse(refusal: HttpRefusal): void;
}

/** Sends a request to one of a route's upstreams, tries again where that is safe, and gives the response to a relay. */
export class Forwarder implements CallListener, ClaimOwner {
  private readonly owner: ForwarderOwner;
  private readonly route: Route;
  private readonly path: string;
  private readonly headers: Fields;
  private readonly relay: Relay;
  /** It is missing unless the route has accounts. */
  private claim: AccountClaim | undefined = undefined;
  /** These seven belong to the current attempt. */
  private choice!: Choice;
  private needsNewConnection = false;
  private request!: UpstreamRequest;
  private call: UpstreamCall | undefined = undefined;
  private isSent = false;
  private heldError: ErrorResponse | undefined = undefined;
  /** Whether an account has answered 429 or with a fault of its own, and so has not served the request. */
  private isDeclined = false;
  private wasSentBefore = false;
  private tried = NONE_TRIED;
  /** This is the answer if no server is left to try. */
  private lastResort = BAD_GATEWAY;
  private mayRetry: boolean;
  private resends = 0;
  private isPaused = false;
  private isCancelled = false;

  constructor(owner: ForwarderOwner, route: Route, path: string, headers: Fields, relay: Relay) {
    this.owner = owner;
    this.route = route;
    this.path = path;
    this.headers = headers;
    this.relay = relay;
    this.mayRetry = IDEMPOTENT.has(owner.client.method);
  }

  /** Whether an upstream may have acted on the request. */
  get isDelivered(): boolean {
    return (this.isSent && !this.isDeclined) || this.wasSentBefore;
  }

  /** Whether an upstream has been sent the request, and has not finished its response. */
  get awaitsResponse(): boolean {
    return this.call !== undefined && this.isSent;
  }

  /** This names the upstream that has been sent the request, if one has. */
  get origin(): string | undefined {
    return this.isSent ? this.endpoint.origin : undefined;
  }

  start(identity: Identity): void {
    const { body, llmCall } = this.owner.client;
    const { accounts } = this.route;
    if (accounts !== undefined)
      this.claim = new AccountClaim(accounts, this, identity.caller?.name ?? identity.addressKey, llmCall);
    // Undici sends nothing before a body's first byte, and an upstream would close a connection that stayed silent.
    // Over HTTP/2 the headers go first, since a gRPC client may wait for the server to speak.
    if (body === undefined) this.sendToNext();
    else body.readAhead(this.route.settings.protocol === 'http2' ? 0 : 1, () => this.sendToNext());
  }

  cancel(): void {
    this.isCancelled = true;
    this.call?.cancel();
    this.call = undefined;
    this.claim?.close();
    this.claim?.settle(this.isSent, (limitName) => this.route.costHeaders?.read(limitName, this.relay.fields));
  }

  /** Goes on reading a response that was paused for its client. */
  resume(): void {
    this.isPaused = false;
    this.call?.resume();
  }

  onChoice(choice: Choice | undefined): void {
    if (this.isCancelled) return;
    // More of the body may have come than can be kept, while the request was waiting for an upstream.
    if (choice === undefined || !this.isBodyAtHand) this.refuse(this.lastResort);
    else this.sendTo(choice);
  }

  refuse(refusal: HttpRefusal): void {
    this.owner.refuse(refusal);
  }

  onSent(): void {
    this.isSent = true;
  }

  onInterim(status: number, fields: Fields): void {
    this.relay.sendInterim(status, fields);
  }

  onHead(status: number, fields: Fields, hasBody: boolean): void {
    this.endpoint.health.responded();
    this.heldError = this.route.llm?.holdError(status, fields);
    if (this.heldError === undefined) this.passHead(status, fields, hasBody);
  }

  onData(chunk: Buffer): boolean {
    if (this.heldError !== undefined) {
      if (!this.heldError.add(chunk)) this.releaseError();
      return true;
    }
    if (this.relay.write(chunk)) return true;
    if (!this.isPaused) this.relay.whenDrained(() => this.resume());
    this.isPaused = true;
    return false;
  }

  onEnd(trailers: Fields): void {
    this.call = undefined;
    if (!this.releaseError()) return;
    this.relay.end(trailers);
    if (this.relay.isGrpc) this.route.balancer.record(this.endpoint, this.relay.status as number);
    this.owner.client.body?.discard();
  }

  onUpgrade(fields: Fields, socket: Socket): void {
    this.call = undefined;
    this.endpoint.health.responded();
    this.route.balancer.record(this.endpoint, 101);
    this.relay.switchToWebSocket(fields, socket, this.endpoint.origin);
  }

  onFailure(kind: FailureKind, error: Error): void {
    const { endpoint, owner, route } = this;
    this.call = undefined;
    if (!this.releaseError()) return;
    if (kind === 'unsendable') {
      owner.refuse(UNSENDABLE);
      return;
    }
    if (kind === 'unprocessed') this.isSent = false;
    if (this.resend(kind)) return;
    if (this.countsAgainstUpstream(kind)) endpoint.health.failed(this.isSent ? route.settings.leaveOutAfter : 1);
    this.tried = [...this.tried, endpoint];
    if (this.retry(kind)) return;
    const needsHttp2 = owner.isGrpc && route.settings.protocol !== 'http2';
    endpoint.reportFailure(error, route.settings.name, needsHttp2 ? 'A gRPC route needs protocol: http2' : undefined);
    // A gRPC client should hear that a service which cannot be reached is unavailable, not that time has run out.
    this.lastResort = kind === 'timeout' && (this.isSent || !owner.isGrpc) ? GATEWAY_TIMEOUT : BAD_GATEWAY;
    if (this.isSent || !this.isBodyAtHand) owner.refuse(this.lastResort);
    else this.sendToNext();
  }

  private get endpoint(): Endpoint {
    return this.choice.endpoint;
  }

  private get isBodyAtHand(): boolean {
    return this.owner.client.body?.isReplayable ?? true;
  }

  /** Returns false if the client is not to get this response. */
  private passHead(status: number, fields: Fields, hasBody: boolean): boolean {
    if (status === 429 && this.claim !== undefined) {
      this.isDeclined = true;
      if (this.claim.onRateLimited(fields) && this.isBodyAtHand) return this.tryAnotherAccount(NO_ROOM);
    }
    if (status > MAX_HTTP2_STATUS && this.owner.client.isHttp2) this.owner.refuse(BAD_GATEWAY);
    else this.relay.sendHead(status, fields, hasBody, this.endpoint.origin, this.headers);
    // A gRPC call has its status only at its end.
    if (!this.relay.isGrpc) this.route.balancer.record(this.endpoint, status);
    return true;
  }

  /** Acts on the provider's error, if one is being held. Returns false if the client is not to get this response. */
  private releaseError(): boolean {
    const { heldError } = this;
    if (heldError === undefined) return true;
    this.heldError = undefined;
    const fault = heldError.findFault();
    if (fault !== undefined) {
      this.isDeclined = true;
      this.claim?.onFault(fault);
      return this.tryAnotherAccount(NO_USABLE_ACCOUNT);
    }
    if (!this.passHead(heldError.status, heldError.fields, true)) return false;
    if (heldError.body.length > 0) this.relay.write(heldError.body);
    return true;
  }

  /** Drops the current response. The client gets `lastResort` if the request can go nowhere else. */
  private tryAnotherAccount(lastResort: HttpRefusal): false {
    this.call?.cancel();
    this.call = undefined;
    this.lastResort = lastResort;
    if (this.isBodyAtHand) this.sendToNext();
    else this.refuse(lastResort);
    return false;
  }

  /** Sends the request to the same upstream again, if that has neither seen it nor failed. */
  private resend(kind: FailureKind): boolean {
    if (this.isSent || (kind !== 'stale' && kind !== 'unprocessed')) return false;
    if (!this.isBodyAtHand || this.resends++ >= MAX_RESENDS) return false;
    this.needsNewConnection = true;
    this.sendTo(this.choice);
    return true;
  }

  /** Sends an idempotent request once more, if its connection was lost before the response began. */
  private retry(kind: FailureKind): boolean {
    if (!this.isSent || !this.mayRetry || this.relay.hasBegun || (kind !== 'lost' && kind !== 'stale')) return false;
    this.mayRetry = false;
    // With no other server left, the same one is tried on a new connection.
    if (!this.route.balancer.hasOtherThan(this.tried)) {
      this.tried = this.tried.slice(0, -1);
      this.needsNewConnection = true;
    }
    this.sendToNext();
    return true;
  }

  /** A healthy server also closes idle connections, rejects some requests, and hangs up on a slow or large body. */
  private countsAgainstUpstream(kind: FailureKind): boolean {
    if (this.relay.hasBegun || kind === 'stale' || kind === 'rejected' || kind === 'unprocessed') return false;
    const { body } = this.request;
    if (!this.isSent || !(body instanceof Readable)) return true;
    return kind === 'broken' || (kind === 'timeout' && body.readableEnded);
  }

  /** Chooses an upstream that has not been tried. This is the one place where a request waits for an upstream. */
  private sendToNext(): void {
    const { claim } = this;
    claim?.settle(this.isSent);
    this.wasSentBefore = this.isDelivered;
    this.isSent = this.isDeclined = false;
    if (claim !== undefined) {
      claim.seek(this.tried);
      return;
    }
    const choice = this.route.balancer.pick(this.tried);
    if (choice instanceof Promise) void choice.then((found) => this.onChoice(found));
    else this.onChoice(choice);
  }

  /** Begins an attempt. The request is put together for each one, so it can differ by upstream. */
  private sendTo(choice: Choice): void {
    const { client, timeLeftMs } = this.owner;
    const { responseMs, idleMs } = this.route.settings;
    const body = client.body?.open();
    if (body instanceof Readable) this.mayRetry = false;
    const fields = choice.member.headers?.applyTo(this.headers) ?? this.headers;
    this.choice = choice;
    this.request = {
      method: client.method,
      path: this.path,
      fields: timeLeftMs === Infinity ? fields : withTimeout(fields, timeLeftMs),
      body,
      opensWebSocket: client.opensWebSocket,
      connection: this.needsNewConnection ? 'new' : this.mayRetry ? 'any' : 'safe',
      responseMs,
      idleMs,
    };
    this.needsNewConnection = false;
    this.call = choice.endpoint.send(this.request, this);
  }
}
