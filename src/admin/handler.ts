import type { IncomingMessage, ServerResponse } from 'node:http';
import { OptionError, RejectedError } from '../base/errors.js';
import { readChoice } from '../base/options.js';
import { CONTENT_TYPE, exposition } from '../metrics/prometheus.js';
import { errorResponse, INTERNAL_ERROR } from '../signals/refusal.js';
import { type Access, crossOriginRefusal } from './access.js';
import { act } from './actions.js';
import { ACTIONS, type Action, type CallerView, type PolicyView, RANGES } from './api.js';
import { parseJson, readBody, saysJson } from './json-body.js';
import type { Monitor } from './monitor.js';
import { overviewOf } from './overview.js';
import { loadPage } from './page.js';

const MAX_BODY_BYTES = 32 * 1024;
const COMMON_HEADERS = {
  'Content-Type': 'application/json',
  'Cache-Control': 'no-store',
  'X-Content-Type-Options': 'nosniff',
  'Cross-Origin-Resource-Policy': 'same-origin',
};

const NOT_FOUND = errorResponse(404, 'not_found', 'There is no such path in the admin API.');
const NOT_JSON = errorResponse(415, 'unsupported_media_type', 'Send the body with Content-Type: application/json.');
const STORE_AWAY = errorResponse(
  503,
  'store_unavailable',
  'The shared store is away, so this has not reached every instance. Do it again when the store is back.',
);

interface Reply {
  readonly status: number;
  readonly body: string;
  readonly headers?: Record<string, string>;
}

interface Route {
  readonly method: 'GET' | 'POST';
  answer(request: IncomingMessage, query: URLSearchParams): Reply | Promise<Reply>;
}

export interface HandlerSettings {
  readonly access: () => Access;
  /** What comes before every path, with no final slash. */
  readonly base: string;
  /** Hears of each reset, ban and unban that was done. */
  readonly onChange: (action: Action, view: CallerView) => void;
  readonly onError: (error: unknown) => void;
}

/** The dashboard, the API and the metrics, over HTTP. */
export class Handler {
  private readonly settings: HandlerSettings;
  private readonly routes: ReadonlyMap<string, Route>;

  constructor(monitor: Monitor, settings: HandlerSettings) {
    this.settings = settings;
    const get = (answer: Route['answer']): Route => ({ method: 'GET', answer });
    const routes: Record<string, Route> = {
      '': get(page),
      '/metrics': get(() => metrics(monitor)),
      '/api/policy': get(() => json(policyOf(monitor))),
      '/api/overview': get((_, query) =>
        json(overviewOf(monitor, readChoice('range', query.get('range') ?? '2m', RANGES))),
      ),
    };
    for (const action of ACTIONS) {
      routes[`/api/${action}`] = { method: 'POST', answer: (request) => this.perform(action, request, monitor) };
    }
    this.routes = new Map(Object.entries(routes).map(([path, route]) => [settings.base + path, route]));
  }

  /** It never rejects. */
  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { status, body, headers }: Reply = await this.replyTo(request).catch((error) => this.explain(error));
    if (response.headersSent) return;
    // An app's CORS middleware may have opened this response to other origins.
    response.removeHeader('Access-Control-Allow-Origin');
    if (status === 401) response.setHeader('WWW-Authenticate', 'Bearer');
    response.writeHead(status, { ...COMMON_HEADERS, ...headers }).end(body);
  }

  private async replyTo(request: IncomingMessage): Promise<Reply> {
    const [path = '', query] = (request.url ?? '').split('?', 2);
    const route = this.routes.get(path.replace(/\/$/, ''));
    if (route === undefined) return NOT_FOUND;
    const access = this.settings.access();
    // A link from anywhere may lead to the page.
    const isPage = route.answer === page;
    const refusal =
      (isPage ? undefined : crossOriginRefusal(request)) ??
      (isPage && access.pageIsOpen ? undefined : await access.refusal(request));
    if (refusal !== undefined) return refusal;
    if ((request.method === 'HEAD' ? 'GET' : request.method) === route.method)
      return route.answer(request, new URLSearchParams(query));
    return { ...errorResponse(405, 'method_not_allowed', `Use ${route.method}.`), headers: { Allow: route.method } };
  }

  private async perform(action: Action, request: IncomingMessage, { subject }: Monitor): Promise<Reply> {
    if (!saysJson(request)) return NOT_JSON;
    const view = await act(action, await readJson(request), subject.ledgers());
    if (action !== 'inspect') this.settings.onChange(action, view);
    return json(view);
  }

  private explain(error: unknown): Reply {
    if (error instanceof OptionError) return { ...json({ error: 'bad_request', message: error.message }), status: 400 };
    if (error instanceof RejectedError && error.reason === 'store-unavailable') return STORE_AWAY;
    this.settings.onError(error);
    return INTERNAL_ERROR;
  }
}

/** JSON has no `Infinity`, and gives `null` for it. */
function json(value: object): Reply {
  return { status: 200, body: JSON.stringify(value) };
}

async function page(): Promise<Reply> {
  const { html, contentSecurityPolicy } = await loadPage();
  const headers = { 'Content-Type': 'text/html; charset=utf-8', 'Content-Security-Policy': contentSecurityPolicy };
  return { status: 200, body: html, headers };
}

async function metrics(monitor: Monitor): Promise<Reply> {
  return { status: 200, body: await exposition(await monitor.scrape()), headers: { 'Content-Type': CONTENT_TYPE } };
}

function policyOf({ subject }: Monitor): PolicyView {
  return { text: subject.describe(), loadedAt: subject.loadedAt, reloadError: subject.reloadError ?? null };
}

/** `undefined` if it is not JSON, or was cut short. */
async function readJson(request: IncomingMessage & { body?: unknown }): Promise<unknown> {
  // An app's body parser has been here first.
  if (request.readableEnded) return request.body;
  const bytes = await readBody(request, MAX_BODY_BYTES).catch(() => Buffer.alloc(0));
  if (bytes === undefined) throw new OptionError(`the body is larger than ${MAX_BODY_BYTES / 1024} KiB`);
  return parseJson(bytes);
}
