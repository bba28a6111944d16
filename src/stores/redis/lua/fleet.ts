import { integer } from './numbers.js';

/** Long enough for any retry of the step that it guards. */
const ONCE_TTL = '604800000';

/** Whether this is the first time that `sequence` is seen at `key`. Sequences only rise. */
export function isFirstTime(key: string, sequence: number): boolean {
  const last = redis.call<string | false>('GET', key);
  if (last !== false && tonumber(last) >= sequence) return false;
  redis.call('SET', key, integer(sequence), 'PX', ONCE_TTL);
  return true;
}

/** Notes `instance` as alive for `ms`, and returns how many are. */
export function heartbeat(key: string, instance: string, now: number, ms: number): number {
  redis.call('ZADD', key, integer(now + ms - 1), instance);
  redis.call('ZREMRANGEBYSCORE', key, '-inf', integer(now));
  if (ms > 0) redis.call('PEXPIRE', key, integer(ms));
  return redis.call<number>('ZCARD', key);
}
