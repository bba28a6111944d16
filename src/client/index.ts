import type {
  BreakerOptions,
  Client,
  ClientOptions,
  CommonOptions,
  RetryOptions,
  Runner,
  ThrottleOptions,
} from './api.js';
import { ClientEngine } from './engine.js';
import { createFetch } from './fetch.js';
import { readSettings } from './settings.js';

export type * from './api.js';

/**
 * A caller that makes things better when a server says no: it paces itself, retries what is safe within a budget,
 * and holds back from a server that is failing.
 *
 * @example
 * const client = createClient();
 * const response = await client.fetch('https://api.example.com/orders');
 */
export function createClient(options: ClientOptions = {}): Client {
  const engine = new ClientEngine(readSettings(options));
  return { ...engine.runner(), fetch: createFetch(engine, options) };
}

/** Makes a client that only retries. To ask for them is to say that the work is safe to repeat, so any failure is retried. */
export function createRetry(options: RetryOptions & CommonOptions = {}): Runner {
  return alone('retry', options).runner({ idempotent: true });
}

/** Makes a client that only throttles. */
export function createThrottle(options: ThrottleOptions & CommonOptions = {}): Runner {
  return alone('throttle', options).runner();
}

/** Makes a client that is only a circuit breaker. */
export function createBreaker(options: BreakerOptions & CommonOptions = {}): Runner {
  return alone('breaker', options).runner();
}

function alone(part: 'retry' | 'throttle' | 'breaker', { clock, random, ...own }: CommonOptions): ClientEngine {
  return new ClientEngine(readSettings({ retry: false, throttle: false, breaker: false, [part]: own, clock, random }));
}
