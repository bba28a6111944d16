import { fileURLToPath } from 'node:url';
import { freePort } from '../test/support/processes.js';
import { startCluster, startRedis } from '../test/support/redis.js';
import { inOwnProcess, median, report } from './lib/harness.js';

export { accuracy, faults } from './store-errors.js';

const WORKER = fileURLToPath(new URL('redis-worker.js', import.meta.url));
const PEERS = ['rate-limit-redis', 'rate-limiter-flexible'];

/** Medians of three rounds, in which the contenders take turns. A peer counts at its faster setting. */
function race(job, peers = PEERS) {
  const entrants = [
    { contender: 'headgate' },
    ...peers.flatMap((contender) => [false, true].map((pipelining) => ({ contender, pipelining }))),
  ];
  const rounds = [0, 1, 2].map(() => entrants.map((entrant) => inOwnProcess(WORKER, { ...job, ...entrant })));
  const results = {};
  for (const [i, { contender }] of entrants.entries()) {
    const middle = (field) => median(rounds.map((round) => round[i][field]));
    const result = { rate: middle('rate'), cpu: middle('cpu'), bytesPerKey: middle('bytesPerKey') };
    if (!(results[contender]?.rate > result.rate)) results[contender] = result;
  }
  return (figure) => Object.fromEntries(Object.entries(results).map(([name, result]) => [name, figure(result)]));
}

const rate = (result) => result.rate;
const SPEED = { unit: 'k/s', digits: 0 };

export async function redis() {
  const server = await startRedis();
  const urls = [server.url];
  const spread = race({ urls, keys: 1e4 });
  report('256 in flight, 10,000 keys', spread(rate), SPEED);
  report(
    '  Redis CPU per decision',
    spread(({ cpu }) => cpu),
    { unit: 'µs', best: Math.min },
  );
  report(
    '  Redis memory per key',
    spread(({ bytesPerKey }) => bytesPerKey),
    { unit: 'B', digits: 0, best: Math.min },
  );
  const hot = race({ urls, keys: 1 })(rate);
  report('256 in flight, one key', hot, SPEED);
  const leased = [1, 10].map((keys) => inOwnProcess(WORKER, { urls, keys, contender: 'headgate', mode: 'lease' }).rate);
  report('lease, one hot key', { ...hot, headgate: leased[0] }, SPEED);
  report('lease, ten hot keys', { ...hot, headgate: leased[1] }, SPEED);
  report(
    'one call at a time',
    race({ urls, keys: 1e4, inFlight: 1 })((result) => 1000 / result.rate),
    { unit: 'µs', digits: 0, best: Math.min },
  );
  report('three limits per decision', race({ urls, keys: 1e4, limits: 3 })(rate), SPEED);
  await server.stop();
}

export async function redisAlgorithms() {
  const server = await startRedis();
  const rated = { limit: 10_000, per: '1d' };
  const each = {
    'token-bucket': rated,
    'sliding-log': rated,
    'sliding-counter': rated,
    'fixed-window': rated,
    'leaky-bucket': { ...rated, queue: 10_000 },
    quota: { limit: 10_000, per: 'month' },
    concurrent: { limit: 100 },
  };
  const print = (title, job) => {
    const { rate, cpu, bytesPerKey } = inOwnProcess(WORKER, {
      urls: [server.url],
      keys: 1e4,
      contender: 'headgate',
      ...job,
    });
    console.log(
      `${title}: ${rate.toFixed(0)} k/s, ${cpu.toFixed(1)} µs of Redis CPU, ${bytesPerKey.toFixed(0)} B per key`,
    );
  };
  for (const [algorithm, fields] of Object.entries(each)) print(algorithm, { options: { algorithm, ...fields } });
  print('lease, 10,000 keys', { mode: 'lease' });
  print('gossip, 10,000 keys', { contender: 'gossip', peers: [`${await freePort()}`, `${await freePort()}`] });
  await server.stop();
}

export async function cluster() {
  const { urls, stop } = await startCluster();
  report(
    'three masters, 256 in flight, 10,000 keys',
    race({ urls, keys: 1e4 }, ['rate-limiter-flexible'])(rate),
    SPEED,
  );
  await stop();
}
