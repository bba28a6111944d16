import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Listenable } from '../base/events.js';
import type { RateLimitOptions } from '../rules/options.js';
import type { RuleEvents } from '../rules/rule-set.js';
import { connectMiddleware, guard, NodeRequest } from './node-http.js';
import { createRuleSet, withEvents } from './setup.js';

export type { Policy, RateLimitOptions } from '../rules/options.js';
export type { RateLimitInfo } from '../rules/verdict.js';
export { responseHeaders } from '../signals/response-headers.js';
export { clientAddress } from './node-address.js';

export interface NodeRateLimit extends Listenable<RuleEvents> {
  /** Whether the request may go on; if not, it has been answered. Rejects if one of your functions throws. */
  (request: IncomingMessage, response: ServerResponse): Promise<boolean>;
  /** As Connect middleware: calls `next` if the request may go on, or with an error. */
  (request: IncomingMessage, response: ServerResponse, next: (error?: unknown) => void): void;
}

/**
 * Limits requests to a `node:http` server.
 *
 * @example
 * const limit = rateLimit({ limit: 100, per: '1m' });
 * createServer(async (request, response) => {
 *   if (await limit(request, response)) response.end('hello');
 * });
 */
export function rateLimit(options: RateLimitOptions<IncomingMessage>): NodeRateLimit {
  const rules = createRuleSet(options);
  const middleware = connectMiddleware(rules);
  const check = async (request: IncomingMessage, response: ServerResponse): Promise<boolean> =>
    guard(rules, new NodeRequest(request, response), response);
  const limit = (request: IncomingMessage, response: ServerResponse, next?: (error?: unknown) => void): unknown =>
    next === undefined ? check(request, response) : middleware(request, response, next);
  return withEvents(limit, rules) as NodeRateLimit;
}
