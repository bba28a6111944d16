import type { Clock } from '../base/clock.js';
import type { Callee, Job } from './endpoint.js';
import { FifoPool, type Pool, SharedPool } from './pools.js';
import type { Random } from './random.js';
import type { ServiceModel } from './scenario.js';

const UNAVAILABLE = { retryAfterMs: 0 };

/** Like most real services, this one works on for callers who have left. */
export function modelService(model: ServiceModel, clock: Clock, random: Random): Callee<Job> {
  const { crowding, shards, backlog = Infinity } = model;
  let { workers } = model;
  const PoolKind = model.schedule === 'shared' ? SharedPool : FifoPool;
  const pools = Array.from({ length: shards }, () => new PoolKind(workers / shards, crowding, clock));
  let slowdown = 1;
  for (const change of model.changes) {
    clock.after(change.at, () => {
      slowdown = change.slowdown ?? slowdown;
      workers = change.workers ?? workers;
      for (const pool of pools) pool.change(workers / shards, slowdown);
    });
  }

  return ({ workMs, cost, usesWorker, fails }, reply) => {
    const done = (): void => reply(fails ? UNAVAILABLE : undefined);
    const pool = pools[Math.floor(random() * shards)] as Pool;
    if (!usesWorker) clock.after(workMs, done);
    else if (pool.excess >= backlog) clock.after(0, () => reply(UNAVAILABLE));
    else pool.add(workMs, cost, done);
  };
}
