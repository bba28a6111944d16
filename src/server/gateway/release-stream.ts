import type { Http2Stream } from 'node:http2';

/**
 * Call this when a stream has closed. Node keeps it until the next full garbage collection, and every minor one until
 * then would copy all that its listeners refer to.
 */
export function releaseStream(stream: Http2Stream): void {
  // Node's own `removeListener` listener goes first, so that the others are dropped at once and not one by one.
  stream.removeAllListeners('removeListener').removeAllListeners();
}
