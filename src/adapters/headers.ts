// This file decides which headers a response gets when several middleware, or the application, set them.
import { EXPOSE_HEADERS } from '../rules/respond/cors.js';
import type { BriefVerdict, RateLimitInfo } from '../rules/respond/verdict.js';

/** Says whether the application may have values of its own for this header, to which ours are added. */
export function isListHeader(name: string): boolean {
  return name === EXPOSE_HEADERS || name === 'Vary';
}

/** This holds the tightest decision so far, only for requests that pass more than one middleware. */
const tightest = new WeakMap<object, RateLimitInfo>();

/**
 * Says whether the response should get this verdict's headers, as it should for a refusal, or for the tightest limit
 * that the request has met so far. `earlier` is the decision that the request already carries.
 */
export function claimsHeaders(
  { info, refusal }: BriefVerdict,
  request: object,
  earlier: RateLimitInfo | undefined,
): boolean {
  if (info === undefined) return refusal !== undefined;
  if (earlier === undefined) return true;
  const tightestSoFar = tightest.get(request) ?? earlier;
  const ownsHeaders = refusal !== undefined || info.remaining <= tightestSoFar.remaining;
  tightest.set(request, ownsHeaders ? info : tightestSoFar);
  return ownsHeaders;
}

/** Says whether a verdict's headers still apply on the way out, after later middleware have run. */
export function stillOwnsHeaders({ info }: BriefVerdict, request: object): boolean {
  return info !== undefined && (tightest.get(request) ?? info) === info;
}
