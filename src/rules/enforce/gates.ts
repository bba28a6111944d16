import { type GateOptions, PromiseGate, readSettings } from '../../backpressure/gate/index.js';
import type { Clock } from '../../base/clock.js';
import { type GateConfig, isGate } from '../schema/gate.js';

/** Holds a policy's gates. A gate whose options a reload leaves the same keeps its queue and its estimate. */
export class Gates {
  readonly byName = new Map<string, PromiseGate>();
  private readonly clock: Clock | undefined;
  /** These gates were made from options, and are keyed by their name and options. */
  private readonly own = new Map<string, PromiseGate>();
  private readonly inherited: ReadonlyMap<string, PromiseGate>;
  /** These gates belong to earlier policies, and may still hold requests. */
  private readonly retired: readonly PromiseGate[];

  constructor(clock: Clock | undefined, previous: Gates | undefined) {
    this.clock = clock;
    this.inherited = previous?.own ?? new Map();
    this.retired = [...new Set([...this.inherited.values(), ...(previous?.retired.filter(isHolding) ?? [])])];
  }

  add(name: string, config: GateConfig): PromiseGate {
    const gate = isGate(config) ? config : this.make(JSON.stringify([name, config]), config);
    this.byName.set(name, gate);
    return gate;
  }

  /** Closes every gate but those that the user made. */
  close(): void {
    for (const gate of [...this.own.values(), ...this.retired]) void gate.close();
  }

  private make(id: string, options: GateOptions): PromiseGate {
    const gate =
      this.own.get(id) ?? this.inherited.get(id) ?? new PromiseGate(readSettings({ ...options, clock: this.clock }));
    this.own.set(id, gate);
    return gate;
  }
}

function isHolding(gate: PromiseGate): boolean {
  return gate.stats().queued > 0;
}
