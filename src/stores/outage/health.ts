import { Emitter } from '../../base/events.js';
import type { Item, SharedStore, StoreEvents, StoreWarning } from '../store.js';
import { warn } from '../warn.js';

/** The most limits that a line on the console names. */
const SHOWN = 20;

export interface OutageState {
  /** When the current outage began, by `performance.now()`. */
  downSince: number | undefined;
  outages: number;
}

/** Emits a shared store's events, and reports each outage once. With no listener, the report goes to the console. */
export class Health {
  private readonly events = new Emitter<StoreEvents>('degraded', 'recovered', 'warning', 'unpaid');
  readonly on: SharedStore['on'] = (name, listener) => this.events.on(name, listener);
  readonly stats: SharedStore['stats'] = () => ({
    degraded: this.state.downSince !== undefined,
    outages: this.state.outages,
  });
  private readonly consequence: string;
  private readonly state: OutageState;

  constructor(consequence: string, state: OutageState = { downSince: undefined, outages: 0 }) {
    this.state = state;
    this.consequence = consequence;
  }

  degrade(error: Error): void {
    if (this.state.downSince !== undefined) return;
    this.state.downSince = performance.now();
    this.state.outages++;
    if (this.events.hasListener('degraded')) this.events.emit('degraded', { error });
    else console.warn(`headgate: ${this.consequence}: ${error.message}`);
  }

  recover(): void {
    if (this.state.downSince === undefined) return;
    const downMs = Math.round(performance.now() - this.state.downSince);
    this.state.downSince = undefined;
    this.events.emit('recovered', { downMs });
  }

  warn(code: StoreWarning['code'], message: string): void {
    warn(this.events, code, message);
  }

  reportUnpaid(debts: readonly Item[]): void {
    const usage = debts.map(({ limit, key, cost }) => ({ scope: limit.scope, key, amount: cost }));
    if (usage.length === 0) return;
    if (this.events.hasListener('unpaid')) {
      this.events.emit('unpaid', { usage });
      return;
    }
    // Keys may be credentials, so the console gets only each limit's total.
    const totals = new Map<string, number>();
    for (const { scope, amount } of usage) totals.set(scope, (totals.get(scope) ?? 0) + amount);
    const list = Array.from(totals, ([scope, amount]) => `${amount} of ${scope}`).slice(0, SHOWN);
    console.warn(`headgate: usage from an outage could not be added to the shared store: ${list.join(', ')}`);
  }
}
