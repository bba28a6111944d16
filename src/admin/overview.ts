import { sum } from '../metrics/readings.js';
import {
  type GateView,
  type InstanceView,
  type ModelView,
  OUTCOMES,
  type OutcomeRates,
  type Overview,
  type Rate,
  type RefusalKind,
  ROUTE_OUTCOMES,
  type RouteCounts,
  type RouteView,
  type RuleView,
  refusalKindOf,
  type TimeRange,
  type TimeSeries,
} from './api.js';
import type { Poller } from './poller.js';
import { eachRanking, listRanking } from './rankings.js';
import { busiest, entriesOf, kindOf, MAX_SHOWN, mergeSummaries, nameOf, type RangeSummary } from './summary.js';
import { type Amounts, divisorOf, type Subject, type SubjectKind, weightOf } from './tally.js';
import type { CounterLookup } from './target.js';

const SERVER_STATES = ['down', 'failing', 'up'];

/** Returns what the dashboard shows for one range. With `ofFleet`, it adds the other instances on the store. */
export function overviewOf(poller: Poller, range: TimeRange, ofFleet: boolean): Overview {
  const { target } = poller;
  const peers = poller.fleet.peers(ofFleet ? range : undefined);
  const own = poller.describeInstance();
  const summary = mergeSummaries([poller.summarize(range), ...peers.flatMap(({ summary }) => summary ?? [])]);
  const query = new SummaryQuery(summary);
  const lookups = target.lookups();
  const [firstEnd, firstSeconds = 0] = [summary.times[0], summary.seconds[0]];
  const since = firstEnd === undefined ? own.startedAt : Math.round(firstEnd - 1000 * firstSeconds);
  // The limiters' calls stand in for requests only if there is no middleware to count them.
  const hasRequests = target.ruleSets().length > 0;
  const refusals = (kind: RefusalKind): Overview['refusals'][RefusalKind] =>
    hasRequests || kind !== 'limited'
      ? query.refusals(kind)
      : { ...query.rate('total calls', ['refused']), statuses: [] };
  return {
    range,
    coverage: { host: own.host, processes: own.processes, reporting: own.reporting, since },
    instances: [
      { ...own, isIncluded: true },
      ...peers.map(({ instance, summary }): InstanceView => ({ ...instance, isIncluded: summary !== undefined })),
    ],
    times: [...summary.times],
    requests: query.flow(hasRequests ? 'total requests' : 'total calls'),
    refusals: { limited: refusals('limited'), denied: refusals('denied'), unchecked: refusals('unchecked') },
    upstreamErrors: query.rate('total responses', ['failed', 'unanswered']),
    rules: rulesIn(query, lookups),
    ruleNames: [...new Set(lookups.map(({ name }) => name))],
    callers: eachRanking((ranking) => listRanking(summary.callers[ranking], ranking)),
    recentRefusals: [...summary.refusals],
    routes: routesIn(query),
    gates: query
      .names('gate')
      .sort()
      .map((name) => query.gate(name)),
    overloadedGates: entriesOf(summary.recent).flatMap(([subject, { shed = 0 }]) =>
      kindOf(subject) === 'gate' && shed > 0 ? { name: nameOf(subject), shed } : [],
    ),
    models: query.names('model').map((name) => query.model(name)),
    isPartial: summary.isPartial,
    stores: poller.stores(),
    loadedAt: target.status.loadedAt,
    reloadError: target.status.reloadError ?? null,
  };
}

/** Returns the busiest rules, and as many idle ones as there is room for. One that a reload has removed comes last. */
function rulesIn(query: SummaryQuery, lookups: readonly CounterLookup[]): RuleView[] {
  const shown = new Set(query.names('rule'));
  for (const { name } of lookups) if (shown.size < MAX_SHOWN.rule) shown.add(name);
  // Rules on different routes may have the same name, and then share one plot.
  const inForce = new Map(lookups.filter(({ name }) => shown.has(name)).map(({ name, dryRun }) => [name, dryRun]));
  return [...new Set([...inForce.keys(), ...shown])].map((name) => ({
    name,
    dryRun: inForce.get(name) ?? false,
    flow: query.flow(`rule ${name}`),
  }));
}

/** The routes that are going wrong now come first, then the other busy ones, and then the idle ones. */
function routesIn(query: SummaryQuery): RouteView[] {
  const { summary } = query;
  const troubled = entriesOf(summary.recent).flatMap(([subject, { shed, failed, unanswered }]) =>
    kindOf(subject) === 'route' && (shed || failed || unanswered) ? nameOf(subject) : [],
  );
  const names = new Set([...troubled, ...query.names('route'), ...summary.upstreams.map(({ route }) => route)]);
  return [...names].slice(0, MAX_SHOWN.route).map((name) => query.route(name));
}

