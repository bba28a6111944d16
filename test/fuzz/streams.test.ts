// Readers of bytes that arrive in pieces. Where the pieces end must never matter.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Sender } from 'ws';
import { EventStreamReader } from '../../src/server/gateway/llm/event-stream.js';
import { UsageScanner } from '../../src/server/gateway/llm/usage-scanner.js';
import { readGrpcFrame, readWebSocketFrame } from '../../src/server/gateway/pacing/framing.js';
import { PacedStream } from '../../src/server/gateway/pacing/pacer.js';
import { ContinueFilter } from '../../src/server/gateway/upstream/continue-filter.js';
import { anyText, chunking, holds, holdsOften } from './support.js';

const asBytes = (text) => Buffer.from(text).toString('latin1');

function scan(pieces) {
  const scanner = new UsageScanner(new Set(['content']));
  for (const piece of pieces) scanner.scan(piece, 0, piece.length);
  return scanner;
}

test('the usage of a document is the one that JSON.parse finds', () => {
  const decoy = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    anyText,
    fc.constantFrom('"usage":{"a":1}', { usage: { a: 1 } }, [{ usage: { a: 1 } }]),
  );
  const usage = fc.record({ total_tokens: fc.integer({ min: 1 }), details: fc.record({ note: fc.string() }) });
  holds(decoy, usage, decoy, fc.constantFrom(0, 2), chunking, (before, figures, after, indent, split) => {
    const text = asBytes(JSON.stringify({ before, usage: figures, after }, null, indent));
    expect(scan(split(text)).usage).toEqual(JSON.parse(text).usage);
  });
});

test('any stream gives the same usage and passes the same bytes, however it is split', () => {
  const piece = fc.constantFrom(
    'data:',
    'data: ',
    '\n',
    '\r',
    '\n\n',
    '\r\n\r\n',
    '{',
    '}',
    '[',
    ']',
    '"',
    '\\',
    ',',
    ':',
    '"usage":',
    '"content":"abcde"',
    '{"usage":{"a":1}}',
    '{"b":2}',
    '"choices":[{',
  );
  holds(fc.array(piece, { maxLength: 30, size: 'max' }), fc.boolean(), chunking, (pieces, hidesUsage, split) => {
    const read = (chunks) => {
      const scanner = scan([]);
      const reader = new EventStreamReader(scanner, hidesUsage);
      const passed = chunks.map((chunk) => reader.read(chunk)).join('') + reader.flush();
      return { passed, usage: scanner.usage, output: scanner.outputSeen };
    };
    const text = pieces.join('');
    expect(read(split(text))).toEqual(read([text]));
    if (!hidesUsage) expect(read([text]).passed).toBe(text);
  });
});

test('closing braces that match nothing are not each taken for the end of a usage', () => {
  expect(scan([`"${'a'.repeat(2e6)}"${'}{'.repeat(2e5)}`]).usage).toBeUndefined();
});

const payload = fc
  .oneof(fc.nat(3), fc.constantFrom(125, 126, 127, 65_535, 65_536))
  .map((size) => Buffer.alloc(size, 0x81));
const webSocketFrame = fc
  .tuple(
    payload,
    fc.record({ opcode: fc.constantFrom(0, 1, 2, 9), fin: fc.boolean(), mask: fc.boolean(), rsv1: fc.boolean() }),
  )
  .map(([data, options]) => ({
    bytes: Buffer.concat(Sender.frame(data, { ...options, readOnly: true })),
    beginsMessage: options.opcode === 1 || options.opcode === 2,
  }));
const grpcFrame = payload.map((data) => ({
  bytes: Buffer.concat([Buffer.from(data.length.toString(16).padStart(10, '0'), 'hex'), data]),
  beginsMessage: true,
}));

test.each([
  ['the WebSocket frames that ws writes', readWebSocketFrame, webSocketFrame],
  ['gRPC messages', readGrpcFrame, grpcFrame],
])('%s are each found once, and pass unchanged', (_, read, frame) =>
  holdsOften(fc.array(frame, { maxLength: 4 }), fc.array(fc.nat(15)), async (frames, cuts) => {
    const found = [];
    const costOf = (each) => found.push(each) && 0;
    const pacer = new PacedStream([], { read, costOf }, expect.unreachable);
    // The cuts fall within the headers, and a chunk runs on from one frame into the next.
    const whole = Buffer.concat(frames.map(({ bytes }) => bytes));
    const starts = frames.map((_, index) => frames.slice(0, index).reduce((sum, { bytes }) => sum + bytes.length, 0));
    const ends = [0, ...cuts.map((cut, index) => (starts[index % starts.length] ?? 0) + cut), Infinity].sort(
      (a, b) => a - b,
    );
    for (const [index, end] of ends.slice(1).entries()) pacer.write(whole.subarray(ends[index], end));
    expect(Buffer.concat(await pacer.end().toArray()).equals(whole)).toBe(true);
    expect(found).toEqual(frames.map(({ bytes, beginsMessage }) => ({ length: bytes.length, beginsMessage })));
  }),
);

test('an upstream\'s "100 Continue" is dropped, and no other byte', () => {
  const interim = fc.constantFrom(
    'HTTP/1.1 100 Continue\r\n\r\n',
    'HTTP/1.0 100\r\nA: b\r\n\r\n',
    'HTTP/1.1 103 Hints\r\n\r\n',
  );
  const final = fc
    .constantFrom('200 OK', '101 Switching')
    .map((status) => `HTTP/1.1 ${status}\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n`);
  holds(fc.array(interim, { maxLength: 3 }), final, chunking, (heads, response, split) => {
    const passed = [];
    const socket = { push: (chunk) => passed.push(chunk) };
    new ContinueFilter(socket).awaitsResponse = true;
    for (const chunk of split(heads.join('') + response)) socket.push(Buffer.from(chunk));
    expect(passed.join('')).toBe(heads.filter((head) => head.includes('103')).join('') + response);
  });
});
