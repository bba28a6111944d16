import { setTimeout as sleep } from 'node:timers/promises';
import { keepNextTickFast } from '../dist/server/tune-v8.js';

/** Resolves to the CPU time of one tick, in nanoseconds. */
function timeTicks(count) {
  const start = process.cpuUsage();
  return new Promise((resolve) => {
    let left = count;
    const tick = () => (left-- > 0 ? process.nextTick(tick) : resolve((1000 * process.cpuUsage(start).user) / count));
    tick();
  });
}

if (JSON.parse(process.argv[2]).name === 'headgate') keepNextTickFast();
// This is what an idle server goes through: a few ticks, and then full collections that find none pending.
for (let spell = 0; spell < 4; spell++) {
  await timeTicks(20);
  for (let collection = 0; collection < 4; collection++) await sleep(5).then(() => gc());
}
await timeTicks(1e6);
console.log(JSON.stringify(await timeTicks(3e6)));