/** Turns a summary's amounts into rates and means. */
class SummaryQuery {
  readonly summary: RangeSummary;
  private readonly subjects: readonly Subject[];

  constructor(summary: RangeSummary) {
    const byWeight = entriesOf(summary.totals).sort((a, b) => weightOf(b[1]) - weightOf(a[1]));
    this.summary = summary;
    this.subjects = busiest(byWeight.map(([subject]) => subject));
  }

  /** Returns the names of the subjects of one kind, the busiest first. */
  names(kind: SubjectKind): string[] {
    return this.subjects.filter((subject) => kindOf(subject) === kind).map(nameOf);
  }

  rate(subject: Subject, fields: readonly string[]): Rate {
    const { totals, series, seconds } = this.summary;
    return {
      total: sum(fields.map((field) => totals[subject]?.[field] ?? 0)),
      perSecond: seconds.map((length, at) =>
        rounded(sum(fields.map((field) => series[subject]?.[field]?.[at] ?? 0)) / length),
      ),
    };
  }

  flow(subject: Subject): OutcomeRates {
    return Object.fromEntries(OUTCOMES.map((outcome) => [outcome, this.rate(subject, [outcome])])) as OutcomeRates;
  }

  /** Each field of the refusals is a reason and a status. */
  refusals(kind: RefusalKind): Overview['refusals'][RefusalKind] {
    const fields = Object.keys(this.summary.totals['total refusals'] ?? {}).filter(
      (field) => refusalKindOf(field.split(' ')[0] as string) === kind,
    );
    const statuses = new Set(fields.map((field) => Number(field.split(' ')[1])));
    return { ...this.rate('total refusals', fields), statuses: [...statuses].sort() };
  }

  gate(name: string): GateView {
    const subject: Subject = `gate ${name}`;
    const { series, seconds, totals } = this.summary;
    const amount = (field: string, at: number): number => series[subject]?.[field]?.[at] ?? 0;
    const level = (field: string): number[] => this.rate(subject, [field]).perSecond;
    const means = (field: string): TimeSeries =>
      seconds.map((_, at) =>
        amount('admitted', at) > 0 ? meanMs(amount(field, at), amount(divisorOf(field), at)) : null,
      );
    return {
      name,
      // Among many gates, one that is idle reports no limit, which is shown as a gap.
      concurrency: level('concurrency').map((limit) => limit || null),
      inFlight: level('inFlight'),
      queued: level('queued'),
      serviceMs: means('service'),
      waitMs: means('wait'),
      shed: totals[subject]?.shed ?? 0,
    };
  }

  route(name: string): RouteView {
    const { totals, recent, seconds, upstreams } = this.summary;
    const amounts = totals[`route ${name}`] ?? {};
    const requests = countsOf(amounts);
    const servers = upstreams.filter(({ route }) => route === name);
    return {
      name,
      requests,
      recent: countsOf(recent[`route ${name}`] ?? {}),
      perSecond: rounded(sum(Object.values(requests)) / (sum(seconds) || 1)),
      latencyMs: meanMs(amounts.latency ?? 0, amounts[divisorOf('latency')] ?? 0),
      // Each process and instance has its own view of a server, and the worst of them is shown.
      upstreams: [...new Set(servers.map(({ url }) => url))].map((url) => {
        const states = servers.filter((server) => server.url === url).map(({ state }) => state);
        return { url, state: states.sort((a, b) => SERVER_STATES.indexOf(a) - SERVER_STATES.indexOf(b))[0] ?? 'up' };
      }),
    };
  }

  model(name: string): ModelView {
    const { calls = 0, input = 0, output = 0, spend = 0 } = this.summary.totals[`model ${name}`] ?? {};
    return { name, calls, inputTokens: input, outputTokens: output, spend: Number(spend.toFixed(9)) };
  }
}

function countsOf(amounts: Amounts): RouteCounts {
  return Object.fromEntries(ROUTE_OUTCOMES.map((outcome) => [outcome, amounts[outcome] ?? 0])) as RouteCounts;
}

function meanMs(seconds: number, divisor: number): number | null {
  return divisor > 0 ? rounded((1000 * seconds) / divisor) : null;
}

function rounded(value: number): number {
  return Number(value.toPrecision(4));
}
