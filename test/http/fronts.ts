// A front is a way to put rules before a service: `start` takes options and a node:http handler, and gives a URL.
import express from 'express';
import { onTestFinished, vi } from 'vitest';
import { rateLimit as expressRateLimit } from '../../src/adapters/express.js';
import { rateLimit as nodeRateLimit } from '../../src/adapters/node.js';
import { memoryStore } from '../../src/index.js';
import { policyFile } from '../../src/policy/schema.js';
import { serve } from '../../src/server/serve.js';
import { httpServer } from '../support/http.js';

/** A front that runs in the service's process. `mount` answers an error with 500 and its message. */
function middleware(rateLimit, mount) {
  return {
    rateLimit,
    mount,
    start({ store, ...policy }, { clock, warn }, service) {
      const spy = vi.spyOn(console, 'warn').mockImplementation(warn);
      onTestFinished(() => spy.mockRestore());
      return mount([rateLimit({ policy: { ...policy, store: memoryStore(store) }, clock })], service);
    },
  };
}

export const nodeFront = middleware(nodeRateLimit, (limits, service) =>
  httpServer(async (request, response) => {
    try {
      for (const limit of limits) if (!(await limit(request, response))) return;
      service(request, response);
    } catch (error) {
      response.writeHead(500).end(error?.message);
    }
  }),
);

export const expressFront = middleware(expressRateLimit, (limits, service) =>
  httpServer(
    express().use(...limits, service, (error, _request, response, _next) => response.status(500).end(error.message)),
  ),
);

export const gatewayFront = {
  async start(policy, { clock, warn }, service) {
    return (await startGateway([{ upstream: await httpServer(service) }], policy, { clock, warn })).url;
  },
};

export async function startGateway(routes, policy = { rules: [] }, { clock, warn = () => {} } = {}) {
  const file = policyFile.parse({ ...policy, gateway: { listen: '127.0.0.1:0', routes } });
  const log = { info: () => {}, error: warn, warn: (_topic, message, fields) => warn(message, fields) };
  const gateway = await serve(file, log, clock);
  // Not awaited, since it waits for connections that later hooks close.
  onTestFinished(() => void gateway.close());
  return gateway;
}
