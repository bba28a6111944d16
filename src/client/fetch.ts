import { hash } from 'node:crypto';
import type { Client, ClientOptions, RequestSummary } from './api.js';
import type { Dispatcher } from './dispatcher.js';
import { isRequest, repeatableBody } from './repeatable-body.js';

const IDEMPOTENT_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE']);
const CREDENTIALS = ['authorization', 'x-api-key', 'api-key', 'x-goog-api-key', 'private-token', 'cookie'];
const MAX_ROUTE_LENGTH = 256;

export function createFetch(dispatcher: Dispatcher, options: ClientOptions): Client['fetch'] {
  const { key = originAndCredential, limiterKey = ({ url }) => url.origin } = options;
  // Taken now, so that this function may itself be made the global one.
  const send = options.fetch ?? globalThis.fetch;
  return async (input, given) => {
    const { idempotent, ...init } = given ?? {};
    const request = isRequest(input) ? input : undefined;
    const summary = {
      url: new URL(request?.url ?? String(input)),
      method: (init.method ?? request?.method ?? 'GET').toUpperCase(),
      headers: new Headers(init.headers ?? request?.headers),
    };
    const { url, method, headers } = summary;
    const body = repeatableBody(input, init);
    return (await dispatcher.start(
      ({ attempt, signal }) => send(input, { ...init, ...(attempt > 1 && body.again()), signal }),
      {
        key: key(summary),
        limiterKey: limiterKey(summary),
        idempotent: idempotent ?? (IDEMPOTENT_METHODS.has(method) || headers.has('idempotency-key')),
        signal: (init.signal === undefined ? request?.signal : init.signal) ?? undefined,
        route: `${method} ${url.pathname.slice(0, MAX_ROUTE_LENGTH)}`,
        canRepeat: body.canRepeat,
      },
    )) as Response;
  };
}

function originAndCredential({ url, headers }: RequestSummary): string {
  const credentials = CREDENTIALS.map((name) => headers.get(name));
  return credentials.some(Boolean) ? `${url.origin}#${digest(credentials.join('\n'))}` : url.origin;
}

/** A key reaches events and shared stores, where no credential may be seen. */
function digest(text: string): string {
  return hash('sha256', text, 'base64url').slice(0, 22);
}
