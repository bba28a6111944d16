import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import WebSocket from 'ws';
import { findProgram } from '../../scripts/programs.js';
import { clientOf } from '../http/site.js';
import { eventually, open } from '../support/http.js';
import { kill, start } from '../support/processes.js';
import { REDIS, startRedis } from '../support/redis.js';

const SERVER = fileURLToPath(new URL('server.js', import.meta.url));
const OFFLINE = { DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };

describe.each([
  ['bun', ['--no-install']],
  ['deno', ['run', '--no-lock', '--cached-only', '--allow-net=127.0.0.1', '--allow-env', '--allow-read']],
])('%s', (name, args) => {
  describe.skipIf(!findProgram(name))('on the built package', () => {
    let child, redis, site;
    let complaints = '';

    beforeAll(async () => {
      redis = REDIS && (await startRedis());
      child = start(findProgram(name), [...args, SERVER, redis?.url ?? ''], { env: { ...process.env, ...OFFLINE } });
      child.stderr.on('data', (text) => {
        complaints += text;
      });
      const failure = once(child, 'close').then(() => Promise.reject(new Error(complaints)));
      const [port] = await Promise.race([once(child.stdout, 'data'), failure]);
      site = clientOf(`http://127.0.0.1:${Number(port)}`);
    });
    afterAll(() => Promise.all([kill(child), redis?.stop()]));

    test('runs a limiter, a gate and a channel', async () => {
      const { text } = await site.call({ path: '/core' });
      expect(JSON.parse(text)).toEqual({ allowed: [true, true, false], received: [1, 2] });
    });

    test.each(['/once', '/hono'])("counts %s by the connection's address", async (path) => {
      expect(await site.call({ path })).toMatchObject({ status: 200, headers: { 'x-ratelimit-remaining': '0' } });
      expect(await site.call({ path })).toMatchObject({
        status: 429,
        headers: { 'content-type': 'application/json', 'retry-after': expect.any(String) },
        text: expect.stringContaining('rate_limit_exceeded'),
      });
      // Only Linux has all of 127.0.0.0/8 unasked.
      if (process.platform === 'linux') expect(await site.statuses({ path, localAddress: '127.0.0.2' })).toEqual([200]);
    });

    describe.each([
      ['/slot', 429],
      ['/hono-slot', 429],
      ['/gate', 503],
    ])('%s', (path, refused) => {
      test('is free again after each response, which keeps its type', async () => {
        const { headers } = await site.call({ path: '/plain' });
        for (let i = 0; i < 3; i++) {
          const expected = { status: 200, text: 'served', headers: { 'content-type': headers['content-type'] } };
          expect(await site.call({ path })).toMatchObject(expected);
        }
      });

      test.each(['stream', 'hang'])('is held by a %s until its client leaves', async (query) => {
        let outgoing;
        const hold = () => {
          outgoing = open(site.url, { path: `${path}?${query}` }).end();
          // The check below may have got in first.
          outgoing.on('response', ({ statusCode }) => statusCode === refused && hold());
        };
        hold();
        await eventually(async () => expect(await site.statuses(path)).toEqual([refused]));
        outgoing.destroy();
        await eventually(async () => expect(await site.statuses(path)).toEqual([200]));
      });
    });

    test("keeps a blob's type while it holds a slot", async () => {
      expect((await site.call({ path: '/slot?blob' })).headers['content-type']).toBe('image/png');
    });

    test('adds the headers to a redirect', async () => {
      const headers = { location: 'http://test/next', 'x-ratelimit-limit': '1' };
      expect(await site.call({ path: '/redirect' })).toMatchObject({ status: 302, headers });
    });

    test('counts WebSocket upgrades, and lets them through', async () => {
      const connect = async () => {
        const socket = new WebSocket(`${site.url}/socket`);
        return once(socket, 'message')
          .then(([message]) => String(message), String)
          .finally(() => socket.terminate());
      };
      expect([await connect(), await connect(), await connect()]).toEqual([
        'open',
        'open',
        expect.stringMatching(/429/),
      ]);
    });

    test.skipIf(!REDIS)('counts in Redis', async () => {
      const as = (user) => ({ path: '/redis', headers: { user } });
      expect(await site.statuses(as('ann'), as('ann'), as('bob'))).toEqual([200, 429, 200]);
    });

    test('has had nothing to complain of', () => {
      expect(complaints).toBe('');
    });
  });
});
