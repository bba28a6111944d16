import type { Settings } from '../settings.js';
import type { SqsMessage } from './api.js';

/** Messages are fetched for the limiter's next turns within this time, so that a receive does not cost it any. */
export const HORIZON_MS = 1000;

/** How many messages a limiter will soon let start. A receive of more would hide them from consumers that could. */
export class Forecast {
  private readonly settings: Settings<SqsMessage>;
  /** Messages received within about the horizon, as it stood at `countedAt`. */
  private recent = 0;
  private countedAt = 0;

  constructor(settings: Settings<SqsMessage>) {
    this.settings = settings;
  }

  received(count: number): void {
    const now = this.settings.clock.now();
    this.recent = this.recentAt(now) + count;
    this.countedAt = now;
  }

  /** `Infinity` if there is no limiter, or no telling without the message. */
  async affordable(): Promise<number> {
    const { limiter, key = '', cost, clock } = this.settings;
    if (limiter === undefined || typeof key === 'function') return Infinity;
    const each = typeof cost === 'function' ? undefined : cost;
    // A limiter that is closed or can never pay is found out, and dealt with, by the first message.
    const decision = await limiter.peek(key, { cost: each }).catch(() => undefined);
    if (decision === undefined || decision.reason === 'cost-too-high') return 1;
    // A slot may come free at any moment, whatever the hint.
    if (decision.retryAfterMs > HORIZON_MS && decision.reason !== 'too-many-concurrent') return 0;
    const now = typeof each === 'number' && each > 0 ? decision.remaining / each : decision.remaining;
    return Math.max(1, Math.floor(now + this.recentAt(clock.now())));
  }

  private recentAt(now: number): number {
    return this.recent * Math.exp((this.countedAt - now) / HORIZON_MS);
  }
}
