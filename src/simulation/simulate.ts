import { type GateOptions, PromiseGate, readSettings } from '../backpressure/gate/index.js';
import { VirtualTime } from '../base/virtual-time.js';
import { createLimiter } from '../limiter/create-limiter.js';
import type { LimitOptions } from '../limiter/limit-options.js';
import { type ClientModel, impatientClient, relay } from './client.js';
import type { Endpoint } from './endpoint.js';
import { behindGate, behindLimiter } from './protection.js';
import { exponential, type Random, seededRandom } from './random.js';
import { Recording } from './record.js';
import type { Scenario, Traffic } from './scenario.js';
import { modelService } from './service.js';

export interface Protection {
  readonly gate?: GateOptions | undefined;
  readonly limiter?: LimitOptions | undefined;
  /** How every caller behaves. Default `impatientClient`. */
  readonly client?: ClientModel;
}

export interface RunSettings {
  /** Default 1. The same seed brings the same arrivals, whatever the protection. */
  readonly seed?: number;
  /** How many slices of time to record. Default 120. */
  readonly slices?: number;
}

/** Runs the real gate and limiter on virtual time, against a modelled service. */
export function simulate(scenario: Scenario, protection: Protection, settings: RunSettings = {}): Recording {
  const { seed = 1, slices = 120 } = settings;
  const { client: clientModel = impatientClient } = protection;
  const clock = new VirtualTime();
  let streams = 0;
  const newRandom = (): Random => seededRandom(seed, streams++);

  let endpoint = modelService(scenario.service, clock, newRandom());
  const random = newRandom();
  const gate = protection.gate && new PromiseGate(readSettings({ ...protection.gate, clock, random }));
  if (gate) endpoint = behindGate(gate, endpoint);
  if (protection.limiter) endpoint = behindLimiter(createLimiter({ ...protection.limiter, clock }), endpoint, clock);

  const recording = new Recording(scenario.duration, slices, scenario.clients.length);
  for (const [index, traffic] of scenario.clients.entries()) {
    const counted: Endpoint = (attempt, reply) => {
      recording.addAttempt(index, clock.now());
      endpoint(attempt, reply);
    };
    const jitter = newRandom();
    let client = clientModel(traffic, counted, clock, jitter);
    for (let hop = 1; hop < (scenario.chain ?? 1); hop++) client = clientModel(traffic, relay(client), clock, jitter);
    arrive(traffic, clock, newRandom(), (at) => client((ending) => recording.add(index, ending, at, clock.now())));
  }
  for (let slice = 1; slice <= slices; slice++) {
    while (clock.step(slice * recording.sliceMs));
    if (gate) recording.limits.push(gate.stats().concurrency);
  }
  return recording;
}

/** Poisson arrivals, in an open loop: they do not slow down when the service does. */
function arrive({ rate, from, until }: Traffic, clock: VirtualTime, random: Random, call: (at: number) => void): void {
  const gapMs = (): number => (1000 / rate) * exponential(random);
  const next = (): void => {
    if (clock.now() >= until) return;
    clock.after(gapMs(), next);
    call(clock.now());
  };
  clock.after(from + gapMs(), next);
}
