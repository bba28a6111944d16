import { expect, onTestFinished, test } from 'vitest';
import { run, startServing, writePolicy } from '../support/command.js';
import { call, httpServer } from '../support/http.js';
import { POSTGRES, startPostgres } from '../support/postgres.js';
import { blocks } from './manual.js';

const inGuide = (language) => blocks(language).filter(({ file }) => file === 'docs/guides/paid-api.md');

test.skipIf(!POSTGRES)('the guide to a paid API works from start to finish', async () => {
  const database = await startPostgres();
  onTestFinished(() => database.stop());
  await database.query(inGuide('sql')[0].code);
  const upstream = await httpServer((request, response) => response.end(JSON.stringify(request.headers)));
  const policy = inGuide('yaml')[0]
    .code.replaceAll(/postgres:\/\/\S+/g, database.url)
    .replace(/^store: (.*)/m, 'store: { url: "$1", timeout: 20s }')
    .replace('http://127.0.0.1:3000', upstream)
    .replace(':9090', ':0');
  const { url, urlOf } = await startServing([writePolicy(policy)]);
  const env = { HEADGATE_ADMIN_URL: await urlOf('admin') };
  const get = (path = '/orders') => call(url, { path, headers: { 'X-API-Key': 'try-this-key' } });
  const shown = (name) => {
    const { code } = inGuide('sh').find(({ code }) => code.startsWith(`npx headgate ${name}`));
    return run(code.trim().replace(' --period 2027-01', '').split(' ').slice(2), env);
  };

  const { headers, text } = await get();
  expect([headers['x-quota-remaining'], JSON.parse(text)['x-forwarded-caller']]).toEqual(['999', 'acme']);
  expect(text).not.toContain('try-this-key');
  expect((await call(url)).status).toBe(401);
  await shown('grant');
  expect(JSON.parse((await get('/v1/usage')).text).quotas).toMatchObject([{ allowance: 6000, used: 1 }]);
  await database.query('update api_keys set revoked = true');
  await shown('invalidate');
  expect((await get()).status).toBe(401);
  expect((await shown('usage')).stdout).toMatch(/^acme,api,monthly,.*,6000,1,0\r?$/m);

  for (const [text, revoked, status] of [
    ['try-this-key', false, 200],
    ['caller:acme', true, 401],
  ]) {
    await database.query(`update api_keys set revoked = ${revoked}`);
    await run(['invalidate', text], env);
    expect((await get()).status).toBe(status);
  }
  expect(JSON.stringify(await run(['inspect', 'api', 'acme'], env))).toContain('has not looked this caller up');
  expect((await run(['grant', 'api', 'acme', '1,000'], env)).stderr).toContain('write it with no comma');
});
