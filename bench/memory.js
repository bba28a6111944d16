import { fileURLToPath } from 'node:url';
import { compare, inOwnProcess, report } from './lib/harness.js';

const WORKER = fileURLToPath(new URL('memory-worker.js', import.meta.url));
const SYNC = ['takeSync', 'hitlimit', 'limiter'];
const ASYNC = ['take', 'express-rate-limit', 'rate-limiter-flexible'];
const per = '1h';

async function speed(title, contenders, job, rounds) {
  const figures = await compare(contenders, (contender) => inOwnProcess(WORKER, { ...job, contender }).rate, rounds);
  report(title, figures, { unit: 'M/s' });
}

export async function peers() {
  await speed('sync, 10,000 keys', SYNC, { keys: 1e4 }, 5);
  await speed('async, 10,000 keys', ASYNC, { keys: 1e4 }, 5);
  await speed('sync, 1,000,000 keys', SYNC, { keys: 1e6 });
  const size = (contender) => inOwnProcess(WORKER, { keys: 1e6, limit: 100, per: 864e5, sizeOnly: true, contender });
  const sizes = await compare([...SYNC, ...ASYNC.slice(1)], (contender) => size(contender).bytesPerKey, 1);
  report('memory per key at 1,000,000', sizes, { unit: 'B', digits: 0, best: Math.min });
}

export async function shapes() {
  await speed('sync, denied', SYNC, { keys: 1e4, limit: 1, denied: true });
  await speed('async, denied', ASYNC, { keys: 1e4, limit: 1, denied: true });
  await speed('sync, fresh strings', SYNC, { keys: 1e4, fresh: true });
  await speed('async, fresh strings', ASYNC, { keys: 1e4, fresh: true });
  await speed('sync, 36-character keys', SYNC, { keys: 1e4, shape: 'uuid' });
  await speed('sync, fresh 36-character keys', SYNC, { keys: 1e4, shape: 'uuid', fresh: true });
}

export async function algorithms() {
  const each = {
    'token-bucket': { per },
    'sliding-log': { per },
    'sliding-counter': { per },
    'fixed-window': { per },
    'leaky-bucket': { per },
    quota: { per: 'month' },
  };
  const rate = (job) => inOwnProcess(WORKER, { keys: 1e4, contender: 'takeSync', ...job }).rate;
  for (const [algorithm, fields] of Object.entries(each)) {
    const roomy = algorithm === 'leaky-bucket' ? { queue: 1e6 } : {};
    const allowed = rate({ options: { algorithm, limit: 1e6, ...fields, ...roomy } });
    const denied = rate({ options: { algorithm, limit: 1, ...fields }, denied: true });
    console.log(`${algorithm} (M/s): allowed ${allowed.toFixed(1)}, denied ${denied.toFixed(1)}`);
  }
  for (const limit of [10, 1000, 100_000]) {
    const full = rate({ keys: 1, options: { algorithm: 'sliding-log', limit, per: '2s' }, mixed: true });
    console.log(`sliding-log kept full, limit ${limit} (M/s): ${full.toFixed(1)}`);
  }
  const large = {
    'table full, evicting': { keys: 2e6, maxKeys: 1e6, limit: 100, per: 864e5 },
    '10,000,000 keys': { keys: 1e7 },
  };
  for (const [title, job] of Object.entries(large)) console.log(`${title} (M/s): ${rate(job).toFixed(1)}`);
}

/** Times each feature beside one plain token bucket. */
export async function features() {
  const limit = { limit: 1e6, per };
  const quota = { algorithm: 'quota', limit: 1e6, per: 'month' };
  const jobs = {
    'one bucket': {},
    'a listener': { with: 'listener' },
    metrics: { with: 'metrics' },
    'a ban, with one key banned': { with: 'ban', options: { ...limit, ban: '1h' } },
    'a quota': { options: quota },
    'a quota with a record for billing': { options: { ...quota, keep: 13 } },
    'three limits': { options: { limits: { a: limit, b: limit, c: limit } } },
    wait: { contender: 'wait' },
    'reserve and settle': { contender: 'reserve' },
    'reserve and settle, concurrent': { contender: 'reserve', options: { algorithm: 'concurrent', limit: 10 } },
  };
  const measure = (title) => inOwnProcess(WORKER, { keys: 1e4, contender: 'takeSync', ...jobs[title] }).rate;
  const rates = await compare(Object.keys(jobs), measure);
  for (const [title, rate] of Object.entries(rates))
    console.log(`${title} (M/s): ${rate.toFixed(1)}  => ${(rate / rates['one bucket']).toFixed(2)}x`);
}
