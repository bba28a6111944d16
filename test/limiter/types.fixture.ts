// Compiled by types.test.ts, and never run.
import { createLimiter, type Decision, manualClock, memoryStore, type Store } from '../../src/index.js';

declare const shared: Store;
declare const signal: AbortSignal;

const single = createLimiter({ limit: 60, per: '1m', burst: 10 });
const decision = await single.take('user:42');
if (!decision.allowed) console.log(`try again in ${decision.retryAfterMs} ms`);
single.takeSync('k', { cost: 2, limits: { limit: 600, per: '1m' } });

const limiter = createLimiter({
  namespace: 'llm',
  limits: {
    requests: { limit: 100, per: '1m' },
    tokens: { limit: 60_000, per: '1m' },
    monthly: { algorithm: 'quota', limit: 5_000_000, per: 'month', timeZone: 'Europe/Berlin' },
  },
  store: memoryStore({ maxKeys: 1_000_000 }),
  clock: manualClock(0),
});
const proPlan = { requests: { limit: 600, per: '1m' }, tokens: { limit: 600_000, per: '1m' } };
const keys = { requests: 'user:7', tokens: 'acme', monthly: 'acme' };

await limiter.take('acme', { cost: 3 });
await limiter.take('acme', { cost: { tokens: 900, monthly: 900 } });
await limiter.take(keys);
await limiter.take('acme', { limits: proPlan });
limiter.takeSync('acme') satisfies Decision<'requests' | 'tokens' | 'monthly'>;
await limiter.wait('acme', { cost: 2, maxWait: '5s', signal });
const call = limiter.wrap(async (text: string) => text.length, { key: 'acme', maxWait: '500ms' });
(await call('text')) satisfies number;
limiter.wrap((user: string, size: number) => user + size, {
  key: (user) => user,
  cost: (_, size) => ({ tokens: size }),
});
const held = await limiter.reserve('acme', { cost: { tokens: 3000 } });
await held.settle({ tokens: 512 });
await held.settle();
await held.cancel();
await using turn = await limiter.reserve(keys, { maxWait: '30s', caller: 'acme', weight: 2 });
turn.allowed satisfies boolean;
await limiter.peek('acme');
(await limiter.usage('acme')).tokens.used satisfies number;
await limiter.block('acme', '10m');
await limiter.reset('acme');
await limiter.reset({ requests: 'user:7' });
limiter.on('decision', ({ limitName }) => limitName satisfies keyof typeof keys);
await limiter.close();

// @ts-expect-error: no such limit in a cost
limiter.take('acme', { cost: { token: 1 } });
// @ts-expect-error: nor in a key
limiter.take({ request: 'user:7' });
// @ts-expect-error: nor in a call's limits
limiter.take('acme', { limits: { request: { limit: 1, per: '1m' } } });
// @ts-expect-error: nor in a correction
held.settle({ token: 1 });
// @ts-expect-error: nor in usage
(await limiter.usage('acme')).token;
// @ts-expect-error: nor where the one limit has no name
single.take('k', { cost: { tokens: 1 } });
// @ts-expect-error: named limits are replaced by name
limiter.take('acme', { limits: { limit: 1, per: '1m' } });
// @ts-expect-error: the wrapped function keeps its parameters
call(7);
// @ts-expect-error: no such event
limiter.on('denied', () => {});
// @ts-expect-error: only an in-process store answers at once
createLimiter({ limit: 1, per: '1m', namespace: 'n', store: shared }).takeSync('k');
// @ts-expect-error: a window has no burst
createLimiter({ algorithm: 'fixed-window', limit: 1, per: '1m', burst: 2 });
// @ts-expect-error: a quota counts calendar periods
createLimiter({ algorithm: 'quota', limit: 1, per: '30d' });
// @ts-expect-error: a rate needs its period
createLimiter({ limit: 1 });
