// Does the jobs that its parent sends, and tells it how long each took.
import { redisStore } from 'headgate/redis';
import { joinAccount } from './account.js';
import { fastClock } from './fast-clock.js';

const { redisUrl, prefix, url, start, speed } = JSON.parse(process.argv[2]);
const clock = fastClock(start, speed);
const account = joinAccount({ url, store: redisStore({ url: redisUrl, prefix }), clock });

process.on('message', async ({ tenant, ...job }) => {
  const asked = clock.now();
  await account.complete(tenant, job);
  process.send({ tenant, tookMs: clock.now() - asked });
});
process.on('disconnect', () => process.exit());
await account.usage();
process.send('ready');
