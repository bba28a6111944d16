import { type GateOptions, PRIORITIES } from '../backpressure/gate/index.js';
import { readDuration } from '../base/duration.js';
import { invalid, OptionError } from '../base/errors.js';
import type { LimitOptions } from '../limiter/limit-options.js';
import { parseYamlAs } from '../policy/read.js';
import {
  choice,
  crossChecked,
  duration,
  flag,
  mapping,
  number,
  oneOrMany,
  text,
  wholeNumber,
} from '../rules/schema/fields.js';
import { gate } from '../rules/schema/gate.js';
import { checkLimit, limitFields } from '../rules/schema/limit.js';
import type { Infer } from '../rules/schema/schema.js';
import { LEAST_LOOP_PAUSE_MS } from './arrivals.js';
import { type LatencyShape, SHAPES } from './random.js';
import { SCHEDULES, type Scenario, unloadedP99 } from './scenario.js';

/** An unprotected service holds every call in memory. */
const MAX_ATTEMPTS = 3_000_000;
const MAX_CLIENTS = 100;

const moment = duration.transform((value) => readDuration('', value));
const span = moment.refine((ms) => ms >= 0.001, ' is too short: use a duration above 0');

const MAX_WORKERS = 100_000;
const MAX_CALLS = 1_000_000;
const shape = choice(Object.keys(SHAPES) as LatencyShape[]);
const rate = number(0, 10_000_000);

const change = mapping({
  at: moment,
  slowdown: number(0.001, 1000).optional(),
  workers: wholeNumber(1, MAX_WORKERS).optional(),
});

const service = mapping({
  workers: wholeNumber(1, MAX_WORKERS),
  time: span,
  shape: shape.default('exponential'),
  schedule: choice(SCHEDULES).default('fifo'),
  shards: wholeNumber(1, 1000).default(1),
  crowding: number(0, 100).default(0),
  backlog: wholeNumber(0).optional(),
  changes: oneOrMany(change).default([]),
});

const traffic = mapping({
  name: text.optional(),
  rate: rate.default(0),
  rampTo: rate.optional(),
  burst: wholeNumber(1, MAX_CALLS).optional(),
  every: span.optional(),
  loops: wholeNumber(1, MAX_CALLS).optional(),
  from: moment.default(0),
  until: moment.default(Infinity),
  priority: choice(PRIORITIES).default('normal'),
  cost: number(0.001, 100_000).default(1),
  timeout: span.optional(),
  retries: wholeNumber(0, 10).default(0),
  time: span.optional(),
  shape: shape.optional(),
  usesWorker: flag.default(true),
  fails: flag.default(false),
});

const limiter = crossChecked(mapping(limitFields), (config, complain) => {
  if (config.algorithm !== 'concurrent') checkLimit(config, complain);
  else complain(['algorithm'], invalid('', 'concurrent', 'use a rate here, and gate.concurrency for work in flight'));
});

const scenarioFile = mapping({
  name: text.optional(),
  description: text.default(''),
  duration: span.default(60_000),
  service,
  clients: oneOrMany(traffic).refine((all) => all.length <= MAX_CLIENTS, ` has too many: keep to ${MAX_CLIENTS}`),
  chain: wholeNumber(1, 5).default(1),
  gate: gate.optional(),
  limiter: limiter.optional(),
});

type ScenarioFile = Infer<typeof scenarioFile>;

/** The most calls that a client makes in `ms`. */
function callsOf(client: Infer<typeof traffic>, { service }: ScenarioFile, ms: number): number {
  const { rate, rampTo = rate, burst = 0, every = Infinity, loops = 0, time = service.time, usesWorker } = client;
  const slowdown = usesWorker ? Math.min(1, ...service.changes.map(({ slowdown = 1 }) => slowdown)) : 1;
  // A loop of calls that use workers may be refused again and again, and then only its pause holds it back.
  const loopMs = usesWorker ? Math.min(time * slowdown, LEAST_LOOP_PAUSE_MS) : time;
  return (ms * (rate + rampTo)) / 2000 + burst * Math.max(1, Math.ceil(ms / every)) + loops * Math.ceil(ms / loopMs);
}

/** Finds the faults that involve several fields, each of which is right by itself. */
function* conflicts(file: ScenarioFile): Generator<[PropertyKey[], OptionError]> {
  const { duration, service, clients, chain } = file;
  const sizes = [service, ...service.changes].flatMap(({ workers }) => workers ?? []);
  const pool = Math.min(...sizes) / service.shards;
  const uneven = sizes.find((workers) => workers % service.shards !== 0);
  if (uneven !== undefined) {
    yield [['service', 'shards'], invalid('', service.shards, `use a number that divides ${uneven} workers`)];
  }
  for (const [index, { slowdown, workers }] of service.changes.entries()) {
    if ((slowdown ?? workers) !== undefined) continue;
    yield [['service', 'changes', index], new OptionError(' changes nothing: give it slowdown or workers')];
  }
  let attempts = 0;
  for (const [index, client] of clients.entries()) {
    const { from, until, cost, retries, burst, every } = client;
    const ms = Math.min(until, duration) - from;
    const calls = callsOf(client, file, ms);
    if (cost > pool) yield [['clients', index, 'cost'], invalid('', cost, `use at most a pool's ${pool} workers`)];
    if (every !== undefined && burst === undefined) {
      yield [['clients', index, 'every'], new OptionError(' is the time between bursts: give burst too')];
    } else if (ms <= 0) {
      yield [['clients', index, 'from'], new OptionError(' is too late: put it before until and the end')];
    } else if (calls === 0)
      yield [['clients', index], new OptionError(' makes no calls: give it rate, burst or loops')];
    else attempts += calls * (1 + retries) ** chain;
  }
  if (attempts > MAX_ATTEMPTS) {
    const [made, most] = [Math.round(attempts), MAX_ATTEMPTS].map((count) => count.toLocaleString('en'));
    yield [['clients'], new OptionError(` may make ${made} attempts, over ${most}: lower a rate or the duration`)];
  }
}

const checkedFile = scenarioFile.transform((file, issues) => {
  for (const [path, { message }] of conflicts(file)) issues.push({ path, message });
  return file;
});

/** Throws a `PolicyError` with all that is wrong, each at its line. */
export function parseScenario(yaml: string, file: string): Scenario {
  const parsed = parseYamlAs(checkedFile, yaml, file, process.env);
  return {
    ...parsed,
    name: parsed.name ?? file,
    clients: parsed.clients.map((client, index) => ({
      ...client,
      name: client.name ?? `client ${index + 1}`,
      timeout:
        client.timeout ??
        10 * unloadedP99({ time: client.time ?? parsed.service.time, shape: client.shape ?? parsed.service.shape }),
    })),
    gate: (parsed.gate ?? {}) as GateOptions,
    limiter: parsed.limiter as LimitOptions | undefined,
  };
}
