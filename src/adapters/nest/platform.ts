// Nest hands on its platform's request and response: Node's own, as under Express, or Fastify's, which wrap those.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { BriefVerdict } from '../../rules/respond/verdict.js';
import { applyToReply, type Reply, setReplyHeaders } from '../fastify-reply.js';
import { applyVerdict, setHeaders } from '../node-http.js';
import { ParsedRequest } from '../parsed-request.js';

export type PlatformResponse = ServerResponse | Reply;

const isReply = (response: PlatformResponse): response is Reply => Object.hasOwn(response, 'raw');

export function toRequestView(request: object, response: PlatformResponse | undefined): ParsedRequest<object> {
  const wrapped = response === undefined ? Object.hasOwn(request, 'raw') : isReply(response);
  if (!wrapped) return new ParsedRequest(request as IncomingMessage, response as ServerResponse | undefined, request);
  return new ParsedRequest((request as { raw: IncomingMessage }).raw, (response as Reply | undefined)?.raw, request);
}

export function applyToPlatform(verdict: BriefVerdict, request: object, response: PlatformResponse): void {
  if (isReply(response)) applyToReply(verdict, request, response);
  else applyVerdict(verdict, request, response);
}

export function setPlatformHeaders(response: PlatformResponse, headers: readonly string[]): void {
  if (isReply(response)) setReplyHeaders(response, headers);
  else setHeaders(response, headers);
}
