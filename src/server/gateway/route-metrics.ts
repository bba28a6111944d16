import type { RouteOutcome } from '../../admin/api.js';
import type { Clock } from '../../base/clock.js';
import { flatCopy } from '../../base/memo.js';
import { type Collector, MAX_ALWAYS_REPORTED } from '../../metrics/collector.js';
import type { MetricFamily } from '../../metrics/family.js';
import { type MetricReading, reading } from '../../metrics/readings.js';
import { clientKeyOf } from '../../rules/events.js';
import type { Match } from '../../rules/match/match.js';
import type { Verdict } from '../../rules/respond/verdict.js';
import type { HttpRefusal } from '../../signals/refusal.js';
import { type LlmCall, MeteredCall } from './llm/call.js';
import type { GatewayRoutes, Route } from './routes.js';

/** Clients choose the model's name, so further models are counted together as `other`. */
const MAX_MODELS = 200;
const MAX_MODEL_LENGTH = 100;

/** Counts how each route's requests end, how its upstreams are, and what each model has used. */
export class RouteMetrics {
  readonly clock: Clock;
  private readonly collector: Collector;
  private readonly responses: MetricFamily;
  private readonly durations: MetricFamily;
  private readonly models = new Set<string>();
  /** Among many routes, only the servers of these are reported. They have been used since the last read. */
  private readonly used = new Map<string, Route>();
  private routes: GatewayRoutes;

  constructor(collector: Collector, clock: Clock, routes: GatewayRoutes) {
    this.clock = clock;
    this.collector = collector;
    this.responses = collector.family('route.responses');
    this.durations = collector.family('route.upstream.duration');
    this.routes = routes;
    collector.poll(() => this.readServers());
  }

  watch(routes: GatewayRoutes): void {
    this.routes = routes;
  }

  countResponse(route: Route, outcome: RouteOutcome, upstreamMs: number | undefined): void {
    const { name } = route.settings;
    this.responses.at(name, outcome).value++;
    if (upstreamMs !== undefined) this.durations.observe(this.durations.at(name), upstreamMs / 1000);
    if (this.routes.all.length > MAX_ALWAYS_REPORTED) this.used.set(name, route);
  }

  /** Reports a request that a route's `access` has turned away, which the rules know nothing of. */
  countDenial({ identity, routes }: Match, status: number): void {
    const reason = status === 401 ? 'missing-key' : 'forbidden';
    this.routes.rules.reporter.outcomes.emit('refusal', {
      status,
      reason,
      key: clientKeyOf(identity),
      route: routes[0],
    });
  }

  countUsage(call: MeteredCall): void {
    const { collector, models } = this;
    const [input, output] = [call.finalCost('input-tokens'), call.finalCost('output-tokens')];
    if (input + output === 0) return;
    const name = flatCopy(call.model.slice(0, MAX_MODEL_LENGTH).toWellFormed());
    if (models.size < MAX_MODELS) models.add(name);
    const model = models.has(name) ? name : 'other';
    collector.family('llm.calls').at(model).value++;
    collector.family('llm.tokens').at(model, 'input').value += input;
    collector.family('llm.tokens').at(model, 'output').value += output;
    collector.family('llm.spend').at(model).value += call.finalCost('price');
  }

  private readServers(): MetricReading[] {
    const { all } = this.routes;
    const routes = all.length > MAX_ALWAYS_REPORTED ? [...this.used.values()] : all;
    this.used.clear();
    return routes.flatMap(({ settings, balancer }) =>
      balancer.members.flatMap(({ upstream: { origin, endpoints } }) => {
        const states = endpoints.map(({ health }) => health.state);
        return [...new Set(states)].map((state) =>
          reading('route.servers', states.filter((one) => one === state).length, settings.name, origin, state),
        );
      }),
    );
  }
}

/** What the metrics need to know of one request. */
export class RouteEntry {
  private readonly metrics: RouteMetrics;
  private match: Match | undefined = undefined;
  private route: Route | undefined = undefined;
  private forwardedAt: number | undefined = undefined;
  private upstreamMs: number | undefined = undefined;
  /** This is set if the gateway has answered in the upstream's place, or has broken off its response. */
  private outcome: RouteOutcome | undefined = undefined;

  constructor(metrics: RouteMetrics) {
    this.metrics = metrics;
  }

  matched(match: Match, route: Route | undefined): void {
    this.match = match;
    this.route = route;
  }

  forwarding(): void {
    this.forwardedAt = this.metrics.clock.now();
  }

  responded(): void {
    this.upstreamMs = this.metrics.clock.now() - (this.forwardedAt as number);
  }

  refused({ status }: HttpRefusal, verdict: Verdict): void {
    // The gateway answers some requests itself with success, such as a caller's request for its usage.
    if (status < 400) return;
    if (verdict.outcome.kind === 'shed') this.outcome = 'shed';
    else this.outcome = status === 502 || status === 504 ? 'unanswered' : 'refused';
    if ((status === 401 || status === 403) && verdict.refusal === undefined && this.match !== undefined)
      this.metrics.countDenial(this.match, status);
  }

  /** `status` is missing if the client has left before any answer, and `call` if no upstream has had the request. */
  end(status: number | undefined, call: LlmCall | undefined): void {
    const { metrics, route } = this;
    if (route === undefined) return;
    const outcome = this.outcome ?? (status === undefined ? 'abandoned' : status >= 500 ? 'failed' : 'served');
    metrics.countResponse(route, outcome, this.upstreamMs);
    if (call instanceof MeteredCall) metrics.countUsage(call);
  }
}
