/** One call that has ended. */
export interface Sample {
  readonly startedAt: number;
  readonly endedAt: number;
  readonly cost: number;
  /** The cost in flight when it started, its own included. */
  readonly inFlight: number;
  /** Whether the limit was reached at any time while it ran. */
  readonly saturated: boolean;
  /** It timed out, or the service turned it away. */
  readonly overloaded: boolean;
}

/** Turns samples into a limit. It knows nothing of queues, timers or promises. */
export interface Estimator {
  /** A whole number. */
  readonly limit: number;
  /** Whether the limit is known to be short of what the service can take. */
  readonly learning: boolean;
  add(sample: Sample): void;
}

export interface Bounds {
  readonly initial: number;
  readonly min: number;
  readonly max: number;
}

export function clamp(value: number, least: number, most: number): number {
  return Math.min(most, Math.max(least, value));
}
