import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { manualClock } from '../../dist/index.js';
import { redisStore } from '../../dist/stores/redis/index.js';
import { joinAccount } from '../../examples/jobs/llm-account/account.js';
import { createProvider } from '../../examples/jobs/llm-account/provider.js';
import { times } from '../client/support.js';
import { REDIS, startRedis } from '../support/redis.js';

const MAIN = fileURLToPath(new URL('../../examples/jobs/llm-account/main.js', import.meta.url));
const START = Date.UTC(2027, 0, 1);
const STEP_MS = 250;
const job = (promptTokens, maxTokens) => ({ prompt: 'word'.repeat(promptTokens), maxTokens });

describe.skipIf(!REDIS)('four workers on one LLM account', () => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());

  const open = () => redisStore({ url: redis.url, timeout: '30s', connectTimeout: '30s' });

  /** On virtual time and real Redis. The network takes up to half a second, and differs from call to call. */
  async function setup() {
    await redis.admin.flushall();
    const clock = manualClock(START);
    const provider = createProvider(clock);
    let sent = 0;
    async function fetch(_, { body }) {
      await new Promise((resolve) => clock.after((sent++ * 170) % 500, resolve));
      return provider.answer(JSON.parse(body));
    }
    const workers = times(4, () => {
      const store = open();
      const account = joinAccount({ store, clock, fetch });
      onTestFinished(() => account.close().then(() => store.close()));
      return account;
    });
    async function run(seconds) {
      for (let ms = 0; ms < seconds * 1000; ms += STEP_MS) {
        await clock.advance(STEP_MS);
        // Time stands still for a few round trips, in which Redis answers what is under way.
        for (let trip = 0; trip < 2; trip++) await Promise.all(workers.map((worker) => worker.usage()));
      }
    }
    return { clock, provider, workers, run };
  }

  it.each([
    ['tokens', job(400, 600)],
    ['requests', job(50, 100)],
  ])('draw no 429, use nine tenths of its %s, and serve a small tenant past a backlog', async (_, large) => {
    const { clock, provider, workers, run } = await setup();
    for (const worker of workers) times(200, () => worker.complete('large', large).catch(() => {}));
    const waits = [];
    for (let i = 0; i < 12; i++) {
      await run(15);
      const asked = clock.now();
      workers[i % 4].complete('small', job(100, 200)).then(
        () => waits.push(clock.now() - asked),
        () => {},
      );
    }
    await run(15);
    const { refused, use } = provider.report(START, clock.now());
    expect(refused).toBe(0);
    expect(use).toBeGreaterThanOrEqual(0.9);
    // The backlog lasts for eight minutes or more.
    expect(waits.filter((ms) => ms < 10_000)).toHaveLength(12);
  });

  it("keep a live worker's slots, and get a dead one's back", async () => {
    const { clock, workers, run } = await setup();
    const store = open();
    const doomed = joinAccount({ store, clock, fetch: () => new Promise(() => {}) });
    times(8, (tenant) => doomed.complete(`${tenant}`, job(10, 10)));
    await run(5);
    const answers = [];
    workers[0].complete('other', job(10, 10)).then((text) => answers.push(text));
    await run(30);
    expect([answers, (await workers[0].usage()).calls.used]).toEqual([[], 8]);
    // It settles nothing, and Redis hears no more of it.
    await store.close();
    await run(18);
    expect([answers, (await workers[0].usage()).calls.used]).toEqual([['Certainly.'], 0]);
  });

  it('run as four processes, of which one is killed', async () => {
    await redis.admin.flushall();
    const { stdout } = await promisify(execFile)(process.execPath, [MAIN, redis.url, '60']);
    expect(stdout).toMatch(/Killed a worker.*The provider sent \d+ refusals.*The small tenant had [1-9]/s);
  });
});
