import { Climb } from './climb.js';
import { type Bounds, clamp, type Estimator, type Sample } from './estimator.js';
import { type Excess, Latencies } from './latencies.js';
import { Round } from './round.js';

/** The queue to keep inside the service, as a part of its capacity, so that no worker is left idle. */
const HEADROOM = 0.2;
/** A probe's limit as a part of the estimated capacity, and each further step down as a part of the last. */
const PROBE_DEPTH = 0.88;
const DESCENT = 0.6;
/** Rounds between probes: few after a surprise, and more while probes agree. */
const LEAST_PROBE_GAP = 8;
const MOST_PROBE_GAP = 32;
/** Failures below this part of the calls are put down to chance. */
const TOLERATED_FAILURES = 0.1;
const BACKOFF = 0.7;

/**
 * Holds the limit a little above the point where the service starts to queue.
 *
 * It climbs, doubling each round trip, until latency rises with the load. Then it cruises: each round's latency is
 * compared with the unloaded one, and by Little's law the excess is how far the limit is above capacity. The unloaded
 * latency is only ever measured, in a probe just below capacity, so lasting overload cannot become the baseline. A
 * surprise brings a probe and not a cut, which tells a service that has become slower from one that is crowded.
 */
export class Adaptive implements Estimator {
  limit: number;
  private readonly bounds: Bounds;
  private climb: Climb | undefined = new Climb();
  private round: Round;
  /** The limit to cruise at, unrounded so that small steps add up. */
  private target: number;
  /** The unloaded latency, and the limit at which it was last probed. */
  private base = new Latencies();
  private baseLimit = 0;
  /** During a probe, the round before it, and whether that was a probe too. */
  private probe: { readonly above: Round; readonly descending: boolean } | undefined = undefined;
  private probeGap = LEAST_PROBE_GAP;
  private roundsToProbe = 0;
  /** How many rounds in a row have found no queue. */
  private clearRounds = 0;
  private failures = 0;
  private cutAt = -Infinity;

  constructor(bounds: Bounds) {
    this.bounds = bounds;
    this.limit = bounds.initial;
    this.target = bounds.initial;
    this.round = new Round(this.limit, this.limit);
  }

  get learning(): boolean {
    const rising = this.climb !== undefined || this.clearRounds > 0;
    return rising && this.limit < this.bounds.max;
  }

  add(sample: Sample): void {
    // These were admitted under a limit that has been cut already: calls that fail together cause one cut.
    if (sample.startedAt < this.cutAt) return;
    if (sample.overloaded) {
      this.fail(sample);
      return;
    }
    this.failures = Math.max(0, this.failures - TOLERATED_FAILURES * sample.cost);
    if (this.climb !== undefined) {
      this.ascend(this.climb, sample);
      return;
    }
    this.round.add(sample);
    if (!this.round.isComplete(this.base)) return;
    if (this.probe === undefined) this.endCruise();
    else this.endProbe(this.probe.above, this.probe.descending);
  }

  private fail({ cost, inFlight, endedAt }: Sample): void {
    this.failures += cost;
    if (this.failures < Math.max(3 * cost, TOLERATED_FAILURES * inFlight)) return;
    this.failures = this.clearRounds = this.roundsToProbe = 0;
    this.cutAt = endedAt;
    this.cruise(BACKOFF * this.limit);
    // After an outage nothing is known, as at the start.
    if (this.limit === this.bounds.min) this.climb = new Climb();
  }

  private ascend(climb: Climb, sample: Sample): void {
    const summit = climb.add(sample);
    if (summit !== undefined) {
      this.base = summit.base;
      this.baseLimit = this.roundsToProbe = 0;
      this.cruise(sample.inFlight * Math.max(0.5, correction(summit)));
    } else if (sample.saturated) {
      this.limit = Math.min(this.bounds.max, this.limit + Math.ceil(sample.cost));
    }
  }

  private endCruise(): void {
    const { base } = this;
    const { latencies, saturated } = this.round;
    if (!saturated) {
      this.clearRounds = 0;
      this.measure(this.limit);
      return;
    }
    const excess = base.count > 0 ? latencies.excessOver(base) : { value: Infinity, error: 0 };
    const surprising = excess.value > 2 * (aim(excess) + excess.error) || latencies.isBelow(base);
    const due = --this.roundsToProbe <= 0 && !isClear(excess);
    if (surprising || due) this.probeAt(PROBE_DEPTH / (1 + aim(excess)), false);
    else this.steer(excess);
  }

  private endProbe(above: Round, descending: boolean): void {
    const { base, limit } = this;
    const { latencies } = this.round;
    const changed = latencies.isBelow(base) || base.isBelow(latencies);
    base.fade(changed ? 0 : 4 * latencies.count);
    base.absorb(latencies);
    this.baseLimit = limit;
    this.probeGap = changed ? LEAST_PROBE_GAP : Math.min(MOST_PROBE_GAP, 3 * this.probeGap);
    this.roundsToProbe = this.probeGap;

    const step = above.latencies.excessOver(latencies);
    if (limit > this.bounds.min && isStillQueued(this.round, above, step)) this.probeAt(DESCENT, true);
    else if (!descending) this.steer(above.latencies.excessOver(base));
    else this.cruise(above.limit * correction(step));
  }

  /** Goes half of the way, since one round is noisy, and faster for each round in a row that finds no queue. */
  private steer(excess: Excess): void {
    this.clearRounds = isClear(excess) ? this.clearRounds + 1 : 0;
    const least = this.clearRounds > 1 ? Math.min(2, 1 + 0.15 * this.clearRounds) : BACKOFF;
    const wanted = this.target * Math.max(least, Math.sqrt(correction(excess)));
    // There was no queue at the last probe's limit, so only another probe can justify going as low.
    const floor = Math.min(this.target, 1.15 * this.baseLimit + Math.min(1, this.base.variance));
    if (wanted < floor) this.roundsToProbe = Math.min(this.roundsToProbe, 2);
    this.cruise(Math.max(wanted, floor));
  }

  private probeAt(part: number, descending: boolean): void {
    this.probe = { above: this.round, descending };
    this.clearRounds = 0;
    this.measure(Math.min(this.limit - 1, Math.round(this.limit * part)));
  }

  private cruise(target: number): void {
    this.climb = this.probe = undefined;
    this.target = clamp(target, this.bounds.min, this.bounds.max);
    this.measure(Math.round(this.target));
  }

  private measure(limit: number): void {
    this.round = new Round(clamp(limit, this.bounds.min, this.bounds.max), this.limit);
    this.limit = this.round.limit;
  }
}

/** The excess to cruise at. Doubt adds to it: too low a limit wastes the service, and too high a one only delays. */
function aim({ error }: Excess): number {
  return HEADROOM + Math.min(2 * HEADROOM, error);
}

function isClear(excess: Excess): boolean {
  return excess.value < aim(excess) / 3;
}

/** What to multiply the limit by, to turn the excess that it had into the one aimed at. */
function correction(excess: Excess): number {
  return (1 + aim(excess)) / (1 + Math.max(0, excess.value));
}

/**
 * Whether latency fell in step with the limit, so that the probe cost no throughput and capacity is lower still. A
 * queue evens latencies out, so widely spread ones show that there is little of it.
 */
function isStillQueued(probe: Round, above: Round, step: Excess): boolean {
  const { variance } = probe.latencies;
  return variance < 0.6 && step.value + 0.4 * Math.sqrt(variance) > 0.85 * (above.limit / probe.limit - 1);
}
