import { Buffer } from 'node:buffer';
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { whenEnded } from '../../../adapters/node-http.js';
import { cutOff } from '../../port-binding.js';
import { type Fields, isNamed } from '../fields.js';
import { type ClientPeer, Downstream } from './downstream.js';
import { endSoon } from './outbox.js';
import { RequestBody } from './request-body.js';

/** A client that is still sending a rejected body has this long to notice the response. */
const LINGER_MS = 5000;
/** Up to this size, a last chunk is quicker to send as text, which Node joins to the head. */
const SMALL_BYTES = 2048;
const NO_BYTES = Buffer.alloc(0);

/** This says what a client waits for before it sends more: `100 Continue`, or a switch to WebSocket. */
export type RequestMode = 'continue' | 'websocket' | undefined;

export function hasBody({ headers }: IncomingMessage): boolean {
  return (headers['content-length'] ?? '0') !== '0' || headers['transfer-encoding'] !== undefined;
}

export class Http1Downstream extends Downstream {
  readonly response: ServerResponse;
  /** Whether the response will tell the client that the connection ends with it. */
  isLast: boolean;
  private mode: RequestMode;
  /** This counts the bytes of the body that are still to come. It is NaN if their number is unknown. */
  private remaining = NaN;
  private hasWritten = false;
  private lastChunk: Buffer | undefined = undefined;

  constructor(peer: ClientPeer, request: IncomingMessage, response: ServerResponse, mode: RequestMode) {
    const body = hasBody(request) ? new RequestBody(request) : undefined;
    super(peer, request.method as string, request.url as string, request.headers, body);
    this.response = response;
    this.mode = mode;
    this.isLast = mode === 'websocket';
  }

  get isHttp2(): boolean {
    return false;
  }

  get opensWebSocket(): boolean {
    return this.mode === 'websocket';
  }

  /** Node keeps only the first of several Host lines. */
  get hasOneHost(): boolean {
    const { rawHeaders } = this.response.req;
    let count = 0;
    for (let index = 0; index < rawHeaders.length; index += 2) {
      if (isNamed(rawHeaders[index] as string, 'host')) count++;
    }
    return count <= 1;
  }

  /** Node ends its side as soon as the client does, a turn or two before the connection closes. */
  get gone(): boolean {
    return !this.socket.writable;
  }

  private get socket(): Socket {
    return this.response.req.socket;
  }

  whenGone(listener: () => void): void {
    const { response } = this;
    // This is the common case, in which `once` would cost a hundredth of the whole request.
    if (response.socket?.destroyed === false && !response.destroyed) response.on('close', listener);
    else whenEnded(response, listener);
  }

  inviteBody(): void {
    if (this.mode !== 'continue') return;
    this.mode = undefined;
    this.response.writeContinue();
  }

  rejectBody(): void {
    const { socket } = this;
    this.isLast = true;
    this.whenGone(() => setTimeout(() => socket.destroy(), LINGER_MS).unref());
  }

  /** It writes to the socket, because `writeEarlyHints` throws on valid links, such as two on one line. */
  sendInterim(status: number, fields: Fields): void {
    const { socket, req } = this.response;
    // HTTP/1.0 has no interim responses, and a pipelined response has no socket until its turn comes.
    if (req.httpVersion === '1.0' || !socket?.writable) return;
    const lines = fields.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
    socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\n${lines.join('')}\r\n`, 'latin1');
  }

  send(status: number, fields: string[], text?: string): void {
    this.hasEnded = true;
    this.writeHead(status, fields);
    endSoon(this.response, text);
  }

  sendHead(status: number, fields: string[]): void {
    if (fields[fields.length - 2] === 'content-length') this.remaining = Number(fields[fields.length - 1]);
    else setImmediate(() => this.flushHead());
    this.writeHead(status, fields);
  }

  write(chunk: Buffer): boolean {
    this.hasWritten = true;
    this.remaining -= chunk.length;
    if (this.remaining !== 0) return this.response.write(chunk);
    this.lastChunk = chunk;
    return true;
  }

  /** It waits a further tick, because a pipelined response can drain from inside the upstream's parser. */
  whenDrained(resume: () => void): void {
    this.response.once('drain', () => process.nextTick(resume));
  }

  end(trailers: Fields): void {
    const { response, lastChunk } = this;
    this.hasEnded = true;
    if (trailers.length > 0) response.addTrailers(toPairs(trailers));
    const isSmall = lastChunk !== undefined && lastChunk.length <= SMALL_BYTES;
    endSoon(response, isSmall ? lastChunk.toString('latin1') : lastChunk);
  }

  abort(): void {
    cutOff(this.socket);
  }

  switchProtocols(fields: string[]): Socket {
    // Node flushes a head in the socket's default encoding, and header bytes that are not ASCII must stay as they are.
    this.socket.setDefaultEncoding('latin1');
    this.response.writeHead(101, [...fields, 'Connection', 'Upgrade', 'Upgrade', 'websocket']).flushHeaders();
    return this.socket;
  }

  private writeHead(status: number, fields: string[]): void {
    if (this.isLast) fields.push('Connection', 'close');
    this.response.writeHead(status, fields);
  }

  /** Node keeps the head back for the first chunk, which in an event stream may be long in coming. */
  private flushHead(): void {
    // `flushHeaders` would write the head as UTF-8, and so change any header that is not ASCII.
    if (!this.hasWritten && !this.hasEnded) this.response.write(NO_BYTES);
  }
}

function toPairs(fields: Fields): [string, string][] {
  return fields.flatMap((name, index) => (index % 2 === 0 ? [[name, fields[index + 1]] as [string, string]] : []));
}
