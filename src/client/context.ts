import type { Emitter } from '../base/events.js';
import type { ClientEvents, Result, RunOptions } from './api.js';
import type { ApiRoute } from './routes.js';
import type { Scheduler } from './scheduler.js';
import type { ClientSettings } from './settings.js';
import type { Target } from './target.js';

/** What the calls of one client share. */
export interface Context {
  readonly settings: ClientSettings;
  readonly scheduler: Scheduler;
  readonly events: Emitter<ClientEvents>;
}

export interface CallOptions<Value> extends RunOptions<Value, unknown> {
  /** Only a request has a route, and only its answers are sure to have headers. */
  readonly route?: ApiRoute;
  /** Says whether the call can be sent again at all, after an attempt that ended so. */
  readonly canRepeat?: (result: Result<unknown>) => boolean;
}

/** What the attempts of one call share. */
export interface CallState {
  readonly context: Context;
  readonly target: Target;
  readonly options: Omit<CallOptions<unknown>, 'classify'>;
  /** The deadline that the user has set, or `Infinity`. It ends every wait. */
  readonly deadline: number;
  /** When attempts and backoff must end. Without a deadline, it is set anew after each wait for a limit. */
  expiresAt: number;
  /** The time as it was last read, since reading the clock costs a fifth of a call that goes well. */
  now: number;
  /** Reads the clock after a wait for a limit. */
  resume(): void;
}
