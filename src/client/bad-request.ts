import { isStream } from './request.js';

/** What Node's `fetch` gives as the cause when it will not send a request that `Request` accepts. */
const UNSENDABLE_CODES = /^UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT_LENGTH_MISMATCH)$/;
const UNSENDABLE_URL = /^(unknown scheme|bad port)$/;

/**
 * Whether `fetch` failed on its arguments. It rejects with a `TypeError` for those and for the network alike, so they
 * are put to `Request`, which makes the same checks. That is done only after a failure, since it is slow.
 */
export function isBadRequest(error: unknown, url: URL, method: string, init: RequestInit): boolean {
  if (!(error instanceof TypeError)) return false;
  const { code, message } = Object(error.cause);
  if (UNSENDABLE_CODES.test(code) || UNSENDABLE_URL.test(message)) return true;
  try {
    // The attempt may have read a stream, which is no fault in the arguments.
    new Request(url, { ...init, method, signal: null, body: isStream(init.body) ? new ReadableStream() : init.body });
    return false;
  } catch {
    return true;
  }
}
