// This file translates to and from node:http, for every framework that is built on it.
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { certificateNames } from '../rules/identify/certificate.js';
import type { RequestView } from '../rules/request/view.js';
import type { BriefVerdict, RateLimitInfo } from '../rules/respond/verdict.js';
import { claimsHeaders, isListHeader } from './headers.js';
import { clientFromProxySetting } from './proxy-trust.js';

// Express gives every request and response a hidden class of its own. A plain `request.method` then misses V8's
// inline cache each time and pays to rebuild it, where `Reflect` only looks the property up.
const { get, set } = Reflect;

const namesBySocket = new WeakMap<object, readonly string[]>();

export class NodeRequest<Native extends object = IncomingMessage> implements RequestView<Native> {
  readonly peer: string | undefined;
  readonly native: Native;
  protected readonly message: IncomingMessage;
  private readonly socket: IncomingMessage['socket'];
  private readonly headers: IncomingHttpHeaders;
  protected readonly response: ServerResponse | undefined;

  /** `native` is the framework's own request, where that is not the message itself. */
  constructor(message: IncomingMessage, response: ServerResponse | undefined, native = message as object as Native) {
    this.message = message;
    // A framework that wraps the message leaves its hidden class alone, and plain reads are then the quicker.
    const isWrapped = native !== (message as object);
    this.socket = isWrapped ? message.socket : get(message, 'socket');
    this.peer = this.socket.remoteAddress;
    this.native = native;
    this.headers = isWrapped ? message.headers : get(message, 'headers');
    this.response = response;
  }

  get method(): string {
    return get(this.message, 'method') ?? 'GET';
  }

  get target(): string {
    // A router strips its mount point from `url`, while rules are written for whole paths.
    return get(this.message, 'originalUrl') ?? this.message.url ?? '/';
  }

  get certificateNames(): readonly string[] | undefined {
    const socket = this.socket as TLSSocket;
    if (!socket.authorized) return undefined;
    if (!namesBySocket.has(socket)) namesBySocket.set(socket, certificateNames(socket.getPeerCertificate() ?? {}));
    return namesBySocket.get(socket);
  }

  header(name: string): string | undefined {
    const value = lookUp(this.headers, name);
    return typeof value === 'string' ? value : Array.isArray(value) ? value.join(', ') : undefined;
  }

  forwardedClient(): string | undefined {
    return this.headers['x-forwarded-for'] === undefined ? undefined : clientFromProxySetting(this.native, this.peer);
  }

  whenGone(listener: () => void): void {
    if (this.response !== undefined) whenEnded(this.response, () => this.gone && listener());
  }

  get gone(): boolean {
    // Node ends its side as soon as the client does, a turn or two before the connection closes. The sockets that
    // `fastify.inject` makes up do not say.
    return this.socket.writable === false;
  }
}

function lookUp(headers: IncomingHttpHeaders, name: string): string | string[] | undefined {
  // Every request is asked for these two, and a look-up by a constant name is several times quicker.
  if (name === 'origin') return headers.origin;
  if (name === 'x-forwarded-for') return headers['x-forwarded-for'];
  // HTTP/2 has another name for the host.
  return name === 'host' ? (headers.host ?? headers[':authority']) : headers[name];
}

/** Sets a verdict's headers, puts its decision in `holder.rateLimit`, and tracks the response. It sends no refusal. */
export function applyVerdict(
  verdict: BriefVerdict,
  holder: { rateLimit?: RateLimitInfo },
  response: ServerResponse,
): void {
  reportResponse(response, verdict);
  // `get` would search every prototype before it found that the property is missing.
  const ownsHeaders = claimsHeaders(verdict, holder, Object.hasOwn(holder, 'rateLimit') ? holder.rateLimit : undefined);
  if (verdict.info !== undefined) set(holder, 'rateLimit', verdict.info);
  if (ownsHeaders) setHeaders(response, verdict.headers);
}

/** Does nothing if the head has been sent, which is rare enough that asking first would cost more. */
export function setHeaders(response: ServerResponse, headers: readonly string[]): void {
  const setHeader = get(response, 'setHeader');
  try {
    for (let i = 0; i < headers.length; i += 2) {
      const name = headers[i] as string;
      if (isListHeader(name)) response.appendHeader(name, headers[i + 1] as string);
      else setHeader.call(response, name, headers[i + 1] as string);
    }
  } catch (error) {
    if (!response.headersSent) throw error;
  }
}

/** Tells the verdict's settlement how the response goes. */
export function reportResponse(response: ServerResponse, { settlement }: BriefVerdict): void {
  if (settlement.permit !== undefined) whenBegun(response, (status) => settlement.begin(status));
  if (settlement.awaitsResponse) whenEnded(response, (status) => settlement.finish(status));
}

/** Node has no event for this, but every head goes through `writeHead`, the implicit ones too. */
function whenBegun(response: ServerResponse, begin: (status: number) => void): void {
  const writeHead = get(response, 'writeHead');
  set(response, 'writeHead', (...args: unknown[]): unknown => {
    const result = Reflect.apply(writeHead, response, args);
    begin(response.statusCode);
    return result;
  });
}

/** Calls `finish` exactly once, however the exchange ends. */
export function whenEnded(response: ServerResponse, finish: (status: number | undefined) => void): void {
  const { socket } = response.req;
  const end = (): void => finish(response.headersSent ? response.statusCode : undefined);
  if (response.destroyed || socket.destroyed) end();
  else if (response.socket !== null) response.once('close', end);
  else {
    // A pipelined response that is still queued gets no event when its connection closes.
    const endQueued = (): void => {
      socket.off('close', endQueued);
      response.off('close', endQueued);
      end();
    };
    response.on('close', endQueued);
    socket.setMaxListeners(0).on('close', endQueued);
  }
}
