import { bulkhead } from 'cockatiel';
import pLimit from 'p-limit';
import PQueue from 'p-queue';
import { createGate } from '../dist/index.js';

const { contender, waiting, slots = 16, calls = 500_000 } = JSON.parse(process.argv[2]);

function runOn(gate) {
  return (work) => gate.run(work);
}

const contenders = {
  headgate: () => runOn(createGate({ concurrency: slots, queue: waiting })),
  'headgate, adaptive': () => runOn(createGate({ concurrency: { max: slots }, queue: waiting + slots })),
  refusing() {
    const gate = createGate({ concurrency: 1, queue: 0 });
    gate.acquire();
    return (work) => gate.run(work).catch(() => {});
  },
  cockatiel() {
    const policy = bulkhead(slots, waiting + slots);
    return (work) => policy.execute(work);
  },
  'p-limit': () => pLimit(slots),
  'p-queue'() {
    const queue = new PQueue({ concurrency: slots });
    return (work) => queue.add(work);
  },
};

const work = async () => {};

/** Each caller calls again when its call ends, so that the queue keeps its length. */
async function callsPerMicrosecond(run, count) {
  let left = count;
  const caller = async () => {
    while (left-- > 0) await run(work);
  };
  const start = performance.now();
  await Promise.all(Array.from({ length: waiting + slots }, caller));
  return count / (performance.now() - start) / 1000;
}

const run = contenders[contender]();
await callsPerMicrosecond(run, calls / 4);
console.log(await callsPerMicrosecond(run, calls));
