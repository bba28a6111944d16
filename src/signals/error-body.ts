// Some services explain a refusal only in its body. Bodies come as JSON, XML or an SDK's message, and may have been cut
// short, so they are searched as text.
import type { HeaderReader } from './retry-after.js';

/** This is what the body of an error says about rate limits. */
export interface ErrorExplanation {
  /** `rate-limited` passes with time. `out-of-credit` lasts until someone pays, or until the next day. */
  readonly cause: 'rate-limited' | 'out-of-credit' | undefined;
  readonly retryAfterMs: number | undefined;
}

const GITHUB_SECONDARY = /secondary rate limit|abuse detection/i;
/** GitHub asks for this wait after a secondary limit that names none. */
const GITHUB_SECONDARY_WAIT_MS = 60_000;
/** These are Google's reasons, which come with a 403. */
const GOOGLE_RATE_LIMIT = /\b(userRateLimitExceeded|rateLimitExceeded|RATE_LIMIT_EXCEEDED)\b/;
/** These are AWS's error codes, which come with a 400 or a 503. */
const AWS_THROTTLING =
  /\b(Throttling(Exception)?|(EC2|Request)?ThrottledException|RequestThrottled|RequestLimitExceeded|ProvisionedThroughputExceededException|SlowDown)\b/;
const AWS_HEADERS = ['x-amzn-requestid', 'x-amz-request-id', 'x-amzn-errortype'];
/** This finds OpenAI's code for an empty account, and HubSpot's and Gemini's names for their daily limits. */
const OUT_OF_CREDIT = /\binsufficient_quota\b|policyName\W+DAILY\b|RequestsPerDay/;
/** Telegram and Discord write `"retry_after": 7`, and Google writes `"retryDelay": "7s"`. Both are in seconds. */
const WAIT = /\b(?:retry_after|retryDelay)[\\"\s]*:[\\"\s]*(\d{1,9}(?:\.\d+)?)/;

/** Says whether the body of a response may change how it is read. No other body is touched. */
export function needsBody(status: number, header: HeaderReader): boolean {
  if (status === 403 || status === 429) return !header('retry-after');
  return (status === 400 || status === 503) && isFromAws(header);
}

export function readExplanation(body: string, header: HeaderReader): ErrorExplanation {
  if (OUT_OF_CREDIT.test(body)) return { cause: 'out-of-credit', retryAfterMs: undefined };
  if (GITHUB_SECONDARY.test(body)) return { cause: 'rate-limited', retryAfterMs: GITHUB_SECONDARY_WAIT_MS };
  const seconds = WAIT.exec(body)?.[1];
  const limited = GOOGLE_RATE_LIMIT.test(body) || AWS_THROTTLING.test(`${header('x-amzn-errortype')} ${body}`);
  return {
    cause: limited ? 'rate-limited' : undefined,
    retryAfterMs: seconds === undefined ? undefined : Number(seconds) * 1000,
  };
}

function isFromAws(header: HeaderReader): boolean {
  return AWS_HEADERS.some(header) || Boolean(header('content-type')?.startsWith('application/x-amz-json'));
}
