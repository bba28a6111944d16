// A gigabyte passes through the command, in a process of its own so that its memory can be read.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { call, httpServer, open } from '../support/http.js';
import { kill, PS, start } from '../support/processes.js';

const COMMAND = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const MIB = 2 ** 20;
const SIZE = 1024 * MIB;
/** What V8 lets pile up between two collections of spent buffers, with room to spare. */
const MAX_GROWTH = 160 * MIB;

/** Passes SIZE bytes from a quick writer to a reader that keeps pausing, and watches the gateway meanwhile. */
async function transfer(connect) {
  const handlers = {};
  const upstream = await httpServer((request, response) =>
    (handlers[request.url] ?? (() => response.end()))(request, response),
  );
  const options = ['serve', '--upstream', upstream, '--limit', '9/s', '--no-state', '--listen', '127.0.0.1:0'];
  const gateway = start(process.execPath, [COMMAND, ...options], { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => kill(gateway));
  const { url } = JSON.parse((await once(createInterface(gateway.stdout), 'line'))[0]);
  const resident = () => 1024 * Number(execFileSync(PS, ['-o', 'rss=', '-p', `${gateway.pid}`]));
  await call(url);

  const before = resident();
  const seen = { sent: 0, received: 0, lead: 0, growth: 0 };
  const chunk = Buffer.alloc(MIB);
  function* chunks() {
    for (; seen.sent < SIZE; seen.sent += MIB) yield chunk;
  }
  const reader = await connect(url, Readable.from(chunks(), { objectMode: false }), (handler) => {
    handlers['/large'] = handler;
  });
  let nextPause = 0;
  for await (const { length } of reader) {
    seen.received += length;
    if (seen.received < nextPause) continue;
    await sleep(nextPause === 0 ? 1000 : 30);
    nextPause += 64 * MIB;
    seen.lead = Math.max(seen.lead, seen.sent - seen.received);
    seen.growth = Math.max(seen.growth, resident() - before);
  }
  return seen;
}

test.each([
  [
    'response',
    async (url, body, serve) => {
      serve((_request, response) => body.pipe(response));
      return (await once(open(url, { path: '/large' }).end(), 'response'))[0];
    },
  ],
  [
    'request',
    (url, body, serve) => {
      body.pipe(open(url, { path: '/large', method: 'PUT' }));
      return new Promise(serve);
    },
  ],
])(
  'a %s of 1 GiB passes to a slow reader in flat memory',
  async (_direction, connect) => {
    const { received, lead, growth } = await transfer(connect);
    expect(received).toBe(SIZE);
    // The kernel's buffers of two connections hold the rest.
    expect(lead).toBeLessThan(96 * MIB);
    expect(growth).toBeLessThan(MAX_GROWTH);
  },
  120_000,
);
