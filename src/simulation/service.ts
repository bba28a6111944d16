import type { Clock } from '../base/clock.js';
import { type Linked, List } from '../base/list.js';
import type { Endpoint, Reply } from './endpoint.js';
import { type Random, SHAPES } from './random.js';
import type { ServiceModel } from './scenario.js';

interface Job extends Linked<Job> {
  readonly cost: number;
  readonly reply: Reply;
}

/** Pools of workers with no bound on their backlog. Like most services, it works on for callers who have left. */
export function modelService(model: ServiceModel, clock: Clock, random: Random): Endpoint {
  const { time, crowding, shards } = model;
  const { draw } = SHAPES[model.shape];
  const workers = model.workers / shards;
  let slowdown = 1;
  for (const change of model.changes) {
    clock.after(change.at, () => {
      slowdown = change.slowdown;
    });
  }

  function createPool(): Endpoint {
    const backlog = new List<Job>();
    let waiting = 0;
    let busy = 0;
    const work = (): void => {
      while (backlog.first !== undefined && busy + backlog.first.cost <= workers) {
        const { cost, reply } = backlog.first;
        backlog.remove(backlog.first);
        waiting--;
        busy += cost;
        clock.after(time * draw(random) * slowdown * (1 + (crowding * waiting) / workers), () => {
          busy -= cost;
          work();
          reply();
        });
      }
    };
    return ({ cost }, reply) => {
      backlog.push({ cost, reply, previous: undefined, next: undefined });
      waiting++;
      work();
    };
  }

  const pools = Array.from({ length: shards }, createPool);
  return (attempt, reply) => (pools[Math.floor(random() * shards)] as Endpoint)(attempt, reply);
}
