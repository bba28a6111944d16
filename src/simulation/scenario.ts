import type { GateOptions, Priority } from '../backpressure/gate/index.js';
import type { LimitOptions } from '../limiter/limit-options.js';
import { SHAPES, type Shape } from './random.js';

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

export interface ServiceModel {
  readonly workers: number;
  /** The mean time of a call. */
  readonly time: number;
  readonly shape: Shape;
  /** The workers are split into this many pools, and each call goes to one by chance. */
  readonly shards: number;
  /** Each waiting call per worker makes work slower by this part. */
  readonly crowding: number;
  /** From `at` on, calls take `slowdown` times their usual time. */
  readonly changes: readonly { readonly at: number; readonly slowdown: number }[];
}

/** Calls that arrive by chance at a steady rate, however the service is doing. */
export interface Traffic {
  readonly name: string;
  /** Calls a second. */
  readonly rate: number;
  readonly from: number;
  readonly until: number;
  readonly priority: Priority;
  /** How many workers a call takes. */
  readonly cost: number;
  readonly timeout: number;
  readonly retries: number;
}

export function unloadedP99({ time, shape }: Pick<ServiceModel, 'time' | 'shape'>): number {
  return time * SHAPES[shape].p99;
}

/** Calls a second, of cost 1, with every worker busy and none slowed. */
export function fullRate({ workers, time }: ServiceModel): number {
  return (1000 * workers) / time;
}
