import { type Bounds, clamp, type Estimator, type Sample } from './estimator.js';
import { Latencies } from './latencies.js';

export const P: Record<string, number> = { T: 0.2, Z: 1.5, ZS: 1.5, SE: 0.15, DIP: 0.65, GAP: 12, MINS: 8, SB: 8 };

export class Adaptive implements Estimator {
  limit: number;
  private readonly bounds: Bounds;
  private phase: 'start' | 'cruise' | 'probe' = 'start';
  private target: number;
  private base = new Latencies();
  private baseLevel = 0;
  private before = new Latencies();
  private round = new Latencies();
  private roundCost = 0;
  private level = 0;
  private saturated = 0;
  private failures = 0;
  private skip = 0;
  private cutAt = -Infinity;
  private untilProbe = 0;
  private gap = 1;
  private rises = 0;

  constructor(bounds: Bounds) {
    this.bounds = bounds;
    this.limit = bounds.initial;
    this.target = bounds.initial;
  }

  get learning(): boolean {
    return this.limit < this.bounds.max && this.phase === 'start';
  }

  add(sample: Sample): void {
    if (sample.startedAt < this.cutAt) return;
    if (sample.overloaded) {
      this.failures += sample.cost;
      if (this.failures < Math.max(3, 0.1 * Math.max(this.roundCost, sample.inFlight))) return;
      this.cutAt = sample.endedAt;
      this.cruise(0.7 * Math.min(this.limit, this.target));
      return;
    }
    if (this.skip > 0) {
      this.skip -= sample.cost;
      return;
    }
    const { round } = this;
    round.add(sample.endedAt - sample.startedAt);
    this.roundCost += sample.cost;
    this.level += (sample.inFlight - this.level) / round.count;
    if (sample.saturated) this.saturated++;
    if (this.phase === 'start') return this.start(sample);
    const need = Math.max(P.MINS!, Math.max(round.variance, this.base.variance) / P.SE! ** 2);
    if (round.count < need || this.roundCost < this.limit) return;
    if (this.phase === 'probe') this.endProbe();
    else this.endCruise();
  }

  private start(sample: Sample): void {
    const { round, base } = this;
    if (sample.saturated) this.limit = Math.min(this.bounds.max, this.limit + Math.ceil(sample.cost));
    if (round.count < P.SB!) return;
    const excess = round.mean - base.mean;
    if (base.count > 0 && this.saturated > 0.9 * round.count && excess > P.T! + P.ZS! * round.errorAgainst(base)) {
      this.baseLevel = 1;
      this.cruise(this.level * Math.exp(Math.max(-0.7, P.T! - excess)));
    } else if (this.roundCost >= this.target) {
      base.absorb(round, 4 * round.count);
      this.target = this.limit;
      this.reset();
    }
  }

  private endCruise(): void {
    const { round, base } = this;
    if (this.saturated < 0.9 * round.count) return this.reset();
    const error = round.errorAgainst(base);
    const excess = round.mean - base.mean;
    const aim = P.T! + P.Z! * error;
    const odd = excess > aim + 0.3 + 2 * error || excess < -P.T! - 2 * error;
    if (--this.untilProbe <= 0 || odd) {
      this.before = round;
      this.phase = 'probe';
      return this.move(Math.min(this.limit - 1, Math.round(this.limit * P.DIP!)));
    }
    this.steer(excess, aim);
  }

  private endProbe(): void {
    const { round, base, before } = this;
    const changed = Math.abs(round.mean - base.mean) > 0.05 + 2 * round.errorAgainst(base);
    base.absorb(round, changed ? 0 : 4 * round.count);
    this.baseLevel = this.limit;
    this.gap = changed ? 3 : Math.min(2 * P.GAP!, this.gap * 3);
    this.untilProbe = this.gap;
    const excess = before.mean - base.mean;
    this.steer(excess, P.T! + P.Z! * before.errorAgainst(base));
  }

  private steer(excess: number, aim: number): void {
    this.rises = excess < aim / 3 ? this.rises + 1 : 0;
    const step = this.rises > 1 ? Math.min(0.7, 0.15 * this.rises) : clamp((aim - excess) * 0.6, -0.35, 0.2);
    this.cruise(Math.max(this.target * Math.exp(step), Math.min(this.target, this.baseLevel)));
  }

  private cruise(target: number): void {
    this.phase = 'cruise';
    this.target = clamp(target, this.bounds.min, this.bounds.max);
    this.move(Math.round(this.target));
  }

  private move(limit: number): void {
    const next = clamp(limit, this.bounds.min, this.bounds.max);
    this.skip = next === this.limit ? 0 : this.limit;
    this.limit = next;
    this.reset();
  }

  private reset(): void {
    this.round = new Latencies();
    this.roundCost = this.level = this.saturated = this.failures = 0;
  }
}
