import type { GateOptions, Priority } from '../backpressure/gate/index.js';
import type { LimitOptions } from '../limiter/limit-options.js';
import { type LatencyShape, SHAPES } from './random.js';

/** Times are in milliseconds throughout. */
export interface Scenario {
  readonly name: string;
  readonly description: string;
  readonly duration: number;
  readonly service: ServiceModel;
  readonly clients: readonly Traffic[];
  /** How many services a call passes, the modelled one last. Each calls the next as its client does. Default 1. */
  readonly chain?: number;
  readonly gate: GateOptions;
  /** Applied per client, before the gate. */
  readonly limiter?: LimitOptions | undefined;
}

export const SCHEDULES = ['fifo', 'shared'] as const;

export interface ServiceModel {
  /** It is `Infinity` for a service with no limit to its capacity. */
  readonly workers: number;
  /** The mean time of a call. */
  readonly time: number;
  readonly shape: LatencyShape;
  /** Calls beyond the workers wait in order (`fifo`, the default), or all run at once and more slowly (`shared`). */
  readonly schedule?: (typeof SCHEDULES)[number] | undefined;
  /** The workers are split into this many pools, and each call goes to one by chance. */
  readonly shards: number;
  /** Each excess call per worker makes work slower by this part. */
  readonly crowding: number;
  /** A pool refuses a call when it already has this many beyond its workers. By default it refuses none. */
  readonly backlog?: number | undefined;
  readonly changes: readonly Change[];
}

/** From `at` on, calls take `slowdown` times their usual time, and the service has this many `workers`. */
export interface Change {
  readonly at: number;
  readonly slowdown?: number | undefined;
  readonly workers?: number | undefined;
}

/** One client's calls. Those of `rate`, `burst` and `loops` add up. */
export interface Traffic {
  readonly name: string;
  /** This many calls a second arrive by chance, however the service is doing. */
  readonly rate: number;
  /** The rate moves evenly to this one, which it reaches at `until`. */
  readonly rampTo?: number | undefined;
  /** This many calls arrive together at `from`, and again at each multiple of `every`. */
  readonly burst?: number | undefined;
  readonly every?: number | undefined;
  /** This many callers each make their next call when the last has ended. */
  readonly loops?: number | undefined;
  readonly from: number;
  readonly until: number;
  readonly priority: Priority;
  /** How many workers a call takes. */
  readonly cost: number;
  /** It is `Infinity` for a client that never gives up. */
  readonly timeout: number;
  readonly retries: number;
  /** The mean time and the shape of these calls, where they differ from the service's. */
  readonly time?: number | undefined;
  readonly shape?: LatencyShape | undefined;
  /** It is false for calls that only wait, as long polls do. The service's changes do not affect those. */
  readonly usesWorker?: boolean | undefined;
  /** The service answers each of these calls as if it were overloaded. */
  readonly fails?: boolean | undefined;
}

export function unloadedP99({ time, shape }: Pick<ServiceModel, 'time' | 'shape'>): number {
  return time * SHAPES[shape].p99;
}

/** Calls a second, of cost 1, with every worker busy and none slowed. */
export function fullRate({ workers, time }: ServiceModel): number {
  return (1000 * workers) / time;
}
