import type { Gate, GateOptions } from './api.js';
import { PromiseGate } from './gate.js';
import { readSettings } from './settings.js';

export * from './api.js';
export { PromiseGate } from './gate.js';
export { readSettings } from './settings.js';
export { Ticket } from './ticket.js';

/**
 * A cap on work in flight in this process, with a bounded queue before it.
 *
 * @example
 * const gate = createGate(); // finds the right concurrency by itself
 * const rows = await gate.run(() => database.query(sql));
 */
export function createGate(options: GateOptions = {}): Gate {
  return new PromiseGate(readSettings(options));
}
