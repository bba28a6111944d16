import express from 'express';
import { rateLimit } from 'express-rate-limit';
import { expect, it } from 'vitest';
import { createClient } from '../../src/client/index.js';
import { manualClock } from '../../src/index.js';
import { eventually, httpServer } from '../support/http.js';
import { freePort } from '../support/processes.js';
import { tally, times } from './support.js';

it.each([false, 'draft-6', 'draft-7', 'draft-8'])(
  'keeps to express-rate-limit, by its headers: %s',
  async (standardHeaders) => {
    let received = 0;
    const app = express()
      .use((_request, _response, next) => next(void received++))
      .use(
        rateLimit({ limit: 50, windowMs: 3_600_000, standardHeaders, legacyHeaders: !standardHeaders }),
        (_, response) => response.end(),
      );
    const url = await httpServer(app);
    const client = createClient();
    const outcomes = await Promise.all(
      times(200, () =>
        client.fetch(url).then(
          ({ status }) => status,
          ({ reason }) => reason,
        ),
      ),
    );
    expect([tally(outcomes), received]).toEqual([{ 200: 50, 'rate-limited': 150 }, 50]);
  },
);

it('retries a refused connection, and then fails as fetch does', async () => {
  const client = createClient({ retry: { baseDelay: 1 } });
  const attempts = [];
  client.on('attempt', ({ attempt }) => attempts.push(attempt));
  await expect(client.fetch(`http://127.0.0.1:${await freePort()}`)).rejects.toMatchObject({
    cause: { code: 'ECONNREFUSED' },
  });
  expect(attempts).toEqual([1, 2, 3, 4]);
});

it('lets go of the connections of the responses that it discards', async () => {
  let open = 0;
  const url = await httpServer((_, response) => {
    open++;
    response
      .on('close', () => open--)
      .writeHead(503)
      .write('never ending');
  });
  const response = await createClient({ retry: { baseDelay: 1 } }).fetch(url);
  await eventually(() => expect(open).toBe(1));
  await response.body.cancel();
});

it('leaves a body to the caller’s signal, and not to the deadline', async () => {
  let stream;
  const url = await httpServer((_, response) => {
    stream = response;
    response.write('first');
  });
  const clock = manualClock(Date.now());
  const controller = new AbortController();
  const reader = (await createClient({ clock }).fetch(url, { signal: controller.signal })).body.getReader();
  await reader.read();
  await clock.advance('1h');
  stream.write('second');
  expect(Buffer.from((await reader.read()).value).toString()).toBe('second');
  controller.abort();
  await expect(reader.read()).rejects.toMatchObject({ name: 'AbortError' });
});
