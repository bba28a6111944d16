import type { Limit } from './store.js';

/** One instance's part of a limit. `maxCost` stays, so a share always fits one call that the whole limit would. */
export function shareOf(limit: Limit, instances: number): Limit {
  return instances === 1 ? limit : { ...limit, rate: limit.rate / instances, capacity: limit.capacity / instances };
}
