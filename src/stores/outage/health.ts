import { Emitter } from '../../base/events.js';
import type { SharedStore, StoreEvents } from '../store.js';

/** Tells of each outage once. With no listener it tells the console, so that none goes unnoticed. */
export class Health {
  private readonly events = new Emitter<StoreEvents>('degraded', 'recovered');
  readonly on: SharedStore['on'] = (name, listener) => this.events.on(name, listener);
  readonly stats: SharedStore['stats'] = () => ({ degraded: this.downSince !== undefined, outages: this.outages });
  private outages = 0;
  private readonly consequence: string;
  private downSince: number | undefined = undefined;

  constructor(consequence: string) {
    this.consequence = consequence;
  }

  degrade(error: Error): void {
    if (this.downSince !== undefined) return;
    this.downSince = performance.now();
    this.outages++;
    if (this.events.heard) this.events.emit('degraded', { error });
    else console.warn(`headgate: ${this.consequence}: ${error.message}`);
  }

  recover(): void {
    if (this.downSince === undefined) return;
    const downMs = Math.round(performance.now() - this.downSince);
    this.downSince = undefined;
    this.events.emit('recovered', { downMs });
  }
}
