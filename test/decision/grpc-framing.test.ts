// What no gRPC library would send, from a bare HTTP/2 client.
import { once } from 'node:events';
import { connect, constants } from 'node:http2';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, rawClient } from '../support/http.js';
import { descriptor, perMinute, startEnvoy } from './support.js';

const PATH = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';

const field = (number, bytes) => Buffer.concat([Buffer.of((number << 3) | 2, bytes.length), Buffer.from(bytes)]);
const messageFor = (value) =>
  Buffer.concat([field(1, 'site'), field(2, field(1, Buffer.concat([field(1, 'user'), field(2, value)])))]);

function frame(message, flag = 0) {
  const prefix = Buffer.of(flag, 0, 0, 0, 0);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

const SOUND = frame(messageFor('a'));

async function start() {
  const started = await startEnvoy([perMinute('user', 10)]);
  const session = connect(started.urls.envoy).on('error', () => {});
  onTestFinished(() => session.destroy());
  /** Its `status` resolves to gRPC's, or else to HTTP's. */
  const begin = (headers = {}) => {
    const stream = session.request({
      ':method': 'POST',
      ':path': PATH,
      'content-type': 'application/grpc',
      ...headers,
    });
    const status = new Promise((resolve) => {
      const hear = (fields) => resolve(Number(fields['grpc-status'] ?? fields[':status']));
      stream.on('trailers', hear);
      stream.on('response', (fields) => ('grpc-status' in fields || fields[':status'] !== 200) && hear(fields));
    });
    return Object.assign(stream.on('error', () => {}).resume(), { status });
  };
  return { ...started, session, begin, send: (bytes, headers) => begin(headers).end(bytes).status };
}

test.each([
  ['no message', Buffer.alloc(0), {}, 13],
  ['a cut message', SOUND.subarray(0, -1), {}, 13],
  ['two messages', Buffer.concat([SOUND, SOUND]), {}, 13],
  ['a compressed message', frame(messageFor('a'), 1), { 'grpc-encoding': 'gzip' }, 12],
  ['a message over 4 MiB', frame(Buffer.alloc(2 ** 22 + 1)), {}, 8],
  ['bytes that are no message', frame(Buffer.of(0x0f)), {}, 3],
  ['another method', SOUND, { ':path': '/envoy.service.ratelimit.v2.RateLimitService/ShouldRateLimit' }, 12],
  ['another type', SOUND, { 'content-type': 'application/json' }, 415],
])('%s fails, and charges nothing', async (_name, bytes, headers, expected) => {
  const { send, codes } = await start();
  expect(await send(bytes, headers)).toBe(expected);
  expect(await codes(descriptor('user=a'))).toBe('OK: OK 9');
});

test('a message may come a byte at a time, with unknown fields, or with a value that is not UTF-8', async () => {
  const { begin, send, codes } = await start();
  const stream = begin();
  for (const byte of SOUND) await new Promise((resolve) => stream.write(Buffer.of(byte), resolve));
  expect(await stream.end().status).toBe(0);
  expect(await send(frame(Buffer.concat([messageFor('a'), field(15, 'new')])))).toBe(0);
  expect(await codes(descriptor('user=a'))).toBe('OK: OK 7');
  expect(await send(frame(messageFor(Buffer.of(0xff, 0xc0))))).toBe(0);
});

test('damaged messages are answered or refused, and are never an internal error', async () => {
  const { send, logged } = await start();
  const message = messageFor('abc');
  const damage = fc.array(fc.tuple(fc.nat(message.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const sent = fc.sample(damage, 500).map((changes) => {
    const bytes = Buffer.from(message);
    for (const [index, byte] of changes) bytes[index] = byte;
    return send(frame(bytes));
  });
  expect(new Set(await Promise.all(sent))).toEqual(new Set([0, 3]));
  expect(logged.join()).not.toContain('internal');
});

test('clients that leave at any moment, or speak HTTP/1.1, harm nobody', async () => {
  const { begin, send, urls, logged } = await start();
  for (const code of [constants.NGHTTP2_CANCEL, constants.NGHTTP2_INTERNAL_ERROR, constants.NGHTTP2_NO_ERROR]) {
    for (let turns = 0; turns < 6; turns++) {
      const stream = begin();
      stream[turns % 2 ? 'end' : 'write'](SOUND);
      for (let count = 0; count < turns; count++) await turn();
      stream.close(code);
    }
  }
  await rawClient(urls.envoy, 'GET /healthcheck HTTP/1.1\r\nHost: test\r\n\r\n').closed;
  expect([await send(SOUND), logged]).toEqual([0, []]);
});

test('on stopping, clients are told to go elsewhere, and a call in flight is answered', async () => {
  const { begin, send, session, service } = await start();
  const stream = begin();
  stream.write(SOUND.subarray(0, 8));
  await send(SOUND);
  const [told, closed] = [once(session, 'goaway'), service.close()];
  await told;
  expect(await stream.end(SOUND.subarray(8)).status).toBe(0);
  await closed;
  await eventually(() => expect(session.destroyed).toBe(true));
});
