import type { Clock } from '../base/clock.js';
import { RejectedError } from '../base/errors.js';
import { andThen, type Eventually } from '../base/eventually.js';
import { readChoice } from '../base/options.js';
import { type Remaining, readRemaining } from '../signals/allowances.js';
import { type ErrorExplanation, needsBody, readExplanation } from '../signals/error-body.js';
import { readRetryAfter } from '../signals/retry-after.js';
import type { Classification, Outcome, Result } from './api.js';
import { findAnswer, type HttpAnswer, peekBody } from './http-answer.js';
import { type BucketName, readBucket } from './routes.js';

/** All that an attempt has told of the server. */
export interface Finding extends Classification {
  /** What is left of the server's limits. */
  readonly figures?: readonly Remaining[];
  /** The group of routes that the figures, or the refusal, are for. */
  readonly bucket?: BucketName | undefined;
}

export const SUCCESS: Finding = { outcome: 'success' };
export const IGNORE: Finding = { outcome: 'ignore' };

const OUTCOMES: readonly Outcome[] = ['success', 'rate-limited', 'overloaded', 'failure', 'ignore'];
/** Cloudflare answers from 520 to 524 for a server behind it that is down. */
const FAILING_STATUSES = new Set([408, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529]);
const RATE_LIMITING = new Set(['rate-limited', 'quota-exceeded', 'banned']);
const ABORT_ERRORS = new Set(['AbortError', 'CanceledError', 'APIUserAbortError']);

/** The finding comes later only where a body has to be read. */
export function classify(result: Result<unknown>, clock: Clock): Eventually<Finding> {
  if (!result.ok && isAbort(result.error)) return IGNORE;
  if (result.error instanceof RejectedError) return classifyRejection(result.error);
  const answer = findAnswer(result);
  // Even a refused connection is a failure: it may be that of a redirect, which follows work that has been done.
  if (answer === undefined) return result.ok ? SUCCESS : { outcome: 'failure' };
  const { status, header } = answer;
  const body = needsBody(status, header) ? peekBody(answer, result.error, clock) : undefined;
  return andThen(body, (text) =>
    classifyAnswer(answer, text === undefined ? undefined : readExplanation(text, header), clock.wallNow()),
  );
}

/** Puts what the user's `classify` has said in place of the default, and keeps the server's figures. */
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

function classifyAnswer(
  { status, header }: HttpAnswer,
  explanation: ErrorExplanation | undefined,
  now: number,
): Finding {
  const figures = readRemaining(header, now);
  if (status < 400) return { outcome: 'success', figures, bucket: readBucket(header, false) };

  const told = readRetryAfter(header, now);
  const advice = header('x-should-retry') ?? header('stripe-should-retry');
  const retry = advice === 'true' || advice === 'false' ? advice === 'true' : undefined;
  if (explanation?.cause === 'out-of-credit') return { outcome: 'failure', retry: false };

  const spent = figures.some(({ remaining }) => remaining < 1);
  // GitHub refuses with 403 too, which must be told from a lack of rights.
  const limited =
    status === 429 || explanation?.cause !== undefined || (status === 403 && (told !== undefined || spent));
  const bucket = readBucket(header, limited && !spent);
  if (limited) {
    // The reset of a spent limit is left to the pacer, which may know that the limit comes back sooner.
    const retryAfterMs = told ?? (spent ? undefined : explanation?.retryAfterMs);
    // Servers tell SDKs not to retry a long wait. This client knows for itself how long a call may wait.
    return {
      outcome: 'rate-limited',
      retryAfterMs,
      retry: retry === false && told !== undefined ? undefined : retry,
      figures,
      bucket,
    };
  }
  if (!FAILING_STATUSES.has(status))
    return { outcome: retry ? 'failure' : 'success', retry, retryAfterMs: told, figures, bucket };
  // A bare 503 may be a proxy's, whose upstream did the work and then broke off.
  const refused = status === 529 || (status === 503 && told !== undefined);
  return { outcome: refused ? 'overloaded' : 'failure', retryAfterMs: told, retry, figures, bucket };
}

function classifyRejection({ reason, retryAfterMs }: RejectedError): Finding {
  if (retryAfterMs === Infinity) return IGNORE;
  return { outcome: RATE_LIMITING.has(reason) ? 'rate-limited' : 'overloaded', retryAfterMs };
}

/** Libraries name an abort in their own ways, and OpenAI's only by its class. */
function isAbort(error: unknown): boolean {
  const { name, constructor: type } = Object(error);
  return ABORT_ERRORS.has(name) || ABORT_ERRORS.has(type?.name);
}
