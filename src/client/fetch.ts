import type { Client, ClientOptions, RequestSummary } from './api.js';
import { isBadRequest } from './bad-request.js';
import { withCredential } from './credential.js';
import type { ClientEngine } from './engine.js';
import { repeatableBody } from './repeatable-body.js';
import { fixRequest, isRequest } from './request.js';

const IDEMPOTENT_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE']);

export function createFetch(engine: ClientEngine, options: ClientOptions): Client['fetch'] {
  const { key = originAndCredential, limiterKey = ({ url }) => url.origin } = options;
  // The global function is read now, so that this one may itself be made the global one.
  const send = options.fetch ?? globalThis.fetch;
  return async (resource, given) => {
    const { input, init, headers, idempotent: marked } = fixRequest(resource, given);
    const request = isRequest(input) ? input : undefined;
    const url = new URL(request?.url ?? String(input));
    const method = (init.method ?? request?.method ?? 'GET').toUpperCase();
    const summary = { url, method, headers };
    const idempotent = marked ?? (IDEMPOTENT_METHODS.has(method) || headers.has('idempotency-key'));
    const body = repeatableBody(input, init);
    return (await engine.start(
      ({ attempt, signal }) => send(input, { ...init, ...(attempt > 1 && body.again()), signal }),
      {
        key: key(summary),
        limiterKey: limiterKey(summary),
        idempotent,
        signal: (init.signal === undefined ? request?.signal : init.signal) ?? undefined,
        route: { method, host: url.host, path: url.pathname },
        classify: ({ error }) => (isBadRequest(error, url, method, init) ? 'ignore' : undefined),
        // After a redirect it is a later request that was refused, and the first may have been done.
        canRepeat: ({ value }) => body.canRepeat() && (idempotent || !(value as Response | undefined)?.redirected),
      },
    )) as Response;
  };
}

function originAndCredential({ url, headers }: RequestSummary): string {
  return withCredential(url.origin, (name) => headers.get(name));
}
