import { algorithms } from '../../../algorithms/index.js';
import type { Algorithm, AlgorithmName, LimitParams } from '../../../algorithms/model.js';
import { countsInWindows } from '../../../algorithms/state.js';
import { tokenBucket } from '../../../algorithms/token-bucket.js';
import { ALGORITHM_CODES, CALENDAR, COUNTS_UNSETTLED, DURABLE, PARAMS } from '../wire.js';

export interface WireParams extends LimitParams {
  readonly implementation: Algorithm;
  readonly durable: boolean;
  /** Whether `extra` holds the time at which Redis created the counter. Windows have no other use for that field. */
  readonly storesStartTime: boolean;
  readonly banKey: string;
  /** Where the user's key starts in a counter's key. */
  readonly keyStart: number;
  hasBans: boolean;
  /** Expiries are rounded up to a multiple of this, so that most writes need not change them. */
  readonly expiryStep: number;
}

const time = redis.call<string[]>('TIME');

/** The request, how far it has been read, and the reply so far. */
export const call = {
  /** In a specialised copy of the script, this is the algorithm of the batch's one limit. */
  only: undefined as AlgorithmName | undefined,
  now: tonumber(time[0]) * 1000 + tonumber(time[1]) / 1000,
  position: 1,
  resetLogIndex: 0,
  params: [] as WireParams[],
  reply: [] as string[],
};

export function readParams(): WireParams {
  const [code, flags, banIndex, keyOffset, rate, per, capacity, maxCost, scale, slack, ban, later, next] =
    struct.unpack(PARAMS, ARGV[0], call.position);
  const algorithm = call.only ?? ALGORITHM_CODES[code];
  const banKey = KEYS[banIndex - 1];
  const laterBans: number[] = [];
  for (let at = 0; at < later; at++) laterBans[at] = struct.unpack('<d', ARGV[0], next + 8 * at)[0];
  call.position = next + 8 * later;
  return {
    algorithm,
    rate,
    per,
    capacity,
    maxCost,
    scale,
    slack,
    ban,
    laterBans,
    calendar: algorithm === 'quota' ? readCalendar() : [],
    // The default algorithm is named apart, so that a batch which uses no other does not load them all.
    implementation: algorithm === 'token-bucket' ? tokenBucket : algorithms[algorithm],
    countsUnsettled: flags === COUNTS_UNSETTLED,
    durable: flags === DURABLE,
    storesStartTime: flags === DURABLE && countsInWindows(algorithm),
    banKey,
    keyStart: banKey.length + keyOffset + 1,
    hasBans: redis.call<number>('EXISTS', banKey) === 1,
    expiryStep: Math.min(600_000, Math.max(1000, Math.floor(per / 16))),
  };
}

function readCalendar(): number[] {
  const [previous, current, next, end, position] = struct.unpack(CALENDAR, ARGV[0], call.position);
  call.position = position;
  return [previous, current, next, end];
}
