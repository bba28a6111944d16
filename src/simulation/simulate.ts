import { type GateOptions, PromiseGate, readSettings } from '../backpressure/gate/index.js';
import { VirtualTime } from '../base/virtual-time.js';
import { createLimiter } from '../limiter/create-limiter.js';
import type { LimitOptions } from '../limiter/limit-options.js';
import { sendTraffic } from './arrivals.js';
import { type ClientModel, impatientClient, relay } from './client.js';
import type { Callee } from './endpoint.js';
import { behindGate, behindLimiter, type Departure } from './protection.js';
import { type Random, SHAPES, seededRandom } from './random.js';
import { Recording } from './record.js';
import type { Scenario } from './scenario.js';
import { modelService } from './service.js';

export interface Protection {
  readonly gate?: GateOptions | undefined;
  readonly limiter?: LimitOptions | undefined;
  /** What the gate hears when a client gives up. Default `signal`. */
  readonly departure?: Departure;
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
  if (gate) endpoint = behindGate(gate, endpoint, protection.departure ?? 'signal');
  if (protection.limiter) endpoint = behindLimiter(createLimiter({ ...protection.limiter, clock }), endpoint, clock);

  const recording = new Recording(scenario.duration, slices, scenario.clients.length);
  for (const [index, traffic] of scenario.clients.entries()) {
    const { time = scenario.service.time, shape = scenario.service.shape, usesWorker = true, fails = false } = traffic;
    const workRandom = newRandom();
    const counted: Callee = (attempt, reply) => {
      recording.count(index, 'attempts', clock.now());
      // The work is drawn on arrival, so that a call takes as long under one protection as under another.
      const workMs = time * SHAPES[shape].draw(workRandom);
      endpoint(Object.assign(attempt, { workMs, usesWorker, fails }), (refusal) => {
        const isUseful = refusal === undefined && usesWorker && !attempt.abandoned;
        if (isUseful) recording.addUsefulWork(index, workMs * attempt.cost, clock.now());
        reply(refusal);
      });
    };
    const jitter = newRandom();
    let client = clientModel(traffic, counted, clock, jitter);
    for (let hop = 1; hop < (scenario.chain ?? 1); hop++) client = clientModel(traffic, relay(client), clock, jitter);
    sendTraffic({ ...traffic, until: Math.min(traffic.until, scenario.duration) }, clock, newRandom(), (done) => {
      const startedAt = clock.now();
      recording.count(index, 'started', startedAt);
      client((ending, retryAfterMs) => {
        recording.add(index, ending, startedAt, clock.now());
        done?.(ending, retryAfterMs);
      });
    });
  }
  for (let slice = 1; slice <= slices; slice++) {
    while (clock.step(slice * recording.sliceMs));
    if (gate) recording.limits.push(gate.stats().concurrency);
  }
  return recording;
}
