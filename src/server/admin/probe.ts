import type { Edition, Surroundings } from '../front.js';

/** Plain data, which can be sent to another process. */
export interface Sample {
  readonly queued: number;
}

/** Watches one process that takes traffic, if the policy has an admin section. */
export interface Probe {
  /** A reload has put this edition in force. */
  follow(edition: Edition): void;
  sample(): Promise<Sample>;
  close(): void;
}

export function openProbe(first: Edition, _surroundings: Surroundings): Probe {
  let { rules } = first;
  return {
    follow(edition) {
      rules = edition.rules;
    },
    sample: async () => ({
      queued: [...rules.gates.byName.values()].reduce((sum, gate) => sum + gate.stats().queued, 0),
    }),
    close() {},
  };
}
