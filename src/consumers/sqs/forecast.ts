import type { Settings } from '../settings.js';
import type { Intake } from '../source.js';
import type { SqsMessage } from './api.js';

/** Messages are fetched for the limiter's next turns within this time, so that a receive does not cost it any. */
export const HORIZON_MS = 1000;

/** How many messages a limiter will soon let start. A receive of more would hide them from consumers that could. */
export class Forecast {
  private readonly settings: Settings<SqsMessage>;
  private readonly intake: Intake<SqsMessage>;
  /** The messages that the limiter could last have paid for at once. */
  private stock = Infinity;
  /** Messages received beyond its stock, which have yet to start. */
  private owed = 0;
  /** Those that have started within about the horizon, as of `countedAt`: this consumer's part of the limiter's rate. */
  private pace = 0;
  private countedAt = 0;

  constructor(settings: Settings<SqsMessage>, intake: Intake<SqsMessage>) {
    this.settings = settings;
    this.intake = intake;
  }

  received(count: number): void {
    // A burst says nothing of the rate. Its last message counts, or a small burst would be all that is ever asked for.
    this.owed += Math.max(0, count - Math.max(0, this.stock - 1));
  }

  /** Those that wait included. `Infinity` if there is no limiter, or no telling without the message. */
  async affordable(): Promise<number> {
    const { limiter, key = '', cost } = this.settings;
    if (limiter === undefined || typeof key === 'function') return Infinity;
    const each = typeof cost === 'function' ? undefined : cost;
    // A limiter that is closed or can never pay is found out, and dealt with, by the first message.
    const decision = await limiter.peek(key, { cost: each }).catch(() => undefined);
    if (decision === undefined || decision.reason === 'cost-too-high') return 1;
    const { allowed, reason, limitName, remaining, retryAfterMs, delayMs } = decision;
    // A slot may come free at any moment, whatever the hint.
    if (retryAfterMs + delayMs > HORIZON_MS && reason !== 'too-many-concurrent') return 0;
    const price = (typeof each === 'object' ? each[limitName] : each) || 1;
    this.stock = allowed && delayMs === 0 ? Math.max(1, Math.floor(remaining / price)) : 0;
    return Math.max(1, Math.floor(this.stock + this.measurePace()));
  }

  private measurePace(): number {
    const now = this.settings.clock.now();
    const started = Math.max(0, this.owed - this.intake.waiting);
    this.owed -= started;
    this.pace = this.pace * Math.exp((this.countedAt - now) / HORIZON_MS) + started;
    this.countedAt = now;
    return this.pace;
  }
}
