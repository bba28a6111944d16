import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { Clock } from '../base/clock.js';
import { OptionError, RejectedError } from '../base/errors.js';
import { readChoice } from '../base/options.js';
import { CONTENT_TYPE, exposition } from '../metrics/prometheus.js';
import { errorResponse, INTERNAL_ERROR } from '../signals/refusal.js';
import { performAction } from './actions.js';
import { ACTIONS, type AdminAction, type CallerView, type PolicyView, RANGES } from './api.js';
import { type AdminAuth, crossOriginRefusal } from './auth.js';
import { invalidate } from './invalidate.js';
import { hasJsonType, parseJson, readBody } from './json-body.js';
import { LookupUnavailable } from './looked-up-caller.js';
import { overviewOf } from './overview.js';
import { loadPage } from './page.js';
import type { Poller } from './poller.js';
import { QuotaRanker } from './quota-ranking.js';
import { UsageExport } from './usage-export.js';

const MAX_BODY_BYTES = 32 * 1024;
const COMMON_HEADERS = {
  'Content-Type': 'application/json',
  'Cache-Control': 'no-store',
  'X-Content-Type-Options': 'nosniff',
  'Cross-Origin-Resource-Policy': 'same-origin',
};

const NOT_FOUND = errorResponse(404, 'not_found', 'There is no such path in the admin API.');
const NOT_JSON = errorResponse(415, 'unsupported_media_type', 'Send the body with Content-Type: application/json.');
const STORE_UNREACHABLE = errorResponse(
  503,
  'store_unavailable',
  'The shared store is unreachable, so this could not be completed. Try again when it is back.',
);

interface AdminReply {
  readonly status: number;
  readonly body: string | AsyncIterable<string>;
  readonly headers?: Record<string, string>;
}

interface AdminRoute {
  readonly method: 'GET' | 'POST';
  answer(request: IncomingMessage, query: URLSearchParams): AdminReply | Promise<AdminReply>;
}

export interface AdminHandlerSettings {
  readonly auth: () => AdminAuth;
  /** Every path starts with this prefix, which has no final slash. */
  readonly base: string;
  readonly clock: Clock;
  /** This is called after each reset, ban, unban and grant. */
  readonly onChange: (action: AdminAction, view: CallerView, body: Record<string, unknown>) => void;
  readonly onError: (error: unknown) => void;
}

/** Serves the dashboard, the admin API and the metrics over HTTP. */
export class AdminHandler {
  private readonly settings: AdminHandlerSettings;
  private readonly routes: ReadonlyMap<string, AdminRoute>;
  private readonly quotas: QuotaRanker;

  constructor(poller: Poller, settings: AdminHandlerSettings) {
    this.settings = settings;
    const get = (answer: AdminRoute['answer']): AdminRoute => ({ method: 'GET', answer });
    const post = (answer: (body: unknown) => Promise<object>): AdminRoute => ({
      method: 'POST',
      answer: async (request) => (hasJsonType(request) ? json(await answer(await readJson(request))) : NOT_JSON),
    });
    const usage = new UsageExport(() => poller.target.ruleSets());
    this.quotas = new QuotaRanker(usage, poller.target);
    const routes: Record<string, AdminRoute> = {
      '': get(page),
      '/metrics': get(() => metrics(poller)),
      '/api/policy': get(() => json(policyOf(poller))),
      '/api/overview': get((_, query) => overview(poller, query)),
      '/api/bans': get(async () => json(await poller.bans.list())),
      '/api/quotas': get(async (_, query) => json(await this.quotas.rank(query.get('period') ?? undefined))),
      '/api/usage': get(async (_, query) => json(await usage.page(query))),
      '/api/invalidate': post((body) =>
        invalidate(poller.target, body, settings.clock).then(() => ({ invalidated: true })),
      ),
    };
    for (const action of ACTIONS) routes[`/api/${action}`] = post((body) => this.perform(action, body, poller));
    this.routes = new Map(Object.entries(routes).map(([path, route]) => [settings.base + path, route]));
  }

