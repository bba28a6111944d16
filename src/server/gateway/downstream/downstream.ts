import type { Buffer } from 'node:buffer';
import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { Eventually } from '../../../base/eventually.js';
import { certificateNames } from '../../../rules/identify/certificate.js';
import type { ParsedBody } from '../../../rules/request/body.js';
import { parseBody, readAndParse } from '../../../rules/request/parse-body.js';
import type { RequestView } from '../../../rules/request/view.js';
import { isUsageCost, type NamedCost } from '../../../rules/schema/named-costs.js';
import type { Fields } from '../fields.js';
import { mayHaveGrpcFrames } from '../grpc.js';
import type { LlmCall } from '../llm/call.js';
import type { RequestBody } from './request-body.js';

/** A response's body is written to a sink. Code that reads or changes a body is a sink that writes to another. */
export interface BodySink {
  /** Returns false if the writer should pause until `whenDrained` calls back. */
  write(chunk: Buffer): boolean;
  whenDrained(resume: () => void): void;
  end(trailers: Fields): void;
}

/** The other end of a connection, which all of that connection's requests share. */
export class ClientPeer {
  readonly address: string;
  private readonly socket: Socket;
  private names: readonly string[] | undefined = undefined;

  constructor(socket: Socket, address: string) {
    this.socket = socket;
    this.address = address;
  }

  get certificateNames(): readonly string[] | undefined {
    const socket = this.socket as TLSSocket;
    if (socket.authorized) this.names ??= certificateNames(socket.getPeerCertificate() ?? {});
    return this.names;
  }
}

/** The client's side of an exchange, in either protocol: the request, and the means to respond to it. */
export abstract class Downstream implements RequestView<Downstream>, BodySink {
  readonly method: string;
  readonly target: string;
  /** Names are in lower case, and repeated headers have been joined or reduced to one. */
  readonly headers: IncomingHttpHeaders;
  readonly body: RequestBody | undefined;
  /** Whether the end of the response has been written. */
  hasEnded = false;
  llmCall: LlmCall | undefined = undefined;
  private readonly from: ClientPeer;

  constructor(
    from: ClientPeer,
    method: string,
    target: string,
    headers: IncomingHttpHeaders,
    body: RequestBody | undefined,
  ) {
    this.from = from;
    this.method = method;
    this.target = target;
    this.headers = headers;
    this.body = body;
  }

  get peer(): string {
    return this.from.address;
  }

  get certificateNames(): readonly string[] | undefined {
    return this.from.certificateNames;
  }

  get native(): Downstream {
    return this;
  }

  header(name: string): string | undefined {
    const value = this.headers[name];
    return typeof value === 'string' ? value : Array.isArray(value) ? value.join(', ') : undefined;
  }

  measures(cost: NamedCost): boolean {
    if (isUsageCost(cost)) return this.llmCall !== undefined;
    if (cost === 'response-bytes' || this.opensWebSocket) return true;
    return this.body !== undefined && (cost === 'request-bytes' || mayHaveGrpcFrames(this.headers['content-type']));
  }

  readBody(maxBytes: number): Eventually<ParsedBody> {
    const { body } = this;
    if (body === undefined) return parseBody(this);
    return readAndParse(this, maxBytes, () => {
      this.inviteBody();
      return body.readAll(maxBytes);
    });
  }

  /** Sends the upstream these bytes in place of a body that has been read whole. Call it before the headers are copied. */
  replaceBody(bytes: Buffer): void {
    this.body?.replace(bytes);
    this.headers['content-length'] = `${bytes.length}`;
  }

  abstract readonly isHttp2: boolean;
  abstract readonly opensWebSocket: boolean;
  /** It is false if the request names several hosts, of which a proxy in front may have read another. */
  abstract readonly hasOneHost: boolean;
  abstract readonly gone: boolean;

  /** Calls `listener` once, when the response has been sent or the client has left. That may be at once. */
  abstract whenGone(listener: () => void): void;

  /** Sends `100 Continue`, if the client is waiting for it. */
  abstract inviteBody(): void;

  /** Makes sure that a client which goes on sending its body is stopped soon after the response. */
  abstract rejectBody(): void;

  abstract sendInterim(status: number, fields: Fields): void;

  /** Sends a whole response. Its text has one character for each byte. */
  abstract send(status: number, fields: string[], text?: string): void;

  /** Begins a response, whose body is then written. If it has a Content-Length, that is the last of `fields`. */
  abstract sendHead(status: number, fields: string[]): void;

  abstract write(chunk: Buffer): boolean;
  abstract whenDrained(resume: () => void): void;
  abstract end(trailers: Fields): void;

  /** Breaks off a response in such a way that the client cannot take it for a whole one. */
  abstract abort(): void;

  /** Accepts the WebSocket that the request opens, and returns the connection. */
  abstract switchProtocols(fields: string[]): Socket;
}
