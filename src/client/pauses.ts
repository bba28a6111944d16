// A pause is also kept as a ban on a key of its own in the limiter's store, where other processes see it.
import { inBackground } from '../base/eventually.js';
import type { Limiter } from '../limiter/api.js';
import { MAX_WAIT_MS } from './allowances.js';
import type { CallState } from './context.js';
import type { Pacer } from './pacer.js';

/** Pauses one bucket, or else all calls of the key, here and elsewhere. */
export function startPause({ context, target, now }: CallState, bucket: Pacer | undefined, ms: number): void {
  const { key } = target;
  const pauseMs = Math.min(ms, MAX_WAIT_MS);
  const lengthened = (bucket ? [bucket] : target.allPacers()).filter((pacer) => pacer.pause(pauseMs, now));
  if (lengthened.length === 0) return;
  context.events.emit('pause', { key, pauseMs });
  const { limiter } = context.settings;
  if (limiter === undefined || bucket !== undefined) return;
  void inBackground(async () => (await sharedPause(limiter, key)) < pauseMs && limiter.block(`pause:${key}`, pauseMs));
}

/** Takes on a pause that another process has started. */
export async function followPause({ context, target }: CallState, limiter: Limiter): Promise<void> {
  const left = await sharedPause(limiter, target.key);
  if (left > 0) for (const pacer of target.allPacers()) pacer.pause(left, context.settings.clock.now());
}

async function sharedPause(limiter: Limiter, key: string): Promise<number> {
  const { reason, retryAfterMs } = await limiter.peek(`pause:${key}`, { cost: 0 });
  return reason === 'banned' ? retryAfterMs : 0;
}
