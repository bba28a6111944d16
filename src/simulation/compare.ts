import type { Recording } from './record.js';
import type { Scenario } from './scenario.js';
import { type Protection, simulate } from './simulate.js';

export interface Run {
  readonly name: string;
  readonly recording: Recording;
}

const BASELINES = { AIMD: 'aimd', Vegas: 'vegas', Gradient2: 'gradient2' } as const;

/** The scenario with no protection, then with each baseline if they are wanted, and last with its own. */
export function compare(scenario: Scenario, seed: number, withBaselines: boolean): Run[] {
  const { gate, limiter } = scenario;
  const protections = new Map<string, Protection>([['no protection', {}]]);
  if (limiter !== undefined) protections.set('limiter alone', { limiter });
  for (const [name, concurrency] of withBaselines ? Object.entries(BASELINES) : []) {
    protections.set(name, { limiter, gate: { ...gate, concurrency } });
  }
  protections.set(limiter === undefined ? 'gate' : 'limiter and gate', { limiter, gate });
  return [...protections].map(([name, protection]) => ({ name, recording: simulate(scenario, protection, { seed }) }));
}
