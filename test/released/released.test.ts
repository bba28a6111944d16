import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createLimiter, manualClock, memoryStore } from '../../src/index.js';
import { policyFile } from '../../src/policy/schema.js';
import { serve } from '../../src/server/serve.js';
import { forThisTest, openStore, PATIENT } from '../stores/support.js';
import { tempFolder } from '../support/command.js';
import { REDIS, startRedis } from '../support/redis.js';
import { ANY_PORT, EVERY_ALGORITHM, KEYS, LIMITS, POLICY, REQUESTS, WRITTEN_AT } from './usage.js';

describe.each(['0.2.0'])('what release %s stored opens whole', (release) => {
  const pathOf = (name) => new URL(`${release}/${name}`, import.meta.url);
  const read = (name) => JSON.parse(readFileSync(pathOf(name), 'utf8'));

  async function expectUsageIn(store) {
    const limiter = createLimiter({ namespace: 'app', limits: LIMITS, store, clock: manualClock(WRITTEN_AT) });
    for (const [index, key] of KEYS.entries()) {
      const used = Object.entries(await limiter.usage(key)).map(([name, usage]) => [name, usage.used]);
      expect(used).toEqual(Object.keys(LIMITS).map((name) => [name, (index + 1) * (name === 'slots' ? 1 : 10)]));
    }
    expect(await limiter.peek('banned')).toMatchObject({ reason: 'banned', retryAfterMs: 2 * 86_400_000 });
  }

  test('a memory snapshot', async () => {
    const store = memoryStore();
    store.import(read('snapshot.json'));
    await expectUsageIn(store);
  });

  async function redisWith(dumps) {
    const redis = forThisTest(await startRedis({ config: ['appendonly yes'] }));
    for (const [key, dump] of Object.entries(dumps))
      await redis.admin.restore(key, 600_000, Buffer.from(dump, 'base64'));
    return redis;
  }

  function copyOfStateFile(name = 'state.txt') {
    const stateFile = join(tempFolder(), 'a.state');
    copyFileSync(pathOf(name), stateFile);
    return stateFile;
  }

  async function startService({ store, stateFile, sections = POLICY }, time = WRITTEN_AT + 3_600_000) {
    const policy = policyFile.parse({ ...sections, ...(store && { store }), admin: ANY_PORT });
    const log = { info() {}, warn: expect.unreachable, error: expect.unreachable };
    const service = await serve(policy, log, manualClock(time), { stateFile });
    let closing;
    const close = () => (closing ??= service.close());
    onTestFinished(close);
    return {
      close,
      call([path, own]) {
        const forwarded = { 'x-forwarded-uri': path, 'x-forwarded-method': 'GET', 'x-forwarded-for': '192.0.2.1' };
        return fetch(service.url, { headers: { ...own, ...forwarded } });
      },
      async inspect(question) {
        const request = {
          method: 'POST',
          headers: { 'content-type': 'application/json' },
          body: JSON.stringify(question),
        };
        return (await (await fetch(`${service.urls.admin}/api/inspect`, request)).json()).counters;
      },
      async record() {
        const { rows } = await (await fetch(`${service.urls.admin}/api/usage`)).json();
        return rows.map(({ caller, allowance, used }) => `${caller} ${used} of ${allowance}`);
      },
    };
  }

  test.skipIf(!REDIS)('Redis state', async () => {
    const { url } = await redisWith(read('redis.json'));
    await expectUsageIn(openStore({ url, ...PATIENT }).store);
  });

  test('a state file', async () => {
    const service = await startService({ stateFile: copyOfStateFile() });
    const seen = [];
    for (const request of REQUESTS) {
      const { headers } = await service.call(request);
      seen.push(Number(headers.get('retry-after') ?? headers.get('x-ratelimit-remaining')));
    }
    expect(seen).toEqual([97, 97, 97, 97, 47 * 3600]);
  });

  test('a state file with every algorithm but `concurrent`, whose slots it did not keep', async () => {
    const stateFile = copyOfStateFile('state-algorithms.txt');
    const service = await startService({ stateFile, sections: EVERY_ALGORITHM }, WRITTEN_AT);
    const counters = await service.inspect({ rule: 'every', key: 'ann' });
    expect(counters.map(({ used }) => used)).toEqual([10, 10, 10, 10, 10, 10]);
  });

  test("a state file's quotas enter the usage record, once", async () => {
    const stateFile = copyOfStateFile();
    for (const used of [3, 4]) {
      const service = await startService({ stateFile });
      await service.call(REQUESTS[0]);
      expect(await service.record()).toEqual([`acme ${used} of 100`]);
      await service.close();
    }
  });

  test.skipIf(!REDIS)("Redis's quotas enter the usage record once, and are shared with an older instance", async () => {
    const { dumps, script, charge } = read('service-on-redis.json');
    const { admin, url } = await redisWith(dumps);
    const services = await Promise.all([1, 2].map(() => startService({ store: { url, ...PATIENT } }, WRITTEN_AT)));
    expect(await Promise.all(services.map(({ record }) => record()))).toEqual([['acme 2 of 100'], ['acme 2 of 100']]);

    const args = charge.args.map((part) => Buffer.from(part, 'base64'));
    // The request starts with its deadline, which has long passed.
    args[charge.keyCount].writeDoubleLE(Infinity);
    let passed = 0;
    for (let turn = 0; turn < 60; turn++) {
      await admin.evalBuffer(script, charge.keyCount, ...args);
      passed += Number((await services[turn % 2].call(REQUESTS[0])).ok);
    }
    const counter = await admin.getBuffer(args.find((key) => String(key).endsWith(':caller:acme')));
    expect({ passed, used: counter.readDoubleLE(8) }).toEqual({ passed: 49, used: 100 });
  });
});
