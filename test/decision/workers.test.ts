// The built command with several workers, where one call and the next come to different processes.

import { join } from 'node:path';
import { expect, test } from 'vitest';
import { start, tempFolder, writePolicy } from '../support/command.js';
import { call, eventually } from '../support/http.js';
import { apiClient } from './api-client.js';
import { descriptor, envoyClient } from './support.js';

const limitsOf = (requests_per_unit) => ({
  domain: 'site',
  descriptors: [{ key: 'user', rate_limit: { algorithm: 'sliding-log', unit: 'hour', requests_per_unit } }],
});

test('workers share every limit and every reservation, follow the Envoy files, and stop cleanly', async () => {
  const folder = tempFolder({
    'config/site.yaml': limitsOf(10),
    'policy.yaml': {
      rules: [
        { name: 'site', limit: 10, per: '1h' },
        { name: 'jobs', algorithm: 'concurrent', limit: 1, ttl: '10m' },
      ],
      envoy: { listen: 0, httpListen: 0, config: 'config' },
      forwardAuth: { listen: 0, rules: 'site' },
      api: { listen: 0 },
    },
  });
  const { child, printed, ended } = start(['serve', join(folder, 'policy.yaml'), '--workers', '2']);
  const urlOf = (listener) => printed(new RegExp(`(?<="listener":"${listener}","url":")[^"]+`));
  const [grpc, http, forwardAuth, apiUrl] = await Promise.all(['envoy', 'envoyHttp', 'forwardAuth', 'api'].map(urlOf));
  const passed = async (count, passes) =>
    (await Promise.all(Array.from({ length: count }, passes))).filter(Boolean).length;

  const request = { domain: 'site', descriptors: [descriptor('user=a')] };
  const overGrpc = async () => (await envoyClient(grpc)(request)).overall_code === 'OK';
  const overHttp = async () =>
    (await call(http, { method: 'POST', path: '/json', body: JSON.stringify(request) })).status === 200;
  expect(await passed(30, (_, index) => (index % 2 ? overGrpc() : overHttp()))).toBe(10);
  writePolicy(limitsOf(15), join(folder, 'config/site.yaml'));
  await eventually(async () => expect(await overHttp()).toBe(true));
  await printed(/The policy was reloaded/);
  expect(await passed(10, overHttp)).toBe(4);

  const headers = { 'X-Forwarded-Method': 'GET', 'X-Forwarded-Uri': '/', 'X-Forwarded-For': '192.0.2.1' };
  expect(await passed(30, async () => (await call(forwardAuth, { headers })).status === 200)).toBe(10);

  // Each call has a connection of its own, and the workers take connections in turn.
  const api = apiClient(apiUrl);
  for (let round = 0; round < 3; round++) {
    const { reservation } = await api.reserve({ rule: 'jobs', key: 'a' });
    expect(await api.renew({ reservation })).toEqual({ renewWithinMs: 600_000 });
    expect(await api.reserve({ rule: 'jobs', key: 'a' })).toMatchObject({ allowed: false });
    expect(await passed(8, async () => (await api.settle({ reservation })).settled)).toBe(1);
  }

  child.kill('SIGTERM');
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
});
