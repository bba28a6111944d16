import { createHash } from 'node:crypto';
import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { policyFile } from '../../src/policy/schema.js';
import { serve } from '../../src/server/serve.js';
import { startServing, tempFolder, writePolicy } from '../support/command.js';
import { call, eventually } from '../support/http.js';
import { REDIS, startRedis } from '../support/redis.js';
import { keepCalling, NOT_RELOADED, RELOADED, site, tally } from './support.js';

const hourly = (limit, more) => ({
  name: 'api',
  match: { path: '/api' },
  algorithm: 'sliding-log',
  limit,
  per: '1h',
  ...more,
});
const API = { path: '/api' };

describe.each(['1', '2'])('with %s workers', (workers) => {
  test('a changed file keeps usage and drops nothing; a bad or missing one changes nothing', async () => {
    const policy = await site();
    const file = writePolicy(policy(hourly(5)));
    const gateway = await startServing([file, '--workers', workers]);
    const stopCalling = keepCalling(gateway.url, { path: '/other' });
    expect(await tally(gateway.url, 8, API)).toEqual({ 200: 5, 429: 3 });

    await gateway.logsAfter(RELOADED, () => writeFileSync(file, JSON.stringify(policy(hourly(7)))));
    expect(await tally(gateway.url, 8, API)).toEqual({ 200: 2, 429: 6 });

    await gateway.logsAfter('rules[0].limit is', () => writePolicy(policy(hourly('many')), file));
    await gateway.logsAfter('a change of store needs a restart', () =>
      writePolicy(policy(hourly(99), { store: { maxKeys: 5 } }), file),
    );
    await gateway.logsAfter('cannot be read', () => rmSync(file));
    expect(await tally(gateway.url, 2, API)).toEqual({ 429: 2 });

    await gateway.logsAfter(RELOADED, () => writePolicy(policy(hourly(8)), file));
    expect(await tally(gateway.url, 4, API)).toEqual({ 200: 1, 429: 3 });
    expect(await stopCalling()).toEqual([200]);
    expect(gateway.output.stdout.split(NOT_RELOADED)).toHaveLength(4);
  });

  test('requests that are in flight or held outlast a reload, and free their slots', async () => {
    const open = [];
    const policy = await site((_request, response) => open.push(response));
    const file = writePolicy(policy({ name: 'api', algorithm: 'concurrent', limit: 1, maxWait: '1m' }));
    const gateway = await startServing([file, '--workers', workers]);
    const calls = tally(gateway.url, 3);
    for (let ended = 0; ended < 3; ended++) {
      await eventually(() => expect(open).toHaveLength(1));
      await gateway.logsAfter(RELOADED, () => gateway.child.kill('SIGHUP'));
      expect(open).toHaveLength(1);
      open.pop().end();
    }
    expect(await calls).toEqual({ 200: 3 });
  });
});

test('of reloads that pile up only the latest is read, and none after a stop', async () => {
  const policy = policyFile.parse({ rules: [], api: { listen: '127.0.0.1:0' } });
  const service = await serve(policy, { info() {} });
  const read = [];
  const reload = (name) => service.reload(async () => read.push(name) && policy);
  await Promise.all(['first', 'second', 'latest'].map(reload));
  await Promise.all([reload('too late'), service.close()]);
  expect(read).toEqual(['latest']);
});

test("follows a ConfigMap's swap of links", async () => {
  const [policy, folder] = [await site(), tempFolder()];
  const publish = (version, limit) => {
    mkdirSync(join(folder, version));
    writePolicy(policy(hourly(limit)), join(folder, version, 'policy.yaml'));
    symlinkSync(version, join(folder, '..data_tmp'));
    renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
  };
  publish('..1', 1);
  symlinkSync('..data/policy.yaml', join(folder, 'policy.yaml'));
  const gateway = await startServing([join(folder, 'policy.yaml')]);
  for (const limit of [2, 3]) {
    await gateway.logsAfter(RELOADED, () => publish(`..${limit}`, limit));
    rmSync(join(folder, `..${limit - 1}`), { recursive: true });
    expect((await call(gateway.url, API)).headers['x-ratelimit-limit']).toBe(`${limit}`);
  }
});

