import { fileURLToPath } from 'node:url';
import { compare, inOwnProcess, report } from './lib/harness.js';

const WORKER = fileURLToPath(new URL('channel-worker.js', import.meta.url));

const run = (job) => inOwnProcess(WORKER, job);

/** One producer and one consumer, beside the bounded buffers that the platform has. */
export async function channel() {
  for (const capacity of [16, 100_000]) {
    const rates = await compare(['headgate', 'Node stream', 'web stream'], (name) => run({ name, capacity }));
    report(`send and iterate, capacity ${capacity}`, rates, { unit: 'M items/s' });
  }
  report('trySend and credit', { headgate: run({ name: 'credit', capacity: 16 }) }, { unit: 'M items/s' });
}

export async function pacing() {
  report('a limit that never binds', { headgate: run({ name: 'unbound' }) }, { unit: 'M items/s', digits: 2 });
  for (const [rate, burst, chunk] of [
    [1e5, 4096, 100],
    [1e6, 16_384, 65_536],
    [1e9, 2 ** 24, 2 ** 26],
  ]) {
    const share = run({ name: 'bytes', rate, burst, chunk });
    report(`${rate} B/s, burst ${burst}, chunks of ${chunk}`, { headgate: share }, { unit: '% of the set rate' });
  }
}
