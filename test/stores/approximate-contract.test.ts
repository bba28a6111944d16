import { afterAll, beforeAll, describe } from 'vitest';
import { gossipStore } from '../../src/stores/gossip/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { storeContract } from '../limiter/contract.js';
import { REDIS, startRedis } from '../support/redis.js';
import { PATIENT } from './support.js';

describe.skipIf(!REDIS)('leases', () => {
  let redis;
  let store;
  beforeAll(async () => {
    redis = await startRedis();
    store = redisStore({ url: redis.url, mode: 'lease', ...PATIENT });
  });
  afterAll(async () => {
    await store.close();
    await redis.stop();
  });
  storeContract('leases', () => store, { approximate: true });
});

describe('gossip', () => {
  const store = gossipStore({ listen: '127.0.0.1:0', peers: [], secret: 'a secret that only tests know' });
  afterAll(() => store.close());
  storeContract('gossip', () => store, { approximate: true });
});
