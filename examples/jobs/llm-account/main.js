// Four workers share an LLM account for three minutes, and one is killed half way. Time runs SPEED times too fast,
// by default 5, and so does any delay of this machine's.
//
//   node examples/jobs/llm-account/main.js redis://127.0.0.1:6379 [SPEED]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { fastClock } from './fast-clock.js';
import { createProvider } from './provider.js';

const [redisUrl, speed = 5] = process.argv.slice(2);
if (redisUrl === undefined || !(speed > 0)) throw new Error('Use: node main.js REDIS_URL [SPEED]');
const start = Date.now();
const clock = fastClock(start, Number(speed));
const provider = createProvider(clock);

const server = createServer(async (request, response) => {
  // A worker may die while it sends.
  const job = await json(request).catch(() => undefined);
  if (job === undefined) return;
  const answer = await provider.answer(job);
  response.writeHead(answer.status, [...answer.headers].flat()).end(await answer.text());
});
await once(server.listen(0, '127.0.0.1'), 'listening');

// Each run has its own time, and so its own keys.
const url = `http://127.0.0.1:${server.address().port}`;
const settings = JSON.stringify({ redisUrl, prefix: `llm-example-${start}`, url, start, speed: Number(speed) });
const workers = Array.from({ length: 4 }, () => fork(new URL('worker.js', import.meta.url), [settings]));
await Promise.all(workers.map((worker) => once(worker, 'message')));

const took = { large: [], small: [] };
const from = clock.now();
for (const worker of workers) {
  worker.on('message', ({ tenant, tookMs }) => took[tenant].push(tookMs));
  for (let i = 0; i < 150; i++) worker.send({ tenant: 'large', prompt: 'word'.repeat(400), maxTokens: 600 });
}
for (let turn = 0; turn < 12; turn++) {
  if (turn === 6) {
    workers.pop().kill('SIGKILL');
    console.log('Killed a worker.');
  }
  workers[turn % workers.length].send({ tenant: 'small', prompt: 'word'.repeat(100), maxTokens: 200 });
  await new Promise((resolve) => clock.after(15_000, resolve));
}

const { refused, use } = provider.report(from, clock.now());
const longest = Math.max(0, ...took.small) / 1000;
console.log(`The provider sent ${refused} refusals, and ${(100 * use).toFixed(1)}% of the account was used.`);
console.log(`The small tenant had ${took.small.length} of 12 answers, the slowest in ${longest.toFixed(1)} s.`);
console.log(`The large tenant had ${took.large.length} of 600.`);
for (const worker of workers) worker.kill();
server.close().closeAllConnections();
