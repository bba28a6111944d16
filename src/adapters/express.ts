import type { Request, RequestHandler } from 'express';
import type { Listenable } from '../base/events.js';
import type { RateLimitOptions } from '../rules/options.js';
import type { RuleEvents } from '../rules/rule-set.js';
import { connectMiddleware } from './node-http.js';
import { createRuleSet, withEvents } from './setup.js';

export type { Policy, RateLimitOptions } from '../rules/options.js';
export type { RateLimitInfo } from '../rules/verdict.js';
export { responseHeaders } from '../signals/response-headers.js';
export { clientAddress } from './node-address.js';
export { answerRejections } from './node-http.js';

/**
 * Express middleware for one rule or a whole policy.
 *
 * @example
 * app.use(rateLimit({ limit: 100, per: '1m' }));
 * app.use(rateLimit({ gate: {} })); // sheds what the app has no capacity for
 */
export function rateLimit(options: RateLimitOptions<Request>): RequestHandler & Listenable<RuleEvents> {
  const rules = createRuleSet(options);
  return withEvents(connectMiddleware(rules), rules);
}
