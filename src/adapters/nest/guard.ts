import { type CanActivate, type ExecutionContext, Inject } from '@nestjs/common';
import { OptionError } from '../../base/errors.js';
import type { Listenable } from '../../base/events.js';
import type { Eventually } from '../../base/eventually.js';
import type { RuleEvents } from '../../rules/events.js';
import type { BriefVerdict } from '../../rules/respond/verdict.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { WATCH_RULES } from '../../rules/watch-rules.js';
import { describeRefusal, type Middleware } from '../middleware.js';
import { Controllers, optionsOf } from './controllers.js';
import { exceptionFor } from './exceptions.js';
import type { NestRequest, Refuse } from './options.js';
import { applyToPlatform, toRequestView } from './platform.js';

/** This marks the context, which all of a request's guards share. */
const JUDGED = Symbol('judged');

/** Enforces the module's options and the decorators'. A request is counted once, however often it meets the guard. */
export class RateLimitGuard implements CanActivate, Listenable<RuleEvents> {
  /** Listens to the decisions of the whole application. */
  readonly on: Listenable<RuleEvents>['on'];
  private readonly controllers: Controllers;

  constructor(controllers: Controllers) {
    this.controllers = controllers;
    this.on = controllers.routes.on.bind(controllers.routes);
  }

  [WATCH_RULES](watcher: (rules: RuleSet) => void): () => void {
    return this.controllers.routes[WATCH_RULES](watcher);
  }

  canActivate(context: ExecutionContext & { [JUDGED]?: true }): Eventually<boolean> {
    if (context.getType() !== 'http') return allowNonHttp(context);
    const middleware = this.controllers.middlewareOf(context.getClass(), context.getHandler());
    if (middleware === undefined || context[JUDGED]) return true;
    context[JUDGED] = true;
    const verdict = middleware.judge(toRequestView(context.getArgByIndex(0), context.getArgByIndex(1)));
    if (verdict instanceof Promise) return verdict.then((settled) => enforce(middleware, settled, context));
    return enforce(middleware, verdict, context);
  }
}
Inject(Controllers)(RateLimitGuard, undefined, 0);

function enforce(
  middleware: Middleware<Refuse>,
  verdict: BriefVerdict,
  context: ExecutionContext,
): Eventually<boolean> {
  const request = context.getArgByIndex<NestRequest>(0);
  applyToPlatform(verdict, request, context.getArgByIndex(1));
  const { refusal } = verdict;
  if (refusal === undefined) return true;
  const refuse = middleware.customRefusal(verdict);
  if (refuse === undefined) throw exceptionFor(refusal);
  return Promise.resolve(refuse(request, describeRefusal(verdict))).then((body) => {
    throw exceptionFor(refusal, body);
  });
}

/** Lets a resolver or a message handler pass, unless it has a `@RateLimit` that would silently not apply. */
function allowNonHttp(context: ExecutionContext): true {
  const handler = context.getHandler();
  if (!optionsOf(handler)) return true;
  throw new OptionError(
    `@RateLimit on ${handler.name} is for HTTP routes, and this is ${context.getType()}: call a limiter in the handler`,
  );
}
