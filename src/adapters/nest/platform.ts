// Nest hands on its platform's request and response: Node's own, as under Express, or Fastify's, which wrap those.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Verdict } from '../../rules/verdict.js';
import { applyToReply, type Reply, setReplyHeaders } from '../fastify-reply.js';
import { apply, NodeRequest, setHeaders } from '../node-http.js';

export type PlatformResponse = ServerResponse | Reply;

const isReply = (response: PlatformResponse): response is Reply => Reflect.get(response, 'raw') !== undefined;

export function translate(request: object, response: PlatformResponse | undefined): NodeRequest<object> {
  const message: IncomingMessage = Reflect.get(request, 'raw') ?? request;
  return new NodeRequest(message, response && isReply(response) ? response.raw : response, request);
}

export function applyToPlatform(verdict: Verdict, request: object, response: PlatformResponse): void {
  if (isReply(response)) applyToReply(verdict, request, response);
  else apply(verdict, request, response);
}

export function setPlatformHeaders(response: PlatformResponse, headers: readonly string[]): void {
  if (isReply(response)) setReplyHeaders(response, headers);
  else setHeaders(response, headers);
}