  /** The promise never rejects. */
  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { status, body, headers }: AdminReply = await this.replyTo(request).catch((error) =>
      this.replyToError(error),
    );
    if (response.headersSent) return;
    // An app's CORS middleware may already have opened this response to other origins.
    response.removeHeader('Access-Control-Allow-Origin');
    if (status === 401) response.setHeader('WWW-Authenticate', 'Bearer');
    response.writeHead(status, { ...COMMON_HEADERS, ...headers });
    if (typeof body === 'string') response.end(body);
    // A scraper that leaves early is no fault of this side's.
    else await pipeline(body, response).catch(() => {});
  }

  private async replyTo(request: IncomingMessage): Promise<AdminReply> {
    const [path = '', query] = (request.url ?? '').split('?', 2);
    const route = this.routes.get(path.replace(/\/$/, ''));
    if (route === undefined) return NOT_FOUND;
    const auth = this.settings.auth();
    // The page itself is exempt from the origin check, since a link from any site may lead to it.
    const isPage = route.answer === page;
    const refusal =
      (isPage ? undefined : crossOriginRefusal(request)) ??
      (isPage && auth.pageIsPublic ? undefined : await auth.refusal(request));
    if (refusal !== undefined) return refusal;
    if ((request.method === 'HEAD' ? 'GET' : request.method) === route.method)
      return route.answer(request, new URLSearchParams(query));
    return { ...errorResponse(405, 'method_not_allowed', `Use ${route.method}.`), headers: { Allow: route.method } };
  }

  private async perform(action: AdminAction, body: unknown, poller: Poller): Promise<CallerView> {
    const view = await performAction(action, body, poller);
    if (action === 'grant') this.quotas.changed();
    if (action !== 'inspect') this.settings.onChange(action, view, body as Record<string, unknown>);
    return view;
  }

  private replyToError(error: unknown): AdminReply {
    if (error instanceof OptionError) return { ...json({ error: 'bad_request', message: error.message }), status: 400 };
    if (error instanceof RejectedError && error.reason === 'store-unavailable') return STORE_UNREACHABLE;
    if (error instanceof LookupUnavailable) return errorResponse(503, 'lookup_unavailable', error.message);
    this.settings.onError(error);
    return INTERNAL_ERROR;
  }
}

/** `Infinity` is sent as `null`, since JSON has no value for it. */
function json(value: object): AdminReply {
  return { status: 200, body: JSON.stringify(value) };
}

async function page(): Promise<AdminReply> {
  const { html, contentSecurityPolicy } = await loadPage();
  const headers = { 'Content-Type': 'text/html; charset=utf-8', 'Content-Security-Policy': contentSecurityPolicy };
  return { status: 200, body: html, headers };
}

function overview(poller: Poller, query: URLSearchParams): AdminReply {
  const range = readChoice('range', query.get('range') ?? '2m', RANGES);
  const scope = readChoice('scope', query.get('scope') ?? 'instance', ['instance', 'fleet']);
  return json(overviewOf(poller, range, scope === 'fleet'));
}

async function metrics(poller: Poller): Promise<AdminReply> {
  return { status: 200, body: exposition(await poller.scrape()), headers: { 'Content-Type': CONTENT_TYPE } };
}

function policyOf({ target }: Poller): PolicyView {
  return { text: target.describe(), loadedAt: target.status.loadedAt, reloadError: target.status.reloadError ?? null };
}

/** Resolves to `undefined` if the body is not JSON or was cut short. */
async function readJson(request: IncomingMessage & { body?: unknown }): Promise<unknown> {
  // The app's body parser has already read the body.
  if (request.readableEnded) return request.body;
  const bytes = await readBody(request, MAX_BODY_BYTES).catch(() => Buffer.alloc(0));
  if (bytes === undefined) throw new OptionError(`the body is larger than ${MAX_BODY_BYTES / 1024} KiB`);
  return parseJson(bytes);
}
