// Loaded ahead of each process under soak. At SIGUSR2 it writes down what the process holds.
import { createHook } from 'node:async_hooks';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { getHeapCodeStatistics } from 'node:v8';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  // By a hook, since Node's list of active resources leaves out background timers.
  const timers = new Set();
  createHook({
    init: (id, type) => type === 'Timeout' && timers.add(id),
    destroy: (id) => timers.delete(id),
  }).enable();

  process.on('SIGUSR2', async () => {
    // What one collection finalizes, the next one frees.
    for (let pass = 0; pass < 2; pass++) await new Promise(setImmediate).then(() => globalThis.gc());
    const { heapUsed, external, rss } = process.memoryUsage();
    const { user, system } = process.cpuUsage();
    // At this pace V8 goes on compiling for all of the ten minutes, which is no leak.
    const { code_and_metadata_size: code, bytecode_and_metadata_size: bytecode } = getHeapCodeStatistics();
    const census = {
      heap: (heapUsed + external - code - bytecode) / 2 ** 20,
      rss: rss / 2 ** 20,
      descriptors: readdirSync('/dev/fd').length,
      timers: timers.size,
      cpuSeconds: (user + system) / 1e6,
    };
    writeFileSync(join(process.env.SOAK_FOLDER, `${process.pid}.json`), JSON.stringify(census));
  });
}
