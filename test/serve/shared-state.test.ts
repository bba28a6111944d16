import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startServing, tempFolder, writePolicy } from '../support/command.js';
import { call, eventually } from '../support/http.js';
import { REDIS, startRedis } from '../support/redis.js';
import { RELOADED, site, tally } from './support.js';

const QUOTA = { name: 'plan', algorithm: 'quota', limit: 20, per: 'year' };

async function openRedis(config = []) {
  const redis = await startRedis({ config });
  onTestFinished(() => redis.stop());
  return { redis, store: { url: redis.url, timeout: '20s', connectTimeout: '20s' } };
}

async function served(url, count) {
  let passed = 0;
  for (let i = 0; i < count; i++)
    passed += Number((await call(url, { headers: { connection: 'close' } })).status === 200);
  return passed;
}

describe.skipIf(!REDIS)('on Redis', () => {
  test.each([
    ['SIGTERM', '1', []],
    ['SIGTERM', '1', ['appendonly yes']],
    ['SIGKILL', '1', []],
    ['SIGTERM', '2', []],
  ])('a quota holds through an outage with a %s in it, with %s workers and %j', async (signal, workers, config) => {
    const { redis, store } = await openRedis(config);
    const file = writePolicy((await site())(QUOTA, { store }));
    const first = await startServing([file, '--workers', workers]);
    await eventually(async () => expect(await redis.admin.zcard('headgate:1:instances')).toBe(Number(workers)));
    let passed = await served(first.url, 5);
    await redis.kill();
    passed += await served(first.url, 6);
    if (signal === 'SIGKILL')
      await eventually(() => expect(readFileSync(`${file}.state`, 'utf8')).toMatch(/"ip:127.0.0.1",6,/));
    await first.stop(signal);

    const second = await startServing([file, '--workers', workers]);
    passed += await served(second.url, 4);
    await redis.start();
    await eventually(() =>
      expect(second.output.stdout.split('The shared store is back').length).toBeGreaterThan(
        Number(workers) + Number(workers > 1),
      ),
    );
    expect(passed).toBe(15);
    await second.stop();

    // The debts have been repaid, and a third start must not repay them again.
    const third = await startServing([file]);
    expect(await served(third.url, 30)).toBe(5);
  });

  test('a spent quota stays spent when the gateway restarts during an outage', async () => {
    const { redis, store } = await openRedis();
    const file = writePolicy((await site())(QUOTA, { store }));
    const first = await startServing([file]);
    await served(first.url, 5);
    await redis.kill();
    expect(await served(first.url, 10)).toBe(10);
    await first.stop();
    expect(await served((await startServing([file])).url, 30)).toBe(5);
  });

  test('debts that are repaid twice, from a stale file, count once', async () => {
    const { redis, store } = await openRedis(['appendonly yes']);
    const file = writePolicy((await site())(QUOTA, { store }));
    await redis.kill();
    const first = await startServing([file]);
    await served(first.url, 8);
    await first.stop();
    copyFileSync(`${file}.state`, `${file}.copy`);
    await redis.start();
    await (await startServing([file])).stop();
    expect(await served((await startServing([file, '--state', `${file}.copy`])).url, 30)).toBe(12);
  });

  test('with a state file that cannot be written, it warns, serves, and reports what it could not repay', async () => {
    const { redis, store } = await openRedis();
    const file = writePolicy((await site())(QUOTA, { store }));
    const gateway = await startServing([file, '--state', join(tempFolder(), 'missing', 'a.state')]);
    await redis.kill();
    expect(await served(gateway.url, 3)).toBe(3);
    const { code, stdout } = await gateway.stop();
    expect(code).toBe(0);
    expect(stdout).toMatch(/"warn".*a\.state cannot be used: ENOENT/);
    expect(stdout).toContain('"usage":[{"scope":"rule/plan/plan","key":"ip:127.0.0.1","amount":3}]');
  });

  test('two gateways may share one policy file', async () => {
    const file = writePolicy((await site())(QUOTA, { store: (await openRedis()).store }));
    const urls = [(await startServing([file])).url, (await startServing([file])).url];
    expect(await tally(urls, 30)).toEqual({ 200: 20, 429: 10 });
  });
});

describe.each([
  ['the memory store', async () => undefined, '1'],
  ['the memory store with workers', async () => undefined, '2'],
  ...(REDIS ? [['Redis', async () => (await openRedis()).store, '1']] : []),
])('a reload on %s', (_name, openStore, workers) => {
  const log = { algorithm: 'sliding-log', limit: 20, per: '30d' };
  const { name: _, ...quota } = QUOTA;

  async function reload(before, after) {
    const [policy, store] = [await site(), await openStore()];
    const more = { store, callers: { acme: { apiKeys: ['acme-key'] } } };
    const file = writePolicy(policy(before, more));
    const gateway = await startServing([file, '--workers', workers]);
    const acme = { headers: { 'x-api-key': 'acme-key' } };
    await tally(gateway.url, 15, acme);
    await gateway.logsAfter(RELOADED, () => writePolicy(policy(after, more), file));
    const passed = (await tally(gateway.url, 2, acme))[200];
    const { stdout } = await gateway.stop();
    return { stdout, passed: passed + (await tally((await startServing([file])).url, 30, acme))[200] };
  }

  test.each([
    ['a rule', QUOTA, { ...QUOTA, name: 'paid' }],
    [
      'a rule of known callers, with a new amount',
      { ...QUOTA, key: 'caller', limit: 16 },
      { ...QUOTA, key: 'caller', name: 'paid' },
    ],
    ['a limit', { name: 'api', limits: { a: log } }, { name: 'api', limits: { b: log } }],
    [
      'a rule with like limits',
      { name: 'api', limits: { a: quota, b: quota } },
      { name: 'v1', limits: { a: quota, b: quota } },
    ],
  ])('that renames %s keeps the usage, through a restart too', async (_what, before, after) => {
    const { stdout, passed } = await reload(before, after);
    expect(passed).toBe(5);
    expect(stdout).toContain('now counts under');
    expect(stdout).not.toContain('leaves behind');
  });

  test.each([
    ['another match', { ...QUOTA, name: 'paid', match: { method: 'GET' } }],
    ['another period', { ...QUOTA, per: 'month' }],
  ])('to %s names the usage that it leaves behind', async (_what, after) => {
    const { stdout, passed } = await reload(QUOTA, after);
    expect(passed).toBe(20);
    expect(stdout).toMatch(/"warn".*leaves behind the usage of the rule plan/);
  });
});
