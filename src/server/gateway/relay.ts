import { Buffer } from 'node:buffer';
import type { ServerResponse } from 'node:http';
import { endSoon } from './outbox.js';

const NO_BYTES = Buffer.alloc(0);
/** Up to this size, a last chunk is quicker as text, which Node joins to the head. */
const SMALL_BYTES = 2048;

/** An upstream's response on its way to the client, at the client's pace. */
export class Relay {
  private readonly response: ServerResponse;
  private readonly resume: () => void;
  /** The bytes of the body that are still to come; NaN if that is unknown. */
  private remaining: number;
  private bodyStarted = false;
  private lastChunk: Buffer | undefined = undefined;

  /** `headers` end with any Content-Length. `resume` is called when the client is ready for more. */
  constructor(response: ServerResponse, status: number, headers: string[], resume: () => void) {
    this.response = response;
    this.resume = resume;
    this.remaining = headers[headers.length - 2] === 'content-length' ? Number(headers[headers.length - 1]) : NaN;
    response.writeHead(status, headers);
    if (!this.hasLength) setImmediate(() => this.sendHead());
  }

  get hasLength(): boolean {
    return !Number.isNaN(this.remaining);
  }

  /** Says whether the client is ready for more. */
  write(chunk: Buffer): boolean {
    this.bodyStarted = true;
    this.remaining -= chunk.length;
    if (this.remaining === 0) this.lastChunk = chunk;
    if (this.remaining === 0 || this.response.write(chunk)) return true;
    // A tick later, since a pipelined response can bring this event about from inside undici's parser.
    this.response.once('drain', () => process.nextTick(this.resume));
    return false;
  }

  end(): void {
    const { response, lastChunk } = this;
    this.bodyStarted = true;
    endSoon(
      response,
      lastChunk !== undefined && lastChunk.length <= SMALL_BYTES ? lastChunk.toString('latin1') : lastChunk,
    );
  }

  /** Node keeps the head back for the first chunk, which in an event stream may be long in coming. */
  private sendHead(): void {
    // Not `flushHeaders`, which writes it as UTF-8 and so changes any header that is not ASCII.
    if (!this.bodyStarted) this.response.write(NO_BYTES);
  }
}
