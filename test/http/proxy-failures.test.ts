// What the gateway does when one side, or the gateway itself, goes away.
import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { manualClock } from '../../src/index.js';
import { call, eventually, head, httpServer, open, rawClient, tcpServer } from '../support/http.js';
import { startGateway } from './fronts.js';
import { clientOf, rule, startSite, withHeaders } from './site.js';

const before = async (upstream, policy, hooks) =>
  (await startGateway([{ upstream: await upstream }], policy, hooks)).url;
const OK = 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok';

describe('the upstream call is cancelled if the client leaves', () => {
  test.each([
    ['before the response', head('GET /')],
    ['during the response', head('GET /stream')],
    ['during its own body', `${head('POST /', 'Content-Length: 100')}part`],
    ['with a request still queued', head('GET /').repeat(2)],
  ])('%s', async (_when, request) => {
    const [sockets, warnings] = [[], []];
    const upstream = httpServer(({ url, socket }, response) => {
      sockets.push(socket);
      if (url === '/stream') response.write('part');
    });
    const client = rawClient(await before(upstream, undefined, { warn: (message) => warnings.push(message) }), request);
    await eventually(() => expect(sockets).toHaveLength(request.match(/HTTP/g).length));
    if (request.includes('/stream')) await eventually(() => expect(client.received).toContain('part'));
    client.socket.destroy();
    await eventually(() => expect(sockets.filter(({ destroyed }) => !destroyed)).toEqual([]));
    expect(warnings).toEqual([]);
  });
});

describe('an upstream that fails before its headers gives 502', () => {
  test.each([
    ['by closing', (socket) => socket.end()],
    ['by a reset', (socket) => socket.resetAndDestroy()],
    ['within them', (socket) => socket.end('HTTP/1.1 200 OK\r\nContent-')],
    ['by talking nonsense', (socket) => socket.write('SSH-2.0\r\n')],
  ])('%s', async (_how, fail) => {
    const warnings = [];
    const url = await before(tcpServer(fail), { rules: [rule()] }, { warn: (message) => warnings.push(message) });
    const { status, headers, text } = await call(url);
    expect([status, JSON.parse(text).error, headers['x-ratelimit-remaining']]).toEqual([502, 'bad_gateway', '0']);
    expect(warnings).toEqual(['The upstream failed']);
  });

  test('by not listening, even to a client that is still sending, whose connection stays usable', async () => {
    const gone = await startGateway([{ upstream: await httpServer(() => {}) }]);
    await gone.close();
    const size = 2 ** 22;
    const client = rawClient(
      await before(gone.url),
      head('POST /', `Content-Length: ${size}`) + 'x'.repeat(size) + head('GET /'),
    );
    await eventually(() => expect(client.statuses()).toEqual([502, 502]));
  });
});

describe('a body that the upstream cuts never looks whole', () => {
  test.each([
    ['Content-Length: 100', 'part', 'end'],
    ['Content-Length: 100\r\nConnection: close', 'part', 'end'],
    ['Transfer-Encoding: chunked', '4\r\npart\r\n', 'end'],
    ['Transfer-Encoding: chunked\r\nConnection: close', '4\r\npart\r\n', 'end'],
    ['Transfer-Encoding: chunked\r\nConnection: close', '4\r\npart\r\n', 'resetAndDestroy'],
  ])('%j, %j, then %s', async (fields, body, cut) => {
    const sockets = [];
    const url = await before(
      tcpServer((socket) => sockets.push(socket) && socket.write(`HTTP/1.1 200 OK\r\n${fields}\r\n\r\n${body}`)),
    );
    // An HTTP/1.0 client reads to the end of the connection, so only a reset can tell it.
    const client = rawClient(url, 'GET / HTTP/1.0\r\n\r\n');
    await eventually(() => expect(client.received).toContain('part'));
    sockets[0][cut]();
    await client.closed;
    expect([client.error?.code, sockets.length]).toEqual(['ECONNRESET', 1]);
  });
});

test('an answer that comes before the body has been sent reaches the client', async () => {
  const url = await before(httpServer((_request, response) => response.writeHead(413).end('too large')));
  const outgoing = open(url, { method: 'POST' });
  outgoing.write('the start');
  expect((await once(outgoing, 'response'))[0].statusCode).toBe(413);
});

describe('when the upstream closes a connection as it is reused', () => {
  test.each([
    [{ method: 'GET' }, 200, 3],
    [{ method: 'DELETE' }, 200, 3],
    [{ method: 'POST' }, 502, 2],
    [{ method: 'PUT', body: 'is at hand' }, 200, 3],
    [{ method: 'PUT', body: 'is streamed', headers: { 'Content-Length': 100 } }, 502, 2],
  ])('%j gets %i', async (request, status, expectedArrivals) => {
    const used = new Set();
    let arrivals = 0;
    const upstream = tcpServer((socket, data) => {
      if (!data.includes('HTTP/1.1')) return;
      arrivals++;
      if (used.has(socket)) socket.destroy();
      else used.add(socket) && socket.write(OK);
    });
    expect(await clientOf(await before(upstream, { rules: [rule({ limit: 2 })] })).statuses({}, request)).toEqual([
      200,
      status,
    ]);
    expect(arrivals).toBe(expectedArrivals);
  });

  test('there is one retry only', async () => {
    let arrivals = 0;
    const url = await before(tcpServer((socket) => ++arrivals && socket.destroy()));
    expect([(await call(url)).status, arrivals]).toEqual([502, 2]);
  });
});

describe('closing', () => {
  test('turns held requests away, and lets those in flight end', async () => {
    let gateway = null;
    const front = {
      async start(policy, hooks, service) {
        gateway = await startGateway([{ upstream: await httpServer(service) }], policy, hooks);
        return gateway.url;
      },
    };
    const site = await startSite(front, { rules: [rule({ maxWait: '2h' })] });
    const [running, held] = [await site.begin(withHeaders({ 'X-Hang': 1 })), await site.begin()];
    await eventually(() => expect(site.hanging).toHaveLength(1));
    const closed = gateway.close();
    expect((await held.answer).statusCode).toBe(503);
    site.hanging[0].end();
    expect((await running.answer).statusCode).toBe(200);
    await closed;
  });

  test('does not wait for connections that are idle, or were never used', async () => {
    const gateway = await startGateway([{ upstream: await tcpServer((socket) => socket.write(OK)) }]);
    const [unused, idle] = [rawClient(gateway.url), rawClient(gateway.url, head('GET /'))];
    await eventually(() => expect(idle.statuses()).toEqual([200]));
    void gateway.close();
    await eventually(() => expect([unused.socket.closed, idle.socket.closed]).toEqual([true, true]));
  });
});

test('logs what a dry-run rule would have refused, without the credential', async () => {
  const lines = [];
  const policy = { rules: [rule({ dryRun: true, key: 'query:key' })] };
  const hooks = { clock: manualClock(), warn: (_message, fields) => lines.push(fields) };
  const url = await before(
    tcpServer((socket) => socket.write(OK)),
    policy,
    hooks,
  );
  expect(await clientOf(url).statuses('/?key=hunter2', '/?key=hunter2')).toEqual([200, 200]);
  expect(lines).toEqual([{ rule: 'rule', reason: 'rate-limited', key: expect.stringMatching(/^query#[\w-]{22}$/) }]);
});
