import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { createClient } from '../../src/client/index.js';

async function heapAfterCollection() {
  for (let i = 0; i < 4; i++) {
    await sleep(10);
    globalThis.gc();
  }
  return process.memoryUsage().heapUsed;
}

it('leaves nothing behind on a signal that outlives many calls', async () => {
  const client = createClient();
  const { signal } = new AbortController();
  const heapAfter = async (rounds) => {
    for (let round = 0; round < rounds; round++) {
      for (let i = 0; i < 5000; i++) await client.run((attempt) => attempt.signal.aborted, { signal });
      await heapAfterCollection();
    }
    return heapAfterCollection();
  };
  const before = await heapAfter(2);
  expect(((await heapAfter(8)) - before) / 40_000).toBeLessThan(20);
});

it('ends the reading of a body when the caller aborts, also after a collection', async () => {
  const server = createServer((_, response) => response.write('start')).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const caller = new AbortController();
  const response = await createClient().fetch(`http://127.0.0.1:${server.address().port}`, { signal: caller.signal });
  const text = response.text();
  await heapAfterCollection();
  caller.abort();
  await expect(text).rejects.toMatchObject({ name: 'AbortError' });
});
