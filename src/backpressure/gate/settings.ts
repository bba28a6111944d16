import { type Clock, readClock, systemClock, TIMERS_END_WITH_REQUEST } from '../../base/clock.js';
import { readDuration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { checkFields, isRecord, readCount, readPositive } from '../../base/options.js';
import type { CallerOptions, GateOptions } from './api.js';
import type { Estimator } from './estimators/estimator.js';
import { readEstimator } from './estimators/index.js';

const GATE_FIELDS = ['concurrency', 'queue', 'maxWait', 'callers', 'maxLoopDelay', 'clock', 'random'];

/** Sums of fractions are inexact: ten costs of 0.1 must fit in 1. */
export const ROUNDING = 1e-9;

/** A named caller's terms, and the cost that it has in flight. */
export interface Share {
  readonly caller: string;
  readonly weight: number;
  readonly reserved: number;
  inFlight: number;
}

/** One gate's own: the estimator and the shares change as it runs. */
export interface GateSettings {
  /** None for a fixed limit. */
  readonly estimator: Estimator | undefined;
  readonly initialLimit: number;
  readonly queue: number;
  /** It is missing where the default applies, which depends on the kind of limit. */
  readonly maxWaitMs: number | undefined;
  readonly shares: ReadonlyMap<string, Share>;
  /** `Infinity` if the loop is not watched. */
  readonly maxLoopDelayMs: number;
  readonly clock: Clock;
}

export function readSettings(options: GateOptions): GateSettings {
  checkFields('createGate()', options, GATE_FIELDS);
  const { concurrency = 'adaptive', queue = 10_000, maxWait, callers = {}, random = Math.random } = options;
  if (typeof random !== 'function') throw invalid('random', random, 'use a function such as Math.random');
  const estimator = typeof concurrency === 'number' ? undefined : readEstimator(concurrency, random);
  const { maxLoopDelay = estimator === undefined ? false : '10ms' } = options;
  return {
    estimator,
    initialLimit: estimator?.limit ?? readPositive('concurrency', concurrency),
    queue: readCount('queue', queue, 0),
    maxWaitMs: maxWait === undefined ? undefined : readDuration('maxWait', maxWait),
    shares: readShares(callers),
    // On Cloudflare Workers, the timer that watches the loop ends with its request, and would seem late for ever.
    maxLoopDelayMs:
      maxLoopDelay === false || TIMERS_END_WITH_REQUEST ? Infinity : readDuration('maxLoopDelay', maxLoopDelay),
    clock: options.clock === undefined ? systemClock : readClock(options.clock),
  };
}

function readShares(callers: Readonly<Record<string, CallerOptions>>): Map<string, Share> {
  if (!isRecord(callers)) throw invalid('callers', callers, 'use an object such as { checkout: { weight: 3 } }');
  const shares = new Map<string, Share>();
  let free = 1;
  for (const [caller, terms] of Object.entries(callers)) {
    const field = `callers.${caller}`;
    checkFields(field, terms, ['weight', 'reserved']);
    const { weight = 1, reserved = 0 } = terms;
    if (typeof reserved !== 'number' || !(reserved >= 0 && reserved <= free + ROUNDING)) {
      throw invalid(`${field}.reserved`, reserved, 'use a fraction from 0 to 1; together they may not exceed 1');
    }
    free -= reserved;
    shares.set(caller, { caller, weight: readPositive(`${field}.weight`, weight), reserved, inFlight: 0 });
  }
  return shares;
}
