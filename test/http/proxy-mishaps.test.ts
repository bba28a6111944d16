// Random mishaps on both sides at once must leave nothing held.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { call, eventually, head, rawClient, tcpServer } from '../support/http.js';
import { startProxy } from './proxy-support.js';

const OK = 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok';
const SWITCHED = 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n';

const ANSWERS = {
  ok: (socket) => socket.write(OK),
  twice: (socket) => socket.write(OK + OK),
  large: (socket) => socket.end(`HTTP/1.1 200 OK\r\n\r\n${'x'.repeat(2 ** 18)}`),
  cut: (socket) => socket.end(OK.slice(0, -1)),
  reset: (socket) => socket.resetAndDestroy(),
  silent: () => {},
  stream: (socket) => socket.write('HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n'),
  odd: (socket) => socket.write('HTTP/1.1 099 Odd\r\n\r\nHTTP/1.1 200 OK\r\nX-Bad: \x01\r\n\r\n'),
  switched: (socket) => socket.write(SWITCHED),
  switchedAndReset: (socket) => socket.write(SWITCHED, () => socket.resetAndDestroy()),
};
const REQUESTS = [
  (path) => head(`GET ${path}`),
  (path) => head(`HEAD ${path}`),
  (path) => head(`GET ${path}?\t\xe9`),
  (path) => `GET ${path} HTTP/1.0\r\n\r\n`,
  (path) => `${head(`PUT ${path}`, 'Content-Length: 4')}body`,
  (path) => `${head(`POST ${path}`, 'Content-Length: 900', 'Expect: 100-continue')}part`,
  (path) => `${head(`POST ${path}`, 'Transfer-Encoding: chunked')}4\r\npart\r\n`,
  (path) => `${head(`POST ${path}`, 'Transfer-Encoding: chunked')}800\r\n${'x'.repeat(2048)}\r\n`,
  (path) => head(`GET ${path}`, 'Connection: Upgrade', 'Upgrade: websocket'),
  (path) => head(`GET ${path}`, 'Connection: Upgrade', 'Upgrade: h2c'),
];
const CAPACITY = 16;

const request = fc.tuple(fc.constantFrom(...REQUESTS), fc.constantFrom(...Object.keys(ANSWERS)));
const client = fc.record({
  text: fc
    .array(request, { minLength: 1, maxLength: 3 })
    .map((all) => all.map(([make, path]) => make(`/${path}`)).join('')),
  leave: fc.constantFrom('destroy', 'resetAndDestroy', 'end'),
  afterMs: fc.nat(40),
});

test('every permit and slot comes back, and no request fails in the gateway itself', async () => {
  const held = [];
  const upstream = await tcpServer((socket, data) => {
    const [, path] = /^[A-Z]+ \/(\w+)/.exec(data) ?? [];
    if (path === 'hold') held.push(socket);
    else ANSWERS[path]?.(socket);
  });
  const route = { upstream, maxBody: '1kB', gate: { concurrency: CAPACITY, queue: 4 }, costHeader: 'X-Cost' };
  const rules = [{ name: 'open', algorithm: 'concurrent', limit: 2 * CAPACITY }];
  const proxy = await startProxy(route, { rules });
  for (const wave of fc.sample(fc.array(client, { minLength: 12, maxLength: 12 }), 40)) {
    const visits = wave.map(({ text, leave, afterMs }) => {
      const { socket, closed } = rawClient(proxy.url, text);
      socket.once('connect', () => setTimeout(() => socket.writable && socket[leave](), afterMs));
      // One that only ends its side may be left in a WebSocket.
      socket.once('finish', () => setTimeout(() => socket.resetAndDestroy(), afterMs));
      return closed;
    });
    await Promise.all(visits);
  }
  await eventually(async () => {
    const { headers } = await proxy.call({ path: '/ok' });
    expect(headers['x-ratelimit-remaining']).toBe(`${2 * CAPACITY - 1}`);
  });
  for (let count = 0; count < CAPACITY; count++) call(proxy.url, { path: '/hold' }).catch(() => {});
  await eventually(() => expect(held).toHaveLength(CAPACITY));
  expect(proxy.warnings.filter(({ message }) => !message.startsWith('The upstream'))).toEqual([]);
});
