// Runs the drill on a Redis of its own, and prints what each step saw. It takes about half a minute.
//
//   node examples/jobs/paid-plans/main.js [PATH_OF_REDIS_SERVER]
import { drill } from './drill.js';

for await (const [step, seen] of drill(process.argv[2] ?? 'redis-server')) console.log(step, seen);
