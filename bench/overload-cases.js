import { fullRate, unloadedP99 } from '../dist/simulation/scenario.js';
import { simulate } from '../dist/simulation/simulate.js';

function service(workers, time, shape, extra = {}) {
  const name = [workers, `${time}ms`, shape, ...Object.entries(extra).flat()].join(' ');
  return { name, workers, time, shape, shards: 1, crowding: 0, changes: [], ...extra };
}

/** The estimator was tuned on the first group and the last, at twice capacity, with seeds below 100. */
export const SERVICES = {
  tuned: [
    service(4, 100, 'constant'),
    service(4, 100, 'exponential'),
    service(4, 100, 'bimodal'),
    service(32, 100, 'exponential', { crowding: 0.1 }),
    service(500, 100, 'constant'),
    service(500, 100, 'bimodal'),
  ],
  'kept aside': [
    service(4, 1, 'lognormal'),
    service(8, 1, 'constant'),
    service(16, 20, 'bimodal'),
    service(16, 50, 'lognormal', { crowding: 0.1 }),
    service(64, 1000, 'constant'),
    service(100, 20, 'exponential'),
    service(500, 1000, 'lognormal'),
  ],
  harsher: [
    service(1, 100, 'constant'),
    service(32, 100, 'exponential', { crowding: 0.5 }),
    service(32, 100, 'exponential', { shards: 8 }),
  ],
};

const FIRST_SEED = 101;
const gateOf = (concurrency) => ({ gate: { concurrency } });
const freed = (algorithm) => gateOf({ algorithm, window: '1s', min: 1, max: 10_000 });

/** The baselines stand behind the same queue as the default estimator. A star means windowed and unclamped. */
export const CONTENDERS = {
  headgate: { gate: {} },
  none: {},
  aimd: gateOf('aimd'),
  vegas: gateOf('vegas'),
  gradient2: gateOf('gradient2'),
  'aimd*': freed('aimd'),
  'vegas*': freed('vegas'),
  'gradient2*': freed('gradient2'),
};

/** The fixed limits worth trying, each with a queue that holds one unloaded p99. */
export function fixedLimits(model, waitInP99s = model.shards > 1 ? 0.25 : 1) {
  const factors = model.shards > 1 ? [2, 4, 6, 8, 12] : [1, 1.25];
  const maxWait = waitInP99s * unloadedP99(model);
  return factors.map((factor) => ({ gate: { concurrency: Math.ceil(factor * model.workers), maxWait } }));
}

/** `clients` give their `load` as a multiple of the service's full rate. */
export function scenarioOf(model, duration, clients) {
  const usual = { from: 0, until: Infinity, priority: 'normal', cost: 1, retries: 0, timeout: 10 * unloadedP99(model) };
  return {
    duration,
    service: model,
    clients: clients.map(({ load, ...own }, index) => ({
      ...usual,
      name: `c${index}`,
      rate: load * fullRate(model),
      ...own,
    })),
  };
}

/** As many seeds as `calls` pays for, up to `most`. */
export function affordableSeeds({ clients, duration }, calls, most) {
  const each = (clients.reduce((sum, { rate }) => sum + rate, 0) * duration) / 1000;
  return Math.max(1, Math.min(most, Math.floor(calls / each)));
}

/** The mean over `seeds` runs of each figure that `measure` returns. */
export function average(scenario, protection, { seeds, slices }, measure) {
  const runs = Array.from({ length: seeds }, (_, index) =>
    measure(simulate(scenario, protection, { seed: FIRST_SEED + index, slices })),
  );
  const mean = (figure) => runs.reduce((sum, run) => sum + run[figure], 0) / seeds;
  return Object.fromEntries(Object.keys(runs[0]).map((figure) => [figure, mean(figure)]));
}
