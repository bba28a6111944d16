// Measures calls per second through one wrapper, when all is well.
import { median } from './lib/harness.js';

const { contender, inFlight } = JSON.parse(process.argv[2]);
const work = async () => 1;

const contenders = {
  async headgate() {
    const client = (await import('../dist/client/index.js')).createClient();
    return () => client.run(work);
  },
  async 'headgate with a gate'() {
    const gate = (await import('../dist/index.js')).createGate({ concurrency: 1000 });
    const client = (await import('../dist/client/index.js')).createClient({ gate });
    return () => client.run(work);
  },
  async cockatiel() {
    const { bulkhead, ConsecutiveBreaker, circuitBreaker, ExponentialBackoff, handleAll, retry, wrap } = await import(
      'cockatiel'
    );
    const policy = wrap(
      retry(handleAll, { maxAttempts: 3, backoff: new ExponentialBackoff() }),
      circuitBreaker(handleAll, { halfOpenAfter: 5000, breaker: new ConsecutiveBreaker(5) }),
      bulkhead(1000),
    );
    return () => policy.execute(work);
  },
};

const call = await contenders[contender]();
const CALLS = 100_000;
const rates = [];
for (let slice = 0; slice < 9; slice++) {
  const start = performance.now();
  const caller = async () => {
    for (let i = 0; i < CALLS / inFlight; i++) if ((await call()) !== 1) throw new Error('A call lost its result');
  };
  await Promise.all(Array.from({ length: inFlight }, caller));
  rates.push(CALLS / (performance.now() - start) / 1000);
}
console.log(median(rates.slice(2)));
