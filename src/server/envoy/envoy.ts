import type { IncomingMessage, ServerResponse } from 'node:http';
import { readListen } from '../../base/listen.js';
import type { EnvoyConfig } from '../../policy/envoy/section.js';
import { CallError, expectPost, jsonListener, pathOf, readJson, sendJson } from '../json-listener.js';
import type { Listener, LoadedPolicy, ServerContext } from '../listener.js';
import { ListenerTls } from '../listener-tls.js';
import { Decider } from './decider.js';
import { type Decide, GrpcService } from './grpc-service.js';
import { requestFromJson, responseToJson } from './json.js';
import { MAX_REQUEST_BYTES, OK } from './protocol.js';

/** Serves Envoy's rate limit service, as a replacement for envoyproxy/ratelimit. */
export function openEnvoy(first: LoadedPolicy, { log }: ServerContext): Listener {
  let decider: Decider;
  const tls = new ListenerTls('envoy', first.policy.envoy?.tls);
  const prepare = ({ policy, rules }: LoadedPolicy): (() => void) => {
    const config = policy.envoy as EnvoyConfig;
    const next = new Decider(config, rules, log);
    const switchTls = tls.prepare(config.tls);
    return () => {
      switchTls();
      decider = next;
      for (const warning of config.loaded?.warnings ?? []) log.warn(warning, warning);
    };
  };
  prepare(first)();

  const decide: Decide = (request) => decider.decide(request);
  const grpc = new GrpcService(decide, tls, log).listener;
  const http = jsonListener((request, response) => answerHttp(decide, request, response), tls, log);
  const { listen, httpListen } = first.policy.envoy as EnvoyConfig;
  return {
    async listen() {
      const urls: Record<string, string> = { envoy: await grpc.listen(readListen('envoy.listen', listen)) };
      if (httpListen !== undefined) urls.envoyHttp = await http.listen(readListen('envoy.httpListen', httpListen));
      return urls;
    },
    prepare,
    async close() {
      await Promise.all([grpc.drain(), http.drain()]);
    },
  };
}

async function answerHttp(decide: Decide, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const path = pathOf(request);
  if (path === '/healthcheck') return void response.writeHead(200, ['Content-Type', 'text/plain']).end('OK');
  if (path !== '/json') throw new CallError(404, 'not_found', 'Use POST /json or GET /healthcheck.');
  expectPost(request);
  const answer = await decide(requestFromJson(await readJson(request, MAX_REQUEST_BYTES)));
  const headers = answer.responseHeadersToAdd.flatMap(({ key, value }) => [key, value]);
  sendJson(response, answer.overallCode === OK ? 200 : 429, responseToJson(answer), headers);
}
