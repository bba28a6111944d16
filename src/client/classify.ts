import { RejectedError } from '../base/errors.js';
import { readChoice } from '../base/options.js';
import { type Remaining, readBucket, readRemaining } from '../signals/allowances.js';
import { type HeaderReader, readRetryAfter } from '../signals/retry-after.js';
import type { Classification, Outcome, Result } from './api.js';

/** All that an attempt has told of the server. */
export interface Finding extends Classification {
  readonly remaining?: readonly Remaining[];
  readonly bucket?: string | undefined;
}

export const SUCCESS: Finding = { outcome: 'success' };
export const IGNORE: Finding = { outcome: 'ignore' };

const OUTCOMES: readonly Outcome[] = ['success', 'rate-limited', 'overloaded', 'failure', 'ignore'];
const FAILING_STATUSES = new Set([408, 500, 502, 503, 504, 529]);
const RATE_LIMITING = new Set(['rate-limited', 'quota-exceeded', 'banned']);

interface HttpLike {
  status?: unknown;
  headers?: Record<string, unknown> & { get?: (name: string) => unknown };
  response?: HttpLike;
}

/** `now` gives the calendar's time. */
export function classify(result: Result<unknown>, now: () => number): Finding {
  const subject = (result.ok ? result.value : result.error) as HttpLike | null | undefined;
  // A response of fetch or axios, or an SDK's error that carries one's status and headers.
  const http = result.ok ? subject?.headers && subject : (subject?.response ?? subject);
  // An error with a lower status is a body that broke off, or a program's exit.
  if (typeof http?.status === 'number' && http.status >= (result.ok ? 100 : 300))
    return classifyResponse(http.status, readerOf(http), now());
  return result.ok ? SUCCESS : classifyError(result.error);
}

/** The user's word, over what the response says of allowances. */
export function overrule(finding: Finding, said: Outcome | Classification | undefined): Finding {
  if (said === undefined) return finding;
  const {
    outcome,
    retry,
    retryAfterMs = finding.retryAfterMs,
  }: Classification = typeof said === 'object' ? said : { outcome: said };
  const hint = typeof retryAfterMs === 'number' && retryAfterMs >= 0 ? retryAfterMs : undefined;
  return { ...finding, outcome: readChoice("classify's outcome", outcome, OUTCOMES), retry, retryAfterMs: hint };
}

function classifyResponse(status: number, header: HeaderReader, now: number): Finding {
  const remaining = readRemaining(header, now);
  const bucket = readBucket(header);
  if (status < 400) return { outcome: 'success', remaining, bucket };

  const told = readRetryAfter(header, now);
  const advice = header('x-should-retry');
  const retry = advice === 'true' || advice === 'false' ? advice === 'true' : undefined;
  const resets = remaining.flatMap((limit) =>
    limit.remaining < 1 && limit.resetMs !== undefined ? [limit.resetMs] : [],
  );
  // GitHub refuses with 403 too, which only these headers tell from a lack of rights.
  if (status === 429 || (status === 403 && (told !== undefined || header('x-ratelimit-remaining') === '0'))) {
    const retryAfterMs = told ?? (resets.length > 0 ? Math.max(...resets) : undefined);
    return { outcome: 'rate-limited', retryAfterMs, retry, remaining, bucket };
  }
  if (!FAILING_STATUSES.has(status))
    return { outcome: retry ? 'failure' : 'success', retry, retryAfterMs: told, remaining, bucket };
  // A bare 503 may be a proxy's, whose upstream did the work and then broke off.
  const refused = status === 529 || (status === 503 && told !== undefined);
  return { outcome: refused ? 'overloaded' : 'failure', retryAfterMs: told, retry, remaining, bucket };
}

function classifyError(error: unknown): Finding {
  if (error instanceof RejectedError) {
    if (error.retryAfterMs === Infinity) return IGNORE;
    return {
      outcome: RATE_LIMITING.has(error.reason) ? 'rate-limited' : 'overloaded',
      retryAfterMs: error.retryAfterMs,
    };
  }
  // Even a refused connection may be that of a redirect, which follows work that has been done.
  return (error as Error | null | undefined)?.name === 'AbortError' ? IGNORE : { outcome: 'failure' };
}

function readerOf({ headers }: HttpLike): HeaderReader {
  return (name) => {
    const value = typeof headers?.get === 'function' ? headers.get(name) : headers?.[name];
    return typeof value === 'string' ? value : undefined;
  };
}
