import { once } from 'node:events';
import { connect } from 'node:http2';
import { Agent, request } from 'node:https';
import { expect, onTestFinished, test } from 'vitest';
import { makeCertificate } from '../support/certificates.js';
import { call, eventually } from '../support/http.js';
import { startService } from './support.js';

const authority = makeCertificate('authority');
const issue = (name) => makeCertificate(name, authority, 'IP:127.0.0.1');
const listen = '127.0.0.1:0';
const FILES = { 'limits.yaml': 'domain: shop\ndescriptors: []\n' };

const policyWith = (tls) => ({
  rules: [{ name: 'api', limit: 9, per: '1m' }],
  admin: { listen, tls },
  api: { listen, tls },
  forwardAuth: { listen, tls },
  envoy: { listen, httpListen: listen, config: 'limits.yaml', tls },
  health: { listen },
});

/** Resolves to the name in the server's certificate, once the server has answered a request. */
async function nameAt(url, options = {}) {
  const [response] = await once(request(url, { agent: false, ca: authority.cert, ...options }).end(), 'response');
  return response.resume().socket.getPeerCertificate().subject.CN;
}

async function nameAtGrpc(url) {
  const session = connect(url, { ca: authority.cert });
  await once(session.request({ ':path': '/' }).resume(), 'response');
  const { CN } = session.socket.getPeerCertificate().subject;
  session.close();
  return CN;
}

const namesAt = ({ admin, api, forwardAuth, envoyHttp, envoy }) =>
  Promise.all([...[admin, api, forwardAuth, envoyHttp].map((url) => nameAt(url)), nameAtGrpc(envoy)]);

test('serves the admin and decision listeners over TLS, and renews their certificates on a reload', async () => {
  const { urls, reload } = await startService(policyWith(issue('old')), FILES);
  expect(await namesAt(urls)).toEqual(Array(5).fill('old'));
  await reload(policyWith(issue('new')));
  expect(await namesAt(urls)).toEqual(Array(5).fill('new'));
});

test('keeps the old policy if a reload would turn TLS off on the admin listener', async () => {
  const policy = policyWith(issue('server'));
  const { service, reload } = await startService(policy, FILES);
  await reload({ ...policy, rules: [], admin: { listen } });
  expect(service.reloadError.message).toMatch(/admin\.tls.* needs a restart/);
  expect(service.server.loaded.policy.rules).toHaveLength(1);
});

test('admits only clients with a certificate, if it is told to', async () => {
  const tls = { ...issue('server'), clientCa: authority.cert, requireClientCert: true };
  const { urls } = await startService(policyWith(tls), FILES);
  expect(await nameAt(urls.api, issue('client'))).toBe('server');
  await expect(nameAt(urls.api)).rejects.toThrow();
});

test('ends the connections of clients whose authority a reload has dropped', async () => {
  const tls = { ...issue('server'), clientCa: authority.cert, requireClientCert: true };
  const { urls, reload } = await startService(policyWith(tls), FILES);
  const client = { ...issue('client'), ca: authority.cert };
  const [busy, idle] = [new Agent({ keepAlive: true }), new Agent({ keepAlive: true })];
  const session = connect(urls.envoy, client).on('error', () => {});
  onTestFinished(() => [busy, idle, session].forEach((each) => void each.destroy()));
  const httpUrls = [urls.admin, urls.api, urls.forwardAuth, urls.envoyHttp];
  const ask = async (url, agent) => {
    const [response] = await once(request(url, { ...client, agent }).end(), 'response');
    await once(response.resume(), 'end');
    return response.headers.connection;
  };
  await once(session.request({ ':path': '/' }).resume(), 'response');
  await Promise.all(httpUrls.flatMap((url) => [ask(url, busy), ask(url, idle)]));

  await reload(policyWith({ ...tls, clientCa: makeCertificate('other').cert }));
  for (const url of httpUrls) {
    expect(await ask(url, busy).catch(() => 'close')).toBe('close');
    await expect(ask(url, busy)).rejects.toThrow();
  }
  await eventually(() => expect([Object.keys(idle.freeSockets), session.destroyed]).toEqual([[], true]));
});

test('serves the health checks, and nothing else, on their own port', async () => {
  const { urls } = await startService(policyWith(undefined), FILES);
  const paths = ['/healthz', '/readyz?probe', '/metrics', '/api/state', '/'];
  const answers = await Promise.all(paths.map((path) => call(urls.health, { path })));
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 404, 404, 404]);
});
