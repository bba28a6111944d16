import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { run, startServing, writePolicy } from '../support/command.js';
import { call, eventually, httpServer } from '../support/http.js';
import { session, startStream } from '../support/http2.js';
import { RELOADED, site, tally, workersOf } from './support.js';

const quota = (limit) => ({ name: 'api', algorithm: 'quota', limit, per: 'year' });

test('limits are exact across workers, and a dead one is replaced on the policy in force', async () => {
  const policy = await site();
  const file = writePolicy(policy(quota(50)));
  const gateway = await startServing([file, '--workers', '3']);
  expect(await tally(gateway.url, 120)).toEqual({ 200: 50, 429: 70 });
  await gateway.logsAfter(RELOADED, () => writePolicy(policy(quota(60)), file));

  const first = workersOf(gateway.child);
  expect(first).toHaveLength(3);
  for (const pid of first.slice(1)) process.kill(pid, 'SIGKILL');
  await gateway.printed(/A worker ended with SIGKILL/);
  await eventually(() => expect(workersOf(gateway.child).filter((pid) => !first.includes(pid))).toHaveLength(2));
  // A reload waits for the replacements. After it, only they are left to answer.
  await gateway.logsAfter(RELOADED, () => gateway.child.kill('SIGHUP'));
  process.kill(first[0], 'SIGTERM');
  await eventually(() => expect(workersOf(gateway.child)).not.toContain(first[0]));
  expect(await tally(gateway.url, 30)).toEqual({ 200: 10, 429: 20 });
});

test('workers serve HTTP/2, and keep its connections open', async () => {
  const { url } = await startServing([writePolicy((await site())(quota(2))), '--workers', '2']);
  const client = session(url);
  const statuses = [];
  while (statuses.length < 3) statuses.push((await startStream(client).ended).status);
  expect(statuses).toEqual([200, 200, 429]);
});

test('what a status gives back, and a ban, reach every worker', async () => {
  const policy = await site((request, response) => response.writeHead(Number(request.url.slice(1))).end());
  const rule = { name: 'login', algorithm: 'sliding-log', limit: 2, per: '1m', chargeOn: 401, ban: '1h' };
  const { url } = await startServing([writePolicy(policy(rule)), '--workers', '2']);
  const remaining = async (status) => (await call(url, { path: `/${status}` })).headers['x-ratelimit-remaining'];
  for (let calls = 0; calls < 4; calls++) expect(await call(url, { path: '/200' })).toMatchObject({ status: 200 });
  await eventually(async () => expect(await remaining(200)).toBe('1'));
  const waitAt = async (path) => Number((await call(url, { path })).headers['retry-after']);
  // No ban starts while another worker has yet to report a status.
  await eventually(async () => expect(await waitAt('/401')).toBeGreaterThan(3000));
  for (let calls = 0; calls < 2; calls++) expect(await waitAt('/200')).toBeGreaterThan(3000);
});

test.each(['1', '2'])('SIGTERM to every process drains with %s workers, unready but alive', async (workers) => {
  const open = [];
  const policy = await site((_request, response) => open.push(response));
  const gateway = await startServing([
    writePolicy(policy([], { admin: { listen: '127.0.0.1:0' } })),
    '--workers',
    workers,
  ]);
  const admin = await gateway.urlOf('admin');
  const health = () => Promise.all(['/healthz', '/readyz'].map(async (path) => (await call(admin, { path })).status));
  expect(await health()).toEqual([200, 200]);
  const calls = tally(gateway.url, 4);
  await eventually(() => expect(open).toHaveLength(4));

  for (const pid of [gateway.child.pid, ...workersOf(gateway.child)]) process.kill(pid, 'SIGTERM');
  await gateway.printed(/Stopping/);
  expect(await health()).toEqual([200, 503]);
  for (const response of open) response.end();
  expect(await calls).toEqual({ 200: 4 });
  expect(await gateway.ended).toMatchObject({ code: 0, stderr: '' });
});

test('a connection that is on its way to a worker when that dies is closed, not left to hang', async () => {
  const gateway = await startServing([writePolicy((await site())([])), '--workers', '2']);
  const [victim] = workersOf(gateway.child);
  process.kill(victim, 'SIGSTOP');
  // The workers take connections in turn, and one that has not acknowledged its last is given no more.
  const ends = [];
  for (let calls = 0; calls < 4; calls++) {
    call(gateway.url).then(
      ({ status }) => ends.push(status),
      ({ code }) => ends.push(code),
    );
  }
  await eventually(() => expect(ends).toHaveLength(3)).finally(() => process.kill(victim, 'SIGKILL'));
  await eventually(() => expect(ends).toEqual([200, 200, 200, 'ECONNRESET']));
});

/** Starts two workers with these gateway settings. Resolves to the gateway, and a function that opens a connection. */
async function withSettings(settings) {
  const policy = (await site())([]);
  Object.assign(policy.gateway, settings);
  const gateway = await startServing([writePolicy(policy), '--workers', '2']);
  return { gateway, open: () => connect(Number(new URL(gateway.url).port), '127.0.0.1') };
}

test('a connection beyond maxConnections of every worker is closed, and a later one is served', async () => {
  const { gateway, open } = await withSettings({ maxConnections: 1 });
  const held = [];
  for (const _worker of workersOf(gateway.child)) {
    held.push(open());
    held.at(-1).write('GET / HTTP/1.1\r\nHost: a\r\n\r\n');
    await once(held.at(-1), 'data');
  }
  expect(await text(open())).toBe('');
  await gateway.printed(/gateway.maxConnections are open/);
  for (const socket of held) socket.destroy();
  await eventually(async () => expect(await call(gateway.url)).toMatchObject({ status: 200 }));
});

test('a worker enforces the timeout for headers', async () => {
  const { open } = await withSettings({ clientTimeouts: { headers: '100ms' } });
  const socket = open();
  socket.write('GET / HTTP/1.1\r\n');
  expect(await text(socket)).toMatch(/^HTTP\/1.1 408/);
});

test.skipIf(process.platform !== 'linux')('the primary keeps no descriptor for a connection', async () => {
  const { gateway } = await withSettings({});
  const count = () => readdirSync(`/proc/${gateway.child.pid}/fd`).length;
  const before = count();
  expect(await tally(gateway.url, 100)).toEqual({ 200: 100 });
  await eventually(() => expect(count()).toBeLessThanOrEqual(before));
});

test('workers end with their primary', async () => {
  const gateway = await startServing([writePolicy((await site())([])), '--workers', '2']);
  // This resolves only when every process that shares the primary's output has ended.
  await gateway.stop('SIGKILL');
  await expect(call(gateway.url)).rejects.toThrow('ECONNREFUSED');
});

test('a port in use, or a bad count, is an error', async () => {
  const file = writePolicy((await site())([]));
  const taken = new URL(await httpServer(() => {})).host;
  expect(await run(['serve', file, '--workers', '2', '--listen', taken])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^headgate: .*EADDRINUSE.*\n$/),
  });
  expect(await run(['serve', file, '--workers', '0'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--workers is "0"'),
  });
});
