import { createHook } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';

const kept: object[] = [];

/** Prepares a process that is going to take traffic. It must be called at start-up. */
export function tuneV8(): void {
  keepNextTickFast();
  // If many requests are in flight at an early collection, V8 takes some of their objects for long-lived ones, and from
  // then on makes those in the old generation. There they keep the rest of each request alive, 10 kB for an LLM call.
  setFlagsFromString('--no-allocation-site-pretenuring');
}

/**
 * Keeps `process.nextTick` fast, which Node's HTTP server calls about ten times per request. If a few full garbage
 * collections find no tick pending, as in an idle period, V8 drops the hidden class of Node's tick objects, and from
 * then on a tick costs about six times as much. Keeping one tick object alive prevents that, but cannot undo it.
 * The `nextTick` benchmark measures the effect.
 */
export function keepNextTickFast(): void {
  const hook = createHook({ init: (_id, _type, _trigger, tick) => void kept.push(tick) }).enable();
  process.nextTick(() => {});
  hook.disable();
}
