import type { FastifyInstance, FastifyReply, FastifyRequest, RouteOptions as Route } from 'fastify';
import { invalid, OptionError } from '../base/errors.js';
import type { Listenable } from '../base/events.js';
import { isRecord, readChoice } from '../base/options.js';
import type { RuleEvents } from '../rules/events.js';
import type { AddressOptions } from '../rules/options.js';
import type { BriefVerdict, RateLimitInfo } from '../rules/respond/verdict.js';
import type { HttpRefusal } from '../signals/refusal.js';
import { readAddress } from './address.js';
import { applyToReply } from './fastify-reply.js';
import { asTruthyError, describeRefusal, type Middleware } from './middleware.js';
import { NodeRequest } from './node-http.js';
import type { AdapterOptions, AppOptions, Refusal, RouteOptions } from './options.js';
import { ParsedRequest } from './parsed-request.js';
import { RouteLimits } from './route-limits.js';

export * from './shared-exports.js';

const JSON_TYPE = 'application/json; charset=utf-8';
/** `fastify.all` lists every method there is, which would make a long name. */
const MAX_NAMED_METHODS = 4;
const HOOKS = ['onRequest', 'preParsing', 'preValidation', 'preHandler'] as const;
type HookName = (typeof HOOKS)[number];

/** Like a route's handler, this function returns the payload or calls `reply.send`. The status and headers are set. */
type Refuse = (request: FastifyRequest, reply: FastifyReply, refusal: Refusal) => unknown;

interface FastifyOptions extends AdapterOptions<Refuse> {
  /**
   * This hook decides. The default, `onRequest`, runs before the body is read; a later one sees the body or the user.
   */
  hook?: HookName;
}

export type PluginOptions = AppOptions<FastifyRequest> & FastifyOptions;

declare module 'fastify' {
  interface FastifyInstance {
    /** This emits the decisions of the nearest registration and of its routes. */
    rateLimit: Listenable<RuleEvents>;
  }
  interface FastifyRequest {
    /** This is set once a rule has counted the request. */
    rateLimit?: RateLimitInfo;
  }
  interface FastifyContextConfig {
    /**
     * This rule replaces the plugin's rule, or applies beside its policy. With `false`, no rule and no gate applies.
     */
    rateLimit?: (RouteOptions<FastifyRequest> & FastifyOptions) | false;
  }
}

type Done = (error?: Error) => void;
type Hook = (request: FastifyRequest, reply: FastifyReply, done: Done) => void;

/** Under this key, the config of a route with its own hook names the registration that added the hook. */
const HOOKED_BY = Symbol('hooked by');

interface Config {
  readonly rateLimit?: unknown;
  readonly method?: unknown;
  readonly url?: string;
  readonly [HOOKED_BY]?: unknown;
}

interface RequestWithConfig {
  readonly routeOptions?: { readonly config?: Config };
  readonly routeConfig?: Config;
  readonly context?: { readonly config?: Config };
}

/**
 * This Fastify plugin applies one rule or a whole policy. It covers the scope that registers it.
 *
 * @example
 * await fastify.register(rateLimit, { limit: 100, per: '1m' });
 * fastify.post('/login', { config: { rateLimit: { limit: 5, per: '15m' } } }, login);
 */
export async function rateLimit(fastify: FastifyInstance, { hook, ...options }: PluginOptions): Promise<void> {
  const registration = new Registration(readChoice('hook', hook ?? 'onRequest', HOOKS), options);
  // Routes that already exist have not passed `onRoute`, so they may have any options.
  registration.hasRouteOptions = fastify.printRoutes() !== '(empty tree)';
  if (!fastify.hasRequestDecorator('rateLimit')) fastify.decorateRequest('rateLimit', undefined);
  // `decorate` would refuse a second registration in the same scope, so this assigns.
  fastify.rateLimit = registration.routes;
  fastify.addHook('onRoute', function (route) {
    registration.hasRouteOptions ||= route.config?.rateLimit !== undefined;
    if (this.rateLimit === registration.routes) registration.addRouteHook(route);
  });
  fastify.addHook(registration.hook as 'onRequest', adaptHook(registration.hook, registration.onEveryRequest));
}

// These symbols name the plugin, and tell Fastify that its hooks apply to the enclosing scope.
Object.assign(rateLimit, { [Symbol.for('skip-override')]: true, [Symbol.for('plugin-meta')]: { name: 'headgate' } });

/** Returns the client's IPv4 address or IPv6 network, as a rule would count it, or `undefined` if there is none. */
export function clientAddress(request: FastifyRequest, options?: AddressOptions): string | undefined {
  return readAddress(new NodeRequest(request.raw, undefined, request), options);
}

class Registration {
  readonly hook: HookName;
  readonly routes: RouteLimits<Refuse>;
  /** This is false if no route has its own options. Reading a request's route config costs as much as a decision. */
  hasRouteOptions = true;
  /** This is keyed by options and then by name, since Fastify adds routes for HEAD and for a final slash. */
  private readonly byOptions = new WeakMap<object, Map<string, Middleware<Refuse>>>();

  constructor(hook: HookName, options: object) {
    this.hook = hook;
    this.routes = new RouteLimits(options);
    checkSeesBody(hook, this.routes.main);
  }

