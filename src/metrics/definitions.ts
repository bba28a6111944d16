/** All exporters share one definition. Names follow OpenTelemetry's conventions, and Prometheus's are derived. */
export interface MetricDefinition {
  /** The values of an `upDownCounter` can be added across processes, and those of a `gauge` cannot. */
  readonly kind: 'counter' | 'upDownCounter' | 'gauge' | 'histogram';
  /** The unit is `s` for seconds, or else the thing that is counted, in braces. */
  readonly unit: string;
  readonly labels: readonly string[];
  readonly help: string;
  /** This says how the values of several processes are merged. By default they are added. */
  readonly merge?: 'max' | 'mean';
}

/** Every histogram's buckets have these upper bounds, in seconds. */
export const BUCKET_BOUNDS: readonly number[] = [
  0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60,
];

const counting =
  (kind: 'counter' | 'upDownCounter') =>
  (thing: string, labels: string[], help: string): MetricDefinition => ({ kind, unit: `{${thing}}`, labels, help });
const counter = counting('counter');
const upDownCounter = counting('upDownCounter');
const gauge = (unit: string, merge: 'max' | 'mean', labels: string[], help: string): MetricDefinition => ({
  kind: 'gauge',
  unit,
  merge,
  labels,
  help,
});
const histogram = (labels: string[], help: string): MetricDefinition => ({
  kind: 'histogram',
  unit: 's',
  labels,
  help,
});

export const METRICS = {
  requests: counter('request', ['middleware', 'outcome'], 'Requests that were allowed, refused or shed.'),
  'request.refusals': counter('request', ['middleware', 'reason', 'status'], 'Why requests were refused or shed.'),
  'rule.decisions': counter('decision', ['rule', 'outcome'], 'What became of the requests that a rule counted.'),
  'rule.refusals': counter('decision', ['rule', 'reason'], 'Why a rule refused.'),
  'rule.degraded_decisions': counter('decision', ['rule'], 'Decisions of a rule made without the shared store.'),
  caller_lookups: counter('lookup', ['middleware', 'outcome'], 'Lookups of API keys, by how they ended.'),
  'webhook.attempts': counter('attempt', ['middleware', 'outcome'], 'Attempts to deliver a warning about a quota.'),

  'route.responses': counter('request', ['route', 'outcome'], "How a gateway's requests ended."),
  'route.upstream.duration': histogram(['route'], 'How long upstreams took to begin their responses.'),
  // Each process judges the same servers for itself, so these values are not added.
  'route.servers': gauge('{server}', 'max', ['route', 'upstream', 'state'], 'Servers that are up, failing or down.'),

  'llm.calls': counter('call', ['model'], 'Calls on LLM routes that used any tokens.'),
  'llm.tokens': counter('token', ['model', 'kind'], 'Input and output tokens.'),
  'llm.spend': counter('money', ['model'], "What the calls cost, at the policy's prices."),

  'limiter.decisions': counter('decision', ['limiter', 'outcome'], 'Calls that a limiter allowed or refused.'),
  'limiter.refusals': counter('decision', ['limiter', 'limit', 'reason'], 'Which limit refused, and why.'),
  'limiter.degraded_decisions': counter('decision', ['limiter'], 'Decisions made without the shared store.'),

  // Processes share one store and see the same outage, so these values are not added.
  'store.degraded': gauge('{store}', 'max', ['store'], '1 while decisions are made without the shared store.'),
  'store.outages': { ...counter('outage', ['store'], 'Times that the shared store became unreachable.'), merge: 'max' },
  'store.keys': gauge('{key}', 'max', ['store'], 'Counters and bans in a memory store.'),
  'store.overflows': { ...counter('call', ['store'], 'Calls whose new key found its table full.'), merge: 'max' },

  'gate.concurrency': upDownCounter('slot', ['gate'], 'The limit on work in flight.'),
  'gate.in_flight': upDownCounter('slot', ['gate'], 'The cost of the calls that hold a slot.'),
  'gate.queued': upDownCounter('call', ['gate'], 'Calls that wait for a slot.'),
  'gate.admissions': counter('call', ['gate', 'priority'], 'Calls that got a slot.'),
  'gate.refusals': counter('call', ['gate', 'priority', 'reason'], 'Calls that a gate shed.'),
  'gate.wait.duration': histogram(['gate'], 'How long admitted calls waited.'),
  'gate.service_time': gauge('s', 'mean', ['gate'], 'The recent mean time for which a slot is held.'),
  'gate.loop_delay': gauge('s', 'max', ['gate'], 'How late the event loop last was, if the gate watches it.'),

  'client.attempts': counter('attempt', ['client', 'outcome'], 'Attempts that were sent, by how they ended.'),
  'client.retries': counter('retry', ['client'], 'Retries that were planned.'),
  'client.rejections': counter('call', ['client', 'reason'], 'Calls refused without being sent.'),
  'client.pauses': counter('pause', ['client'], 'Times that a server told the client to wait.'),
  'client.breaker.transitions': counter('transition', ['client', 'state'], 'Times that a breaker entered a state.'),

  'consumer.messages': counter('message', ['consumer', 'outcome'], 'Messages that the consumer is done with.'),
  'consumer.setbacks': counter('attempt', ['consumer', 'reason'], 'Tries that failed, or were put off by a refusal.'),
  'consumer.broker_errors': counter('error', ['consumer'], 'Calls to the broker that failed.'),
  'consumer.concurrency': upDownCounter('handler', ['consumer'], 'The most handlers that may run.'),
  'consumer.in_flight': upDownCounter('handler', ['consumer'], 'Handlers that are running.'),
  'consumer.held': upDownCounter('message', ['consumer'], 'Messages received and not yet done.'),
  'consumer.state': upDownCounter('consumer', ['consumer', 'state'], '1 for the state that it is in.'),
  'consumer.process.duration': histogram(['consumer'], 'How long handlers took to succeed.'),

  // All processes that watch a queue see the same lag, so these values are not added.
  'queue.readable': gauge('{queue}', 'max', ['queue'], '1 while its lag can be read.'),
  'queue.lag': gauge('{message}', 'max', ['queue'], 'Messages that wait.'),
  'queue.drain_time': gauge('s', 'max', ['queue'], 'Until there is no lag; absent while lag is not falling.'),
  'queue.consumers_needed': gauge('{consumer}', 'max', ['queue'], 'How many consumers there should be.'),

  'throttle.decisions': counter('call', ['throttle', 'outcome'], 'Sends that were allowed or refused.'),
  'throttle.waiting': upDownCounter('call', ['throttle'], 'Sends that wait for room.'),
  'throttle.state': upDownCounter('throttle', ['throttle', 'state'], '1 for the state that it is in.'),

  'workers.expected': upDownCounter('process', [], 'Processes that should be taking traffic.'),
  'workers.reporting': upDownCounter('process', [], 'Processes that answered this scrape.'),
  'policy.load.timestamp': gauge('s', 'max', [], 'When the policy in force was loaded, since the epoch.'),
  'policy.reload.failed': gauge('{reload}', 'max', [], '1 if the last reload was refused.'),
} satisfies Record<string, MetricDefinition>;

export type MetricName = keyof typeof METRICS;

export const DEFINITIONS = Object.entries(METRICS) as [MetricName, MetricDefinition][];

export function namedLabels({ labels }: MetricDefinition, values: readonly string[]): Record<string, string> {
  return Object.fromEntries(labels.map((label, index) => [label, values[index] as string]));
}
