// The three algorithms of Netflix's concurrency-limits, with its constants.
import { type Bounds, type Call, clamp, type Estimator } from './estimator.js';

/** The next limit, from the present one and a sample. */
export type BaselineRule = (limit: number, latencyMs: number, inFlight: number, overloaded: boolean) => number;

const AIMD_TIMEOUT_MS = 5000;

export function aimd(): BaselineRule {
  return (limit, latencyMs, inFlight, overloaded) => {
    if (overloaded || latencyMs > AIMD_TIMEOUT_MS) return Math.floor(0.9 * limit);
    return inFlight >= limit / 2 ? limit + 1 : limit;
  };
}

export function gradient2(): BaselineRule {
  let longMs = 0;
  let samples = 0;
  return (limit, latencyMs, inFlight) => {
    longMs += (latencyMs - longMs) * (++samples <= 10 ? 1 / samples : 2 / 601);
    const ratio = longMs / latencyMs;
    if (ratio > 2) longMs *= 0.95;
    if (inFlight < limit / 2) return limit;
    return 0.8 * limit + 0.2 * (clamp(1.5 * ratio, 0.5, 1) * limit + 4);
  };
}

export function vegas(random: () => number): BaselineRule {
  const drawJitter = (): number => 0.5 + random() / 2;
  let baseMs = Infinity;
  let sinceProbe = 0;
  let jitter = drawJitter();
  return (limit, latencyMs, inFlight, overloaded) => {
    if (++sinceProbe >= 30 * limit * jitter) [sinceProbe, jitter, baseMs] = [0, drawJitter(), Infinity];
    if (latencyMs < baseMs) {
      baseMs = latencyMs;
      return limit;
    }
    const step = Math.max(1, Math.floor(Math.log10(limit)));
    const queued = Math.ceil(limit * (1 - baseMs / latencyMs));
    if (overloaded) return limit - step;
    if (inFlight < limit / 2) return limit;
    if (queued <= step) return limit + 6 * step;
    if (queued < 3 * step) return limit + step;
    return queued > 6 * step ? limit - step : limit;
  };
}

const WINDOW_SAMPLES = 10;
/** The rules divide by the latency, and a clock may not have moved. */
const LEAST_LATENCY_MS = 0.001;

/** Applies a rule to each sample or, given a window, to the mean of each window's. */
export class Baseline implements Estimator {
  readonly learning = false;
  readonly unloaded = undefined;
  private readonly rule: BaselineRule;
  readonly bounds: Bounds;
  private readonly windowMs: number;
  private estimate: number;
  private closesAt = -Infinity;
  private window = emptyWindow();

  constructor(rule: BaselineRule, bounds: Bounds, windowMs: number) {
    this.rule = rule;
    this.bounds = bounds;
    this.windowMs = windowMs;
    this.estimate = bounds.initial;
  }

  get limit(): number {
    return Math.floor(this.estimate);
  }

  started(): void {}

  ended({ since, endedAt, inFlight, outcome }: Call): void {
    const { window, bounds } = this;
    window.samples++;
    window.totalMs += Math.max(LEAST_LATENCY_MS, endedAt - since);
    window.inFlight = Math.max(window.inFlight, inFlight);
    window.overloaded ||= outcome === 'overload';
    if (this.windowMs > 0 && (endedAt < this.closesAt || window.samples < WINDOW_SAMPLES)) return;
    const next = this.rule(this.estimate, window.totalMs / window.samples, window.inFlight, window.overloaded);
    this.estimate = clamp(next, bounds.min, bounds.max);
    this.closesAt = endedAt + this.windowMs;
    this.window = emptyWindow();
  }

  /** These algorithms act only as calls end. */
  blocked(): void {}
}

function emptyWindow(): { samples: number; totalMs: number; inFlight: number; overloaded: boolean } {
  return { samples: 0, totalMs: 0, inFlight: 0, overloaded: false };
}
