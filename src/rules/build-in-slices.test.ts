import { expect, test } from 'vitest';
import { buildRuleSetInSlices } from './build-in-slices.js';
import { readRateLimitOptions } from './schema/policy.js';

test('lets other work run while it builds thousands of routes, rules and callers', async () => {
  const names = Array.from({ length: 3000 }, (_, number) => `t${number}`);
  const policy = readRateLimitOptions({
    policy: {
      routes: names.map((name) => ({ name, path: [`/${name}/**`] })),
      callers: Object.fromEntries(names.map((name) => [name, { apiKeys: `key-${name}` }])),
      rules: names.map((name) => ({ name, match: { route: name, caller: name }, limit: 1, per: '1h' })),
    },
  });
  let hasRun = false;
  setImmediate(() => {
    hasRun = true;
  });
  const { pipeline } = await buildRuleSetInSlices(policy, { warn() {} });
  expect(hasRun).toBe(true);
  const header = (name) => (name === 'x-api-key' ? 'key-t2999' : undefined);
  const judge = () => pipeline.judge({ method: 'GET', target: '/t2999/a', peer: '192.0.2.1', header });
  expect([judge().info, judge().info]).toMatchObject([{ rule: 't2999', allowed: true }, { allowed: false }]);
});