  /** A route's own rule comes after its own hooks, such as one that signs the user in. */
  addRouteHook(route: Route): void {
    const own = route.config?.rateLimit;
    if (own === undefined || own === false) return;
    // Early releases of Fastify 4 make a route for HEAD from the one for GET, with the hook already in it.
    if ((route.config as Config)[HOOKED_BY] === this.routes) return;
    const middleware = this.middlewareOf({ rateLimit: own, method: route.method, url: route.url });
    const name = readChoice('hook', own.hook ?? this.hook, HOOKS);
    checkSeesBody(name, middleware);
    const hook = adaptHook(name, (request, reply, done) => guard(middleware, request, reply, done));
    Object.assign(route, {
      [name]: [route[name] ?? [], hook].flat(),
      config: { ...route.config, [HOOKED_BY]: this.routes },
    });
  }

  /** Unlike a route's hook, this sees requests for no route, and for those added before the plugin had loaded. */
  readonly onEveryRequest: Hook = (request, reply, done) => {
    const config = this.hasRouteOptions ? configOf(request) : undefined;
    const middleware = config?.rateLimit === undefined ? this.routes.main : this.middlewareForRoute(config, request);
    if (middleware === undefined) done();
    else guard(middleware, request, reply, done);
  };

  /** A route's options replace the nearest registration's limits. The limits of outer scopes still apply. */
  private middlewareForRoute(config: Config, request: FastifyRequest): Middleware<Refuse> | undefined {
    const { rateLimit: own, [HOOKED_BY]: hookedBy } = config;
    if (own === false || hookedBy === this.routes) return undefined;
    if (hookedBy !== undefined || request.server.rateLimit !== this.routes) return this.routes.main;
    if (((own as FastifyOptions | null)?.hook ?? this.hook) === this.hook) return this.middlewareOf(config);
    throw new OptionError(`${config.url} has a hook of its own: await fastify.register(rateLimit) before the route`);
  }

  private middlewareOf({ rateLimit: own, method, url = '' }: Config): Middleware<Refuse> {
    const methods = new Set([method].flat().map((each) => (each === 'HEAD' ? 'GET' : each)));
    const name = `${methods.size > MAX_NAMED_METHODS ? 'ALL' : [...methods]} ${url.replace(/(?<=.)\/$/, '')}`;
    if (!isRecord(own)) return this.routes.add(name, own);
    const { hook: _, ...options } = own;
    const byName = this.byOptions.get(own) ?? new Map<string, Middleware<Refuse>>();
    const middleware = byName.get(name) ?? this.routes.add(name, options);
    this.byOptions.set(own, byName.set(name, middleware));
    return middleware;
  }
}

function checkSeesBody(hook: HookName, middleware: Middleware<Refuse> | undefined): void {
  const rule = middleware?.rules.rules.find(({ needsBody }) => needsBody);
  if (rule === undefined || hook === 'preValidation' || hook === 'preHandler') return;
  throw invalid('hook', hook, `the rule ${rule.name} reads the body, which is parsed later; use preValidation`);
}

/** Fastify has moved a route's config twice, in 4.7 and in 4.23, and warns of any use of an earlier place. */
function configOf(request: RequestWithConfig): Config | undefined {
  return request.routeOptions?.config ?? request.routeConfig ?? request.context?.config;
}

/** A `preParsing` hook is also given the payload, before its callback. */
function adaptHook(name: HookName, hook: Hook): Hook {
  const withPayload = (request: FastifyRequest, reply: FastifyReply, _payload: unknown, done: Done): void =>
    hook(request, reply, done);
  return name === 'preParsing' ? (withPayload as Hook) : hook;
}

/** This uses a callback, since a promise would cost more than a decision in memory does. */
function guard(middleware: Middleware<Refuse>, request: FastifyRequest, reply: FastifyReply, done: Done): void {
  const verdict = middleware.judge(new ParsedRequest(request.raw, reply.raw, request));
  if (verdict instanceof Promise)
    verdict.then((settled) => enforce(middleware, settled, request, reply, done)).catch(done);
  else enforce(middleware, verdict, request, reply, done);
}

function enforce(
  middleware: Middleware<Refuse>,
  verdict: BriefVerdict,
  request: FastifyRequest,
  reply: FastifyReply,
  done: Done,
): void {
  applyToReply(verdict, request, reply);
  if (verdict.refusal === undefined) done();
  else sendRefusal(middleware, verdict, request, reply, done);
}

function sendRefusal(
  middleware: Middleware<Refuse>,
  verdict: BriefVerdict,
  request: FastifyRequest,
  reply: FastifyReply,
  done: Done,
): void {
  const refusal = verdict.refusal as HttpRefusal;
  const refuse = middleware.customRefusal(verdict);
  if (refuse === undefined)
    reply
      .code(refusal.status)
      .header('content-type', refusal.standard ? refusal.type : JSON_TYPE)
      .send(refusal.body);
  else {
    new Promise((resolve) => resolve(refuse(request, reply.code(refusal.status), describeRefusal(verdict)))).then(
      (payload) => void (payload !== undefined && reply.send(payload)),
      (error) => done(asTruthyError(error) as Error),
    );
  }
}
