// One instance of a fleet, in a process of its own. It takes its orders over IPC.
import { createLimiter } from '../../dist/index.js';
import { redisStore } from '../../dist/stores/redis/index.js';

const { target, skewMs = 0 } = JSON.parse(process.argv[2]);
const realNow = Date.now;
Date.now = () => realNow() + skewMs;
const store = redisStore({ ...target, timeout: '20s', connectTimeout: '20s' });

process.on('message', async ({ options, calls }) => {
  const limiter = createLimiter({ ...options, store });
  let allowed = 0;
  let left = calls;
  const caller = async () => {
    while (left-- > 0) {
      const decision = await limiter.reserve('k');
      if (decision.degraded) throw new Error('A decision was degraded');
      if (decision.allowed) allowed++;
    }
  };
  await Promise.all(Array.from({ length: 20 }, caller));
  process.send(allowed);
});
process.send('ready');
