import type { Settings } from '../settings.js';
import type { Intake } from '../source.js';
import type { SqsMessage } from './api.js';

/** Messages are fetched for the limiter's next turns within this time, so that a receive does not cost it any. */
export const HORIZON_MS = 1000;

/** How many messages a limiter will soon let start. A receive of more would hide them from consumers that could. */
export class Forecast {
  private readonly settings: Settings<SqsMessage>;
  private readonly intake: Intake<SqsMessage>;
  /** What the receives that are under way have asked for. */
  private claimed = 0;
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

  /** How much of `room` to ask for. It stays claimed until `settle`. */
  async claim(room: number): Promise<number> {
    const affordable = await this.affordable();
    const count = Math.max(0, Math.min(room, affordable - this.intake.waiting - this.claimed));
    this.claimed += count;
    return count;
  }

  settle(claimed: number, received: number): void {
    this.claimed -= claimed;
    // A burst says nothing of the rate. Its last message counts, or a small burst would be all that is ever asked for.
    this.owed += Math.max(0, received - Math.max(0, this.stock - 1));
  }

  /** `Infinity` if there is no limiter, or no telling without the message. */
  private async affordable(): Promise<number> {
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
