// Makes a release write its stored formats: node test/released/record.js BUILT_CHECKOUT OUTPUT_FOLDER
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { startRedis } from '../support/redis.js';
import { EVERY_ALGORITHM, LIMITS, POLICY, REQUESTS, spend, WRITTEN_AT } from './usage.js';

const [checkout, folder] = process.argv.slice(2);
const load = (path) => import(pathToFileURL(resolve(checkout, 'dist', path)));
const save = (name, value) => writeFileSync(resolve(folder, name), `${JSON.stringify(value)}\n`);
const { createLimiter, manualClock, memoryStore } = await load('index.js');
const clock = manualClock(WRITTEN_AT);

const memory = memoryStore();
await spend(createLimiter({ namespace: 'app', limits: LIMITS, store: memory, clock }));
save('snapshot.json', memory.export());

const redis = await startRedis();
const store = (await load('stores/redis/index.js')).redisStore({ url: redis.url, timeout: '20s' });
await spend(createLimiter({ namespace: 'app', limits: LIMITS, store, clock }));
await store.close();
save('redis.json', await dump());

await callService({}, { stateFile: resolve(folder, 'state.txt') });

const api = await start(EVERY_ALGORITHM, { stateFile: resolve(folder, 'state-algorithms.txt') });
const body = JSON.stringify({ rule: 'every', key: 'ann', cost: 10 });
await fetch(`${api.url}/v1/reserve`, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
await api.close();

// The release's script and one of its calls are kept too, so that a test can stand in for an instance that still runs it.
await redis.admin.flushall();
await redis.admin.script('FLUSH');
const sent = [];
const { Redis } = createRequire(resolve(checkout, 'package.json'))('ioredis');
const { callBuffer } = Redis.prototype;
Redis.prototype.callBuffer = function (command, args) {
  sent.push(args);
  return callBuffer.call(this, command, args);
};
await callService({ store: { url: redis.url, timeout: '20s' } });
const [script] = sent.find(([text]) => text.length > 40);
const [, keyCount, ...args] = sent.findLast((call) => call.some((part) => String(part).endsWith(':caller:acme')));
const charge = { keyCount, args: args.map((part) => Buffer.from(part).toString('base64')) };
save('service-on-redis.json', { dumps: await dump(), script, charge });
await redis.stop();

async function dump() {
  const dumps = {};
  for (const key of (await redis.admin.keys('*')).sort())
    dumps[key] = (await redis.admin.dumpBuffer(key)).toString('base64');
  return dumps;
}

async function start(policy, settings) {
  const { policyFile } = await load('policy/schema.js');
  const log = { info() {}, warn() {}, error() {} };
  return (await load('server/serve.js')).serve(policyFile.parse(policy), log, clock, settings);
}

async function callService(sections, settings) {
  const service = await start({ ...POLICY, ...sections }, settings);
  for (const [path, headers] of [...REQUESTS, ...REQUESTS]) {
    await fetch(service.url, {
      headers: { ...headers, 'x-forwarded-uri': path, 'x-forwarded-method': 'GET', 'x-forwarded-for': '192.0.2.1' },
    });
  }
  await service.close();
}