test("a gate's bound holds through a reload that leaves its options alone", async () => {
  const open = [];
  const policy = await site((_request, response) => open.push(response));
  const gate = { gate: { concurrency: 1, queue: 0 } };
  const file = writePolicy(policy(hourly(5), gate));
  const gateway = await startServing([file]);
  const first = call(gateway.url);
  await eventually(() => expect(open).toHaveLength(1));
  await gateway.logsAfter(RELOADED, () => writePolicy(policy(hourly(6), gate), file));
  expect((await call(gateway.url)).status).toBe(503);
  open.pop().end();
  expect((await first).status).toBe(200);
});

test.skipIf(!REDIS)(
  'three gateways on one Redis pass exactly 10 of 30 at burst 10, through reloads under load',
  async () => {
    const redis = await startRedis();
    onTestFinished(() => redis.stop());
    const policy = await site();
    const rule = { name: 'api', match: API, key: 'header:x-round', limit: 1, per: '1h', burst: 10 };
    const file = writePolicy(policy(rule, { store: { url: redis.url, timeout: '10s', connectTimeout: '10s' } }));
    const gateways = await Promise.all(['1', '1', '2'].map((workers) => startServing([file, '--workers', workers])));
    const urls = gateways.map(({ url }) => url);
    const loads = urls.map((url) => keepCalling(url, { path: '/other' }));
    let round = 0;
    for (let reloads = 0; reloads < 3; reloads++) {
      let reloaded = false;
      const all = Promise.all(
        gateways.map((gateway) => gateway.logsAfter(RELOADED, () => gateway.child.kill('SIGHUP'))),
      );
      void all.finally(() => (reloaded = true));
      while (!reloaded) {
        expect(await tally(urls, 30, { ...API, headers: { 'x-round': `${++round}` } })).toEqual({ 200: 10, 429: 20 });
      }
      expect(await tally(urls, 3, { ...API, headers: { 'x-round': '1' } })).toEqual({ 429: 3 });
    }
    expect(await Promise.all(loads.map((stop) => stop()))).toEqual([[200], [200], [200]]);
  },
);

test('serves 100,000 callers whose keys are given as hashes, and reloads them', async () => {
  const sha256 = (key) => createHash('sha256').update(key).digest('hex');
  const callers = Array.from(
    { length: 100_000 },
    (_, n) => `  c${n}: { apiKeyHashes: ${sha256(`key${n}`)}, tier: pro }\n`,
  ).join('');
  const policy = await site();
  const textFor = (limit) => {
    const tiers = { free: { rate: { limit: 1, per: '1h' } }, pro: { rate: { limit, per: '1h' } } };
    return `${stringify(policy({ name: 'api', key: 'caller', defaultTier: 'free', tiers }))}callers:\n${callers}`;
  };
  const file = writePolicy(textFor(3));
  const gateway = await startServing([file]);
  const as = (key) => ({ headers: { authorization: `Bearer ${key}` } });
  expect(await tally(gateway.url, 4, as('key99999'))).toEqual({ 200: 3, 429: 1 });
  expect(await tally(gateway.url, 2, as(sha256('key7')))).toEqual({ 200: 1, 429: 1 });
  await gateway.logsAfter(RELOADED, () => writePolicy(textFor(5), file));
  expect(await tally(gateway.url, 4, as('key99999'))).toEqual({ 200: 2, 429: 2 });
}, 120_000);

test('prepares a policy of many routes in steps, between which other work runs', async () => {
  const policyWith = (count) => {
    const routes = Array.from({ length: count }, (_, index) => ({ path: `/${index}`, upstream: 'http://127.0.0.1:9' }));
    return policyFile.parse({ rules: [hourly(5)], gateway: { listen: '127.0.0.1:0', routes } });
  };
  const service = await serve(policyWith(1), { info() {}, warn() {}, error() {} });
  onTestFinished(() => service.close());
  const large = policyWith(3000);
  let [turns, isPrepared] = [0, false];
  const preparing = service.server.prepare(large).finally(() => {
    isPrepared = true;
  });
  for (; !isPrepared; turns++) await setImmediate();
  await preparing;
  expect(turns).toBeGreaterThan(10);
});
