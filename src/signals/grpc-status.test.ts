import { Metadata } from '@grpc/grpc-js';
import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, it } from 'vitest';
import { readRetryInfo } from './grpc-details.js';
import { readRetryAdvice, writeRefusal } from './grpc-status.js';
import { errorResponse, refusalFor } from './refusal.js';

const { root } = protobuf.parse(`syntax = "proto3";
  message Any { string url = 1; bytes value = 2; }
  message Status { int32 code = 1; string message = 2; repeated Any details = 3; fixed64 unknown = 9; }
  message Duration { int64 seconds = 1; int32 nanos = 2; }
  message RetryInfo { Duration delay = 1; }`);
const encode = (type, value) => Buffer.from(root.lookupType(type).encode(value).finish());
const retryInfo = (delay) => ({
  url: 'type.googleapis.com/google.rpc.RetryInfo',
  value: encode('RetryInfo', { delay }),
});
const status = (...details) => encode('Status', { code: 8, message: 'Größe', details, unknown: 7 });

function advice(trailers) {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(trailers)) metadata.set(name, value);
  return readRetryAdvice(metadata);
}

it.each([
  [refusalFor('rate-limited', 333.2), 8, '334'],
  [refusalFor('quota-exceeded', 2 ** 31 - 1), 8, '2147483647'],
  [refusalFor('quota-exceeded', 2 ** 31), 8, '-1'],
  [refusalFor('cost-too-high', Infinity), 8, '-1'],
  [refusalFor('store-unavailable', 1000), 14, '1000'],
  [refusalFor('closed', Infinity), 14, undefined],
  [errorResponse(401, 'unauthorized', 'No key.'), 16, '-1'],
  [errorResponse(403, 'forbidden', 'Not you.'), 7, '-1'],
])('writes $error after $retryAfterMs ms', (refusal, code, pushback) => {
  const { metadata, ...written } = writeRefusal(refusal, new Metadata());
  expect(written).toEqual({ code, details: refusal.message });
  expect(metadata.get('grpc-retry-pushback-ms')[0]).toBe(pushback);
  const details = root.lookupType('Status').decode(metadata.get('grpc-status-details-bin')[0]);
  expect(details).toMatchObject({ code, message: refusal.message });
});

it('reads back any wait that it writes', () => {
  fc.assert(
    fc.property(fc.integer({ min: 0, max: 3e12 }), (ms) => {
      const { metadata } = writeRefusal(refusalFor('banned', ms), new Metadata());
      expect(readRetryAdvice(metadata).retryAfterMs).toBe(ms);
    }),
  );
});

it.each([
  ['250', 250, false],
  ['0', 0, false],
  ['-1', undefined, true],
  ['soon', undefined, true],
  ['1.5', undefined, true],
  ['', undefined, true],
])('reads the pushback %j', (pushback, retryAfterMs, forbidden) => {
  expect(advice({ 'grpc-retry-pushback-ms': pushback })).toEqual({ retryAfterMs, forbidden });
});

it('takes the longer of a pushback and a RetryInfo', () => {
  const both = (pushback) =>
    advice({ 'grpc-retry-pushback-ms': pushback, 'grpc-status-details-bin': status(retryInfo({ seconds: 2 })) });
  expect([both('100').retryAfterMs, both('3000').retryAfterMs]).toEqual([2000, 3000]);
});

it.each([
  [status({ url: 'other', value: Buffer.of(255) }, retryInfo({ seconds: 1, nanos: 5e8 })), 1500],
  [status(retryInfo({})), 0],
  [status(retryInfo({ seconds: -1 })), undefined],
  [status(retryInfo({ nanos: -5 })), undefined],
  [status(retryInfo(undefined)), undefined],
  [status(), undefined],
])('reads RetryInfo as another encoder writes it (%#)', (bytes, ms) => {
  expect(readRetryInfo(bytes)).toBe(ms);
});

it('reads damaged details as a wait or as nothing', () => {
  const whole = status(retryInfo({ seconds: 3, nanos: 7 }));
  const damaged = fc
    .tuple(fc.nat(whole.length), fc.nat(3), fc.uint8Array({ maxLength: 4 }))
    .map(([at, cut, junk]) => Buffer.concat([whole.subarray(0, at), junk, whole.subarray(at + cut)]));
  fc.assert(
    fc.property(
      fc.oneof(
        damaged,
        fc.uint8Array().map((bytes) => Buffer.from(bytes)),
      ),
      (bytes) => {
        expect(Number.isFinite(readRetryInfo(bytes) ?? 0)).toBe(true);
      },
    ),
    { numRuns: 3000 },
  );
  // Groups nested as deeply as a header has room for.
  expect(readRetryInfo(Buffer.alloc(60_000, 0x0b))).toBeUndefined();
});
