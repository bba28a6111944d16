// `headgate replay` as a user runs it, from the start of the process to its end.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const USAGE = new URL('./replay-usage.js', import.meta.url).href;

const POLICIES = {
  'one rule': [{ name: 'site', limit: 120, per: '1m' }],
  'three rules': [
    { name: 'site', limit: 120, per: '1m' },
    { name: 'api', match: { path: '/api/**' }, algorithm: 'sliding-counter', limit: 60, per: '1m' },
    {
      name: 'login',
      match: { path: '/login', method: 'POST' },
      algorithm: 'sliding-log',
      limit: 5,
      per: '15m',
      chargeOn: 401,
    },
  ],
  'by API key': [{ name: 'keys', key: 'header:x-api-key', limit: 120, per: '1m' }],
};

const USUAL = { lines: 1e6, callers: 20_000 };
const BOTH = ['one rule', 'three rules'];

export async function replay() {
  await measure('combined, 1M lines', USUAL, BOTH);
  await measure('combined, 10M lines', { ...USUAL, lines: 1e7 }, BOTH);
}

export async function replayShapes() {
  await measure('combined, gzip', { ...USUAL, gzip: true });
  await measure('combined, shuffled', { ...USUAL, shuffled: true });
  await measure('combined, all IPv6', { ...USUAL, ipv6: 1 });
  await measure('combined, even callers', { ...USUAL, callers: 500_000, even: true });
  await measure('nginx JSON', { ...USUAL, format: 'nginx' }, ['one rule', 'by API key']);
  await measure('Caddy JSON', { ...USUAL, format: 'caddy' });
  await measure('AWS load balancer', { ...USUAL, format: 'alb' });
}

async function measure(title, shape, policies = ['one rule']) {
  const { writeLog } = await import('./replay-logs.js');
  const folder = mkdtempSync(join(tmpdir(), 'headgate-'));
  const [log, policy] = ['access.log', 'policy.json'].map((name) => join(folder, name));
  try {
    await writeLog(log, shape);
    for (const name of policies) {
      writeFileSync(policy, JSON.stringify({ rules: POLICIES[name] }));
      const start = performance.now();
      const run = spawnSync(process.execPath, ['--import', USAGE, MAIN, 'replay', policy, log, '--json']);
      const seconds = (performance.now() - start) / 1000;
      if (run.status !== 0) throw new Error(`The replay failed: ${run.stderr}`);
      const { requests, denied, rules } = JSON.parse(run.stdout);
      if (requests !== shape.lines) throw new Error(`Only ${requests} of ${shape.lines} lines were replayed`);
      const figures = [
        `${Math.round(requests / seconds / 1000)}k lines/s`,
        `${Math.round(JSON.parse(run.stderr).maxRSS / 1024)} MB at most`,
        `${rules[0].callers} callers`,
        `${Math.round((100 * denied) / requests)}% refused`,
      ];
      console.log(`${title}, ${name}: ${figures.join(', ')}`);
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
}
