// This file applies verdicts to Fastify's reply. It has its own types, since Nest's users need not have Fastify.
import type { ServerResponse } from 'node:http';
import type { BriefVerdict, RateLimitInfo } from '../rules/respond/verdict.js';
import { claimsHeaders, isListHeader } from './headers.js';
import { reportResponse } from './node-http.js';

export interface Reply {
  readonly raw: ServerResponse;
  header(name: string, value: string): unknown;
  getHeader(name: string): unknown;
}

/** Sets a verdict's headers and decision, and tracks the response. It does not send a refusal. */
export function applyToReply(verdict: BriefVerdict, request: { rateLimit?: RateLimitInfo }, reply: Reply): void {
  reportResponse(reply.raw, verdict);
  const ownsHeaders = claimsHeaders(verdict, request, request.rateLimit);
  if (verdict.info !== undefined) request.rateLimit = verdict.info;
  if (ownsHeaders) setReplyHeaders(reply, verdict.headers);
}

export function setReplyHeaders(reply: Reply, headers: readonly string[]): void {
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    const earlier = isListHeader(name) ? reply.getHeader(name) : undefined;
    reply.header(
      inLowerCase(name),
      earlier === undefined ? (headers[i + 1] as string) : `${earlier}, ${headers[i + 1]}`,
    );
  }
}

/** Returns constants, because Fastify stores headers by lower-case name and a computed key is slow to store. */
function inLowerCase(name: string): string {
  if (name === 'X-RateLimit-Limit') return 'x-ratelimit-limit';
  if (name === 'X-RateLimit-Remaining') return 'x-ratelimit-remaining';
  if (name === 'X-RateLimit-Reset') return 'x-ratelimit-reset';
  return name === 'Retry-After' ? 'retry-after' : name;
}
