// Fronts for handlers of the standard Request. Each runs twice: on Hono's server for Node, which hands over Node's
// own request and response too, and on one that gives only what Deno does.
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { rateLimit as fetchRateLimit } from '../../../src/adapters/fetch.js';
import { rateLimit as honoRateLimit } from '../../../src/adapters/hono.js';
import { httpServer } from '../../support/http.js';
import { deferred, middleware, responseOf } from '../middleware.js';

export const nodeServer = {
  listen: (handler) => httpServer(getRequestListener(handler)),
  badPaths: /\\|%2e/i,
};

export const standardServer = {
  listen: (handler) =>
    httpServer(async (incoming, outgoing) => {
      const { url, method, headersDistinct, socket } = incoming;
      const departure = new AbortController();
      socket.setMaxListeners(0).on('close', () => departure.abort());
      const request = new Request(url.startsWith('/') ? `http://${incoming.headers.host}${url}` : url, {
        method,
        headers: Object.entries(headersDistinct).map(([name, values]) => [name, values.join(', ')]),
        signal: departure.signal,
      });
      // The request is kept, as a runtime keeps it: its signal would hear nothing once it had been collected.
      const info = { remoteAddr: { hostname: socket.remoteAddress }, sent: incoming };
      outgoing.request = request;
      const { status, headers, body } = await Promise.resolve(handler(request, info)).catch(answerError);
      outgoing.writeHead(status, [...headers].flat());
      await pipeline(body ? Readable.fromWeb(body) : [], outgoing).catch(() => {});
    }),
};

const answerError = (error) => new Response(error?.message, { status: 500 });
const asSent = ({ incoming, sent }) => incoming ?? sent;
const read = ({ url, headers }) => ({ url: new URL(url).pathname, headers: Object.fromEntries(headers) });

export const fetchFront = ({ listen, badPaths }) =>
  middleware({
    rateLimit: deferred,
    mount(limits, service) {
      let handler = (request, info) => responseOf(service, asSent(info), request.rateLimit);
      for (const limit of limits.toReversed()) {
        handler = fetchRateLimit(limit.options, handler);
        limit.connect(handler);
      }
      return listen((...args) => handler(...args).catch(answerError));
    },
    refuseWith: (textOf) => async (_request, refusal) => new Response(await textOf(refusal), refusal),
    read,
    badPaths,
    resolvesDots: true,
  });

export const honoFront = ({ listen, badPaths }) =>
  middleware({
    rateLimit: honoRateLimit,
    mount: (limits, service) =>
      listen(
        new Hono()
          .onError(answerError)
          .use(...limits)
          .all('*', (context) => responseOf(service, asSent(context.env), context.get('rateLimit'))).fetch,
      ),
    refuseWith: (textOf) => async (context, refusal) => context.text(await textOf(refusal)),
    read: (context) => read(context.req.raw),
    badPaths,
    resolvesDots: true,
  });
