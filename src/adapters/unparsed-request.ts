import { Buffer } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import type { Http2ServerRequest } from 'node:http2';
import type { Eventually } from '../base/eventually.js';
import { BODY_TOO_SLOW, MAX_BODY_MS, type ParsedBody } from '../rules/request/body.js';
import { BodyMemory } from '../rules/request/body-memory.js';
import { readAndParse } from '../rules/request/parse-body.js';
import type { HttpRefusal } from '../signals/refusal.js';
import { ParsedRequest } from './parsed-request.js';

/** A request to a bare `node:http` server, which may have no body parser. */
export class UnparsedRequest extends ParsedRequest {
  override readBody(maxBytes: number): Eventually<ParsedBody> {
    const message = this.native;
    if (!this.hasBody || message.readableEnded || message.readableFlowing) return super.readBody(maxBytes);
    return readAndParse(this, maxBytes, async () => {
      // Node drops what is left of a body only if nothing has read from it.
      this.response?.once('finish', () => message.resume());
      // If the HTTP parser were still at work, listening could end an empty body before the handler listens too.
      await new Promise(setImmediate);
      return peek(message, maxBytes);
    });
  }
}

/** Reads a body and puts it back. A stream that gets its bytes back in the same tick does not emit `end`. */
function peek(message: IncomingMessage, maxBytes: number): Promise<Uint8Array | HttpRefusal> {
  const memory = new BodyMemory(maxBytes);
  const chunks: Buffer[] = [];
  let size = 0;
  return new Promise((resolve) => {
    const finish = (refusal?: HttpRefusal): true => {
      const bytes = Buffer.concat(chunks);
      message.off('readable', take).off('close', giveUp).unshift(bytes);
      clearTimeout(timer);
      memory.release();
      resolve(refusal ?? bytes);
      return true;
    };
    /** Returns true once there is nothing more to wait for. */
    const take = (): boolean => {
      if (message.readableLength > 0) {
        // From Node 26 on, a read with no size gives only the first buffered chunk.
        const chunk = Buffer.from(message.read(message.readableLength), message.readableEncoding ?? undefined);
        chunks.push(chunk);
        size += chunk.length;
      }
      const refusal = message.destroyed ? BODY_TOO_SLOW : memory.growTo(size);
      return (refusal !== undefined || hasArrived(message)) && finish(refusal);
    };
    const giveUp = (): true => finish(BODY_TOO_SLOW);
    const timer = setTimeout(giveUp, MAX_BODY_MS);
    if (!take()) message.on('readable', take).on('close', giveUp);
  });
}

function hasArrived(message: IncomingMessage | Http2ServerRequest): boolean {
  return 'stream' in message ? message.stream.readableEnded : message.complete;
}
