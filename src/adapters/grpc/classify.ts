import type { Classification } from '../../client/api.js';
import { CODES, type GrpcStatus, httpStatusOf, readRetryAdvice } from '../../signals/grpc-status.js';

/** How grpc-js, Go, C and Java word a message that is over a size limit, which has the same code as a rate limit. */
const TOO_LARGE = /larger than|exceeds maximum size/i;
const NEVER_SENT = 'Request message serialization failure';
const FAILING_STATUSES = new Set([500, 503, 504]);

/** What a status says of the server. Only a named wait shows that a call was refused without being done. */
export function classifyStatus({ code, details, metadata }: GrpcStatus, idempotent: boolean): Classification {
  if (code === CODES.CANCELLED || (code === CODES.INTERNAL && details.startsWith(NEVER_SENT)))
    return { outcome: 'ignore' };
  if (code !== CODES.RESOURCE_EXHAUSTED && !FAILING_STATUSES.has(httpStatusOf(code))) return { outcome: 'success' };

  const { retryAfterMs, forbidden } = readRetryAdvice(metadata);
  const told = retryAfterMs !== undefined;
  if (code === CODES.RESOURCE_EXHAUSTED) {
    if (!told && TOO_LARGE.test(details)) return { outcome: 'ignore' };
    return { outcome: 'rate-limited', retryAfterMs, retry: !forbidden && (told || idempotent) };
  }
  const outcome = code === CODES.UNAVAILABLE && told ? 'overloaded' : 'failure';
  return { outcome, retryAfterMs, retry: forbidden ? false : undefined };
}
