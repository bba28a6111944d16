import { politeClient } from './polite-client.js';
import type { Recording } from './record.js';
import type { Scenario } from './scenario.js';
import { type Protection, simulate } from './simulate.js';

export interface Run {
  readonly name: string;
  readonly recording: Recording;
}

export const BASELINES = { AIMD: 'aimd', Vegas: 'vegas', Gradient2: 'gradient2' } as const;

/**
 * Runs the scenario with no protection, with each baseline if they are wanted, and with its own protection. If its
 * clients retry, it also runs with Headgate's client in their place.
 */
export function compare(scenario: Scenario, seed: number, withBaselines: boolean): Run[] {
  const { gate, limiter } = scenario;
  const protections = new Map<string, Protection>([['no protection', {}]]);
  if (limiter !== undefined) protections.set('limiter alone', { limiter });
  for (const [name, concurrency] of withBaselines ? Object.entries(BASELINES) : []) {
    protections.set(name, { limiter, gate: { ...gate, concurrency } });
  }
  protections.set(limiter === undefined ? 'gate' : 'limiter and gate', { limiter, gate });
  if (scenario.clients.some(({ retries }) => retries > 0)) {
    protections.set('client alone', { client: politeClient });
    protections.set(`${limiter === undefined ? '' : 'limiter, '}gate and client`, {
      limiter,
      gate,
      client: politeClient,
    });
  }
  return [...protections].map(([name, protection]) => ({ name, recording: simulate(scenario, protection, { seed }) }));
}
