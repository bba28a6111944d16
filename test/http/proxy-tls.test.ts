// TLS towards clients and towards upstreams.

import { once } from 'node:events';
import { Agent, createServer, get } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { findProgram } from '../../scripts/programs.js';
import { readPolicyFile } from '../../src/policy/read.js';
import { makeCertificate } from '../support/certificates.js';
import { tempFolder } from '../support/command.js';
import { eventually, httpServer, listenOnLoopback, rawClient } from '../support/http.js';
import { session, startStream } from '../support/http2.js';
import { mirror, reflect, startProxy } from './proxy-support.js';
import { rule } from './site.js';

describe.skipIf(!findProgram('openssl'))('TLS', () => {
  let ca, otherCa, site, otherSite, acme, globex, forged;
  beforeAll(() => {
    [ca, otherCa] = [makeCertificate('ca'), makeCertificate('other-ca')];
    site = makeCertificate('site', ca, 'IP:127.0.0.1,DNS:site.test');
    otherSite = makeCertificate('other', ca, 'IP:127.0.0.1,DNS:*.other.test');
    acme = makeCertificate('acme', ca, 'URI:spiffe://site.test/acme');
    globex = makeCertificate('globex', ca);
    forged = makeCertificate('acme', otherCa, 'URI:spiffe://site.test/acme');
  });

  async function secureCall(url, options = {}) {
    const [response] = await once(get(url, { agent: false, ca: ca.cert, ...options }), 'response');
    const shown = response.socket.getPeerCertificate().subject?.CN;
    return { status: response.statusCode, headers: response.headers, shown, text: await text(response) };
  }
  const secure = async (server) => (await listenOnLoopback(server)).replace('http', 'https');
  const callers = { acme: { certificates: 'spiffe://site.test/acme' }, globex: { certificates: 'globex' } };

  describe('towards clients', () => {
    test('shows the certificate for the name that is asked for, and tells the upstream', async () => {
      const { url } = await startProxy({ tls: { ...site, others: otherSite }, routes: [{ upstream: await mirror() }] });
      const answers = [await secureCall(url), await secureCall(url, { servername: 'www.other.test' })];
      expect(answers.map(({ shown }) => shown)).toEqual(['site', 'other']);
      expect(JSON.parse(answers[0].text).headers['x-forwarded-proto']).toBe('https');
    });

    test('notices that a slow reader over HTTP/2 has left', async () => {
      const download = { chunks: 0, isCancelled: false };
      const upstream = await httpServer((_request, response) => {
        const send = () => response.write(Buffer.alloc(2 ** 16), (error) => error || (++download.chunks && send()));
        response.on('close', () => Object.assign(download, { isCancelled: true }));
        send();
      });
      const { url } = await startProxy({ tls: site, routes: [{ upstream }] });
      const link = connect(new URL(url).port, '127.0.0.1');
      const relay = await listenOnLoopback(
        createTcpServer((socket) =>
          socket
            .on('error', () => {})
            .pipe(link)
            .pipe(socket),
        ),
      );
      // With windows this large, as curl's are, it is TCP that holds the gateway back.
      const client = session(relay.replace('http', 'https'), { ca: ca.cert, settings: { initialWindowSize: 2 ** 30 } });
      await once(client, 'connect');
      client.setLocalWindowSize(2 ** 30);
      await once(startStream(client).stream, 'data');
      link.unpipe().pause();
      for (let before = -1; before !== download.chunks; await sleep(200)) before = download.chunks;
      link.resetAndDestroy();
      await eventually(() => expect(download.isCancelled).toBe(true));
    });

    test('knows callers by certificate, and takes a forged one for a stranger', async () => {
      const tls = { ...site, others: otherSite, clientCa: ca.cert };
      const routes = [{ upstream: await mirror(), access: 'callers' }];
      const { url } = await startProxy({ tls, routes }, { callers, rules: [rule({ key: 'caller', limit: 2 })] });
      const statuses = [];
      for (const client of [forged, {}, acme, { ...acme, servername: 'www.other.test' }, acme, globex]) {
        statuses.push((await secureCall(url, client)).status);
      }
      expect(statuses).toEqual([401, 401, 200, 200, 429, 200]);
    });

    test('with requireClientCert, serves nobody else', async () => {
      const tls = { ...site, clientCa: ca.cert, requireClientCert: true };
      const { url } = await startProxy({ tls, routes: [{ upstream: await mirror() }] });
      await expect(secureCall(url)).rejects.toThrow();
      await expect(secureCall(url, forged)).rejects.toThrow();
      expect((await secureCall(url, globex)).status).toBe(200);
    });

    test('lets go of a client that speaks plain HTTP, or nothing', async () => {
      const section = { tls: site, clientTimeouts: { headers: '50ms' }, routes: [{ upstream: await mirror() }] };
      const { url } = await startProxy(section);
      const clients = [rawClient(url, 'GET / HTTP/1.1\r\n\r\n'), rawClient(url)];
      await Promise.all(clients.map(({ closed }) => closed));
      expect(clients.flatMap((client) => client.statuses())).toEqual([]);
    });

    test('cuts a body that the upstream cuts, and what is left at the end of a stop', async () => {
      const sockets = [];
      const upstream = await httpServer(({ socket }, response) => sockets.push(socket) && response.write('part'));
      const proxy = await startProxy({ tls: site, routes: [{ upstream }] });
      for (const cut of [() => sockets[0].destroy(), () => Promise.all([proxy.close(), proxy.clock.advance(25_000)])]) {
        const [response] = await once(get(proxy.url, { agent: false, ca: ca.cert }), 'response');
        await Promise.all([expect(text(response)).rejects.toThrow('aborted'), cut()]);
      }
    });

    test('a reload swaps the certificate and the authority, and ends the connections made under the old', async () => {
      const routes = [{ upstream: await mirror(), access: 'callers' }];
      const proxy = await startProxy({ tls: { ...site, clientCa: ca.cert }, routes }, { callers });
      const agent = new Agent({ keepAlive: true });
      onTestFinished(() => agent.destroy());
      expect(await secureCall(proxy.url, { ...acme, agent })).toMatchObject({ status: 200, shown: 'site' });
      await proxy.reload({ tls: { ...otherSite, clientCa: otherCa.cert }, routes });
      await eventually(async () => expect((await secureCall(proxy.url, { ...acme, agent })).status).toBe(401));
      expect(await secureCall(proxy.url, forged)).toMatchObject({ status: 200, shown: 'other' });
      expect(await proxy.reload({ routes })).toMatch(/gateway.tls.* needs a restart/);
    });
  });

  describe('towards upstreams', () => {
    test('verifies the certificate, unless told not to', async () => {
      const upstream = await secure(createServer(site, reflect));
      const statuses = [];
      const misnamed = { ca: ca.cert, servername: 'wrong.test' };
      for (const tls of [undefined, { ca: otherCa.cert }, misnamed, { ca: ca.cert }, { verify: false }]) {
        statuses.push(...(await (await startProxy({ upstream, tls })).statuses('/')));
      }
      expect(statuses).toEqual([502, 502, 502, 200, 200]);
    });

    test("shows a certificate, and keeps one connection and one name whatever the client's Host", async () => {
      const options = { ...site, ca: ca.cert, requestCert: true };
      const sockets = new Set();
      const upstream = await secure(createServer(options, ({ socket }, reply) => sockets.add(socket) && reply.end()));
      const tls = { ca: ca.cert, ...acme, servername: 'site.test' };
      const proxy = await startProxy({ upstream, tls, preserveHost: true });
      const requests = ['a.test', 'b.test'].map((Host) => ({ headers: { Host } }));
      expect(await proxy.statuses(...requests)).toEqual([200, 200]);
      const met = [...sockets].map((socket) => [socket.servername, socket.getPeerCertificate().subject.CN]);
      expect(met).toEqual([['site.test', 'acme']]);
    });
  });

  test('carries a WebSocket on both sides', async () => {
    const server = createServer(site);
    new WebSocketServer({ server }).on('connection', (far) => far.on('message', (data) => far.close(4000, data)));
    const { url } = await startProxy({ tls: site, routes: [{ upstream: await secure(server), tls: { ca: ca.cert } }] });
    const socket = new WebSocket(url, { ca: ca.cert });
    await once(socket, 'open');
    socket.send('bye');
    expect(`${await once(socket, 'close')}`).toBe('4000,bye');
  });

  describe('files', () => {
    function load(tls, files) {
      const policy = JSON.stringify({ rules: [], gateway: { tls, routes: [{ access: 'closed' }] } });
      return readPolicyFile(join(tempFolder({ ...files, policy }), 'policy'));
    }

    test('are read from beside the policy, as Windows saves them too', async () => {
      const saved = (pem) => `\ufeff${pem.replaceAll('\n', '\r\n')}`;
      const { gateway } = await load({ cert: 'c', key: 'k' }, { c: saved(site.cert), k: saved(site.key) });
      expect((await secureCall((await startProxy({ ...gateway, listen: '0' })).url)).status).toBe(403);
    });

    test.each([
      [{ cert: 'absent', key: 'key' }, /gateway.tls.cert .*ENOENT/],
      [{ cert: 'cert', key: 'empty' }, /gateway.tls.key names an empty file/],
      [{ cert: 'key', key: 'key' }, /gateway.tls.cert holds no PEM certificate/],
      [{ cert: 'cert', key: 'otherKey' }, /gateway.tls.key is not a PEM key for that cert/],
      [{ cert: 'cert', key: 'key', clientCa: 'policy' }, /gateway.tls.clientCa holds no PEM certificate/],
      [{ cert: 'cert', key: 'key', others: { cert: 'cert', key: 'cert' } }, /gateway.tls.others\[0\].key/],
    ])('%j are refused', async (tls, message) => {
      await expect(load(tls, { ...site, otherKey: acme.key, empty: '' })).rejects.toThrow(message);
    });
  });
});
