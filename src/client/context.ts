import type { Emitter } from '../base/events.js';
import type { ClientEvents, Result, RunOptions } from './api.js';
import type { Pacing } from './pacing.js';
import type { Settings } from './settings.js';
import type { Target } from './target.js';

/** What the calls of one client share. */
export interface Context {
  readonly settings: Settings;
  readonly pacing: Pacing;
  readonly events: Emitter<ClientEvents>;
  readonly wallNow: () => number;
}

export interface CallOptions<Value> extends RunOptions<Value, unknown> {
  /** Its method and path, by which servers put requests in buckets. */
  readonly route?: string;
  /** Whether it can be sent again at all, after an attempt that ended so. */
  readonly canRepeat?: (result: Result<unknown>) => boolean;
}

/** What the attempts of one call share. */
export interface CallState {
  readonly context: Context;
  readonly target: Target;
  readonly options: Omit<CallOptions<unknown>, 'classify'>;
  readonly deadline: number;
  /** As last read: the clock costs a fifth of a call that goes well. */
  now: number;
}
