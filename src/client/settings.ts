import { PromiseGate } from '../backpressure/gate/index.js';
import { type Clock, readClock, systemClock } from '../base/clock.js';
import { readDuration, readPositiveDuration } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import { checkFields, readCount, readOptionalFunction } from '../base/options.js';
import type { Limiter } from '../limiter/api.js';
import type { BreakerOptions, ClientOptions, RetryOptions, ThrottleOptions } from './api.js';
import type { BreakerSettings } from './breaker.js';
import type { RetrySettings } from './retries.js';
import type { ThrottleSettings } from './throttle.js';

export interface ClientSettings {
  readonly retry: RetrySettings;
  readonly throttle: ThrottleSettings | undefined;
  readonly breaker: BreakerSettings | undefined;
  readonly limiter: Limiter | undefined;
  readonly gate: PromiseGate | undefined;
  readonly clock: Clock;
  readonly random: () => number;
}

const FUNCTIONS = ['fetch', 'key', 'limiterKey', 'random'] as const;

export function readSettings(options: ClientOptions): ClientSettings {
  checkFields('createClient()', options, ['retry', 'throttle', 'breaker', 'limiter', 'gate', 'clock', ...FUNCTIONS]);
  const { retry = {}, throttle = {}, breaker = {}, limiter, gate, clock, random = Math.random } = options;
  for (const field of FUNCTIONS) readOptionalFunction(field, options[field]);
  if (limiter !== undefined && typeof limiter?.reserve !== 'function')
    throw invalid('limiter', limiter, 'use createLimiter()');
  if (gate !== undefined && !(gate instanceof PromiseGate)) throw invalid('gate', gate, 'use createGate()');
  return {
    retry: readRetry(retry === false ? { attempts: 1 } : retry),
    throttle: throttle === false ? undefined : readThrottle(throttle),
    breaker: breaker === false ? undefined : readBreaker(breaker),
    limiter,
    gate,
    clock: clock === undefined ? systemClock : readClock(clock),
    random,
  };
}

function readRetry(options: RetryOptions): RetrySettings {
  checkFields('retry', options, ['attempts', 'baseDelay', 'maxDelay', 'deadline', 'budget', 'floor']);
  const { attempts = 4, baseDelay = 200, maxDelay = 10_000, deadline, budget = 0.1, floor = 10 } = options;
  return {
    attempts: readCount('retry.attempts', attempts, 1),
    baseDelay: readDuration('retry.baseDelay', baseDelay),
    maxDelay: readDuration('retry.maxDelay', maxDelay),
    deadline: deadline === undefined ? Infinity : readPositiveDuration('retry.deadline', deadline),
    budget: readAtLeast('retry.budget', budget, 0),
    floor: readCount('retry.floor', floor, 0),
  };
}

function readThrottle(options: ThrottleOptions): ThrottleSettings {
  checkFields('throttle', options, ['k', 'window']);
  return {
    k: readAtLeast('throttle.k', options.k ?? 2, 1),
    window: readPositiveDuration('throttle.window', options.window ?? 120_000),
  };
}

function readBreaker(options: BreakerOptions): BreakerSettings {
  checkFields('breaker', options, ['interval', 'failures', 'cooldown', 'trials']);
  const { interval = 5000, failures = 5, cooldown = 5000, trials = 2 } = options;
  return {
    interval: readDuration('breaker.interval', interval),
    failures: readCount('breaker.failures', failures, 1),
    cooldown: readPositiveDuration('breaker.cooldown', cooldown),
    trials: readCount('breaker.trials', trials, 1),
  };
}

function readAtLeast(field: string, value: unknown, least: number): number {
  if (typeof value === 'number' && value >= least && value < Infinity) return value;
  throw invalid(field, value, `use a number, ${least} or more`);
}
