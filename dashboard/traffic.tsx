import type { JSX } from 'preact';
import type {
  OutcomeRates,
  Overview,
  Rate,
  RefusalKind,
  RuleView,
  StoreView,
  TrafficOutcome,
} from '../src/admin/api.js';
import { formatAmount } from '../src/admin/format.js';
import { printable } from '../src/report/printable.js';
import { Chart, type Trace } from './chart.js';
import { counted, formatShare } from './format.js';
import type { Tone } from './plot.js';

const LABELS: Record<TrafficOutcome, string> = {
  allowed: 'Allowed',
  refused: 'Refused',
  shed: 'Shed',
  'would-refuse': 'Would refuse',
};
const ENFORCED: readonly TrafficOutcome[] = ['allowed', 'refused', 'shed'];
const DRY_RUN: readonly TrafficOutcome[] = ['allowed', 'would-refuse', 'shed'];

/** A rule that was switched between dry run and enforced during the range shows both kinds of refusal. */
function tracesOf(flow: OutcomeRates, usual: readonly TrafficOutcome[]): Trace[] {
  return (['allowed', 'would-refuse', 'refused', 'shed'] as const)
    .filter((outcome) => usual.includes(outcome) || flow[outcome].total > 0)
    .map((outcome) => ({ label: LABELS[outcome], tone: outcome, values: flow[outcome].perSecond }));
}

function totalOf(flow: OutcomeRates): number {
  return Object.values(flow).reduce((sum, { total }) => sum + total, 0);
}

/** This is one way in which requests end. */
interface RequestResult extends Rate {
  readonly label: string;
  readonly tone: Tone;
  /** This ends the phrase that starts with its share of the requests. */
  readonly meaning: string;
}

function resultsOf({ requests, refusals }: Overview): RequestResult[] {
  const refused = (kind: RefusalKind, label: string, tone: Tone, usual: string): RequestResult => ({
    ...refusals[kind],
    label,
    tone,
    meaning: `got ${refusals[kind].statuses.join(' or ') || usual}`,
  });
  return [
    { ...requests.allowed, label: 'Allowed', tone: 'allowed', meaning: 'of requests' },
    refused('limited', 'Over a limit', 'refused', '429'),
    refused('denied', 'Not let in', 'denied', '401 or 403'),
    ...(refusals.unchecked.total > 0 ? [refused('unchecked', 'Not checked', 'neutral', '503')] : []),
    { ...requests.shed, label: 'Shed', tone: 'shed', meaning: 'got 503' },
  ];
}

export function Traffic({ overview, isStale }: { overview: Overview; isStale: boolean }): JSX.Element {
  const { requests, upstreamErrors, routes, stores } = overview;
  const results = resultsOf(overview);
  const all = results.reduce((sum, { total }) => sum + total, 0);
  const errors: RequestResult = { ...upstreamErrors, label: 'Upstream errors', tone: 'failed', meaning: 'of allowed' };
  const tile = ({ label, tone, total, meaning }: RequestResult, whole: number): JSX.Element => (
    <div key={label}>
      <dt class={`swatch ${tone}`}>{label}</dt>
      <dd class="large">{formatAmount(total)}</dd>
      <dd>
        {formatShare(total, Math.max(total, whole))} {meaning}
      </dd>
    </div>
  );
  return (
    <section class="card" aria-label="All requests">
      <dl class="tiles">
        {results.map((result) => tile(result, all))}
        {routes.length > 0 && tile(errors, requests.allowed.total)}
        {stores.map((store) => (
          <StoreTile key={store.name} store={store} isStale={isStale} />
        ))}
      </dl>
      <Chart
        overview={overview}
        title="Requests a second"
        traces={(errors.total > 0 ? withErrors(results, errors) : results).map(({ label, tone, perSecond }) => ({
          label,
          tone,
          values: perSecond,
        }))}
        stacked
        unit="/s"
        height={170}
      />
    </section>
  );
}

/** The upstream's errors are among the allowed requests, so in a stacked plot they are taken out of those. */
function withErrors([allowed, ...others]: readonly RequestResult[], errors: RequestResult): RequestResult[] {
  const perSecond = (allowed as RequestResult).perSecond.map((rate, at) =>
    Math.max(0, rate - (errors.perSecond[at] ?? 0)),
  );
  return [{ ...(allowed as RequestResult), label: 'Served', perSecond }, errors, ...others];
}

function StoreTile({ store, isStale }: { store: StoreView; isStale: boolean }): JSX.Element {
  const { name, shared, degraded, outages, keys } = store;
  const [state, tone] = isStale ? ['Unknown', ''] : degraded ? ['Unreachable', 'bad'] : ['Reachable', 'good'];
  return (
    <div>
      <dt>Store: {printable(name)}</dt>
      <dd class={`large ${shared ? `word ${tone}` : ''}`}>{shared ? state : formatAmount(keys ?? 0)}</dd>
      <dd>{shared ? `shared, ${counted(outages, 'outage')}` : 'keys in memory'}</dd>
    </div>
  );
}

export function Rules({ overview }: { overview: Overview }): JSX.Element {
  const { rules, ruleNames } = overview;
  return (
    <section aria-labelledby="rules">
      <h2 id="rules">
        Rules
        {ruleNames.length > rules.length && (
          <small>
            the busiest {rules.length} of {formatAmount(ruleNames.length)}
          </small>
        )}
      </h2>
      {rules.length === 0 && <p class="card empty">No rule has a limit.</p>}
      <div class="rules">
        {rules.map((rule) => (
          <RuleCard key={rule.name} rule={rule} overview={overview} />
        ))}
      </div>
    </section>
  );
}

function RuleCard({ rule: { name, dryRun, flow }, overview }: { rule: RuleView; overview: Overview }): JSX.Element {
  const total = totalOf(flow);
  const refused = formatShare(flow[dryRun ? 'would-refuse' : 'refused'].total, total);
  return (
    <article class="card" aria-label={`Rule ${name}`}>
      <header>
        <h3>{printable(name)}</h3>
        {dryRun && <span class="badge would-refuse">dry run</span>}
        <p>
          {total === 0 ? 'no requests' : `${dryRun ? 'would refuse' : 'refused'} ${refused} of ${formatAmount(total)}`}
        </p>
      </header>
      <Chart
        overview={overview}
        title={`Requests a second on ${name}`}
        traces={tracesOf(flow, dryRun ? DRY_RUN : ENFORCED)}
        stacked
        unit="/s"
        height={104}
      />
    </article>
  );
}
