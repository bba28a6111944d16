// Runs the programs of the guides as they are shown, on other ports.
import { execFile } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/adapters/node.js';
import { clientOf, times } from '../http/site.js';
import { run, startServing, tempFolder, writePolicy } from '../support/command.js';
import { call, httpServer } from '../support/http.js';
import { freePort, kill, start, untilListening } from '../support/processes.js';
import { startWorker } from '../support/workerd.js';
import { blocks } from './manual.js';

const firstIn = (guide, language) => blocks(language).find(({ file }) => file === `docs/guides/${guide}.md`).code;

/** Saves a guide's program in a project that has Headgate and Express, and returns its path. */
function save(guide, port) {
  const code = firstIn(guide, 'js').replace('3000', port);
  const folder = tempFolder({ 'main.mjs': code, 'node_modules/.keep': '' });
  symlinkSync(resolve('.'), join(folder, 'node_modules/headgate'));
  symlinkSync(resolve('node_modules/express'), join(folder, 'node_modules/express'));
  return join(folder, 'main.mjs');
}

async function startApp(guide) {
  const port = await freePort();
  const child = start(process.execPath, [save(guide, port)], { stdio: 'ignore' });
  onTestFinished(() => kill(child));
  await untilListening(port, guide);
  return clientOf(`http://127.0.0.1:${port}`);
}

test('protect a Node API', async () => {
  const app = await startApp('node-api');
  expect(await app.statuses(...times(4, '/reports'), '/orders')).toEqual([200, 200, 200, 429, 200]);
});

test('survive overload', async () => {
  const app = await startApp('overload');
  const burst = await Promise.all(times(20, { path: '/search' }).map(app.call));
  expect(burst.map(({ status }) => status)).toEqual(times(20, 200));
  expect((await run(firstIn('overload', 'sh').trim().split(' ').slice(2))).code).toBe(0);
});

test('call a limited API', async () => {
  let failuresLeft = 45;
  const served = new Set();
  const url = await httpServer(
    rateLimit({ limit: 20, per: '1s' }, (request, response) => {
      if (failuresLeft-- > 0) response.writeHead(502).end();
      else response.end(`${served.add(request.url).size}`);
    }),
  );
  const { stdout } = await promisify(execFile)(process.execPath, [save('call-an-api', new URL(url).port)]);
  expect([stdout, served.size]).toEqual(['Copied 30 orders.\n', 30]);
}, 120_000);

test.each([
  [401, {}],
  [429, { 'Retry-After': '3600' }],
])('the job that calls a limited API stops at a %d', async (status, headers) => {
  const url = await httpServer((_request, response) => response.writeHead(status, headers).end('{}'));
  const job = promisify(execFile)(process.execPath, [save('call-an-api', new URL(url).port)]);
  await expect(job).rejects.toMatchObject({ code: 1, stdout: '' });
});

test('limit on the edge', async () => {
  const [{ name, class_name: className }] = JSON.parse(firstIn('edge', 'json')).durable_objects.bindings;
  const durableObjects = { [name]: { className, useSQLite: true } };
  const worker = await startWorker(pathToFileURL(save('edge')), { durableObjects });
  onTestFinished(() => worker.stop());
  expect(await clientOf(worker.url.origin).statuses(...times(6, '/'))).toEqual([...times(5, 200), 429]);
});

test('deploy the gateway', async () => {
  const upstream = await httpServer((_request, response) => response.end());
  const policy = firstIn('deploy', 'yaml').replace('http://127.0.0.1:3000', upstream).replace('0.0.0.0:9091', '0');
  const { url, urlOf, printed } = await startServing([writePolicy(policy)]);
  expect(await clientOf(url).statuses('/orders', '/internal/users')).toEqual([200, 403]);
  expect((await call(await urlOf('health'), { path: '/readyz' })).status).toBe(200);
  await printed(/"path":"\/orders","status":200/);
});
