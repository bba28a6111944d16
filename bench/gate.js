import { fileURLToPath } from 'node:url';
import { compare, inOwnProcess, report } from './lib/harness.js';

const WORKER = fileURLToPath(new URL('gate-worker.js', import.meta.url));
const PEERS = ['cockatiel', 'p-limit', 'p-queue'];

async function speed(title, contenders, job, rounds) {
  const rates = await compare(contenders, (contender) => inOwnProcess(WORKER, { ...job, contender }), rounds);
  report(title, rates, { unit: 'M/s', digits: 2 });
}

export async function gate() {
  await speed('1,000 waiting on 16 slots', ['headgate', ...PEERS], { waiting: 1000 }, 5);
  await speed('none waiting', ['headgate', ...PEERS], { waiting: 0 });
  await speed('1,000 waiting', ['headgate, adaptive'], { waiting: 1000 });
  await speed('none waiting', ['headgate, adaptive'], { waiting: 0 });
  await speed('refusals', ['refusing'], { waiting: 0 });
}

export async function gateDepth() {
  await speed('10,000 waiting', ['headgate', ...PEERS], { waiting: 10_000 }, 1);
  await speed('100,000 waiting', ['headgate', ...PEERS], { waiting: 100_000, calls: 400_000 }, 1);
}
