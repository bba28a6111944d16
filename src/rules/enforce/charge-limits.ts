// The first half of the enforce stage, which charges a plan on the store.
import { andThen, type Eventually, mapSequentially } from '../../base/eventually.js';
import { Charge } from '../../limiter/charge.js';
import type { Engine } from '../../limiter/engine.js';
import type { WaitSettings } from '../../limiter/waiting/wait-queue.js';
import { allFit } from '../../stores/store.js';
import {
  type ChargePlan,
  isRejection,
  type PlannedCharge,
  type RulePlan,
  type StreamLimit,
} from '../plan/charge-plan.js';
import { canRunOut, streamLimitsIn } from '../plan/stream-limits.js';
import type { RequestView } from '../request/view.js';
import type { LimitResult, Outcome, RuleCharge } from './outcome.js';

type Charges = readonly PlannedCharge[];

/** Charges all the enforced rules or none, and holds the request where they say so. Dry runs follow if it is allowed. */
export function chargeLimits(engine: Engine, plan: ChargePlan, request: RequestView): Eventually<Outcome> {
  const streams = streamLimitsIn(plan);
  return streams.length === 0 ? chargeRequest(engine, plan, request) : checkStreams(engine, plan, request, streams);
}

/** A request whose quota of bytes or messages is spent is refused now, and not once its stream has begun. */
function checkStreams(
  engine: Engine,
  plan: ChargePlan,
  request: RequestView,
  streams: readonly StreamLimit[],
): Eventually<Outcome> {
  const quotas = streams.filter((stream) => !stream.rule.isDryRun && canRunOut(stream));
  const isRejected = plan.some((entry) => isRejection(entry) && !entry.rule.isDryRun);
  if (quotas.length === 0 || isRejected) return chargeRequest(engine, plan, request);
  return andThen(engine.check(quotas), (answers) =>
    allFit(answers)
      ? chargeRequest(engine, plan, request)
      : applyResult(engine, plan, new Charge<PlannedCharge>(engine, quotas, answers)),
  );
}

function chargeRequest(engine: Engine, plan: ChargePlan, request: RequestView): Eventually<Outcome> {
  let enforced: Charges | undefined;
  for (const entry of plan) {
    if (entry.rule.isDryRun || entry.kind === 'skipped') continue;
    if (entry.kind !== 'charge') return entry;
    if (entry.charges.length > 0) enforced = enforced?.concat(entry.charges) ?? entry.charges;
  }
  if (enforced === undefined) return chargeDryRuns(engine, plan, undefined);
  if (enforced.some(mayHold)) return waitForRoom(engine, plan, enforced, request);
  return chargeAtOnce(engine, plan, enforced, request);
}

function applyResult(engine: Engine, plan: ChargePlan, result: LimitResult): Eventually<Outcome> {
  if (result instanceof Charge && result.decision.allowed) return chargeDryRuns(engine, plan, result);
  return { kind: 'denied', result, decidedAt: engine.clock.wallNow() };
}

/** Charges each dry-run rule by itself, so that none affects another, and none starts a ban. */
function chargeDryRuns(engine: Engine, plan: ChargePlan, enforced: RuleCharge | undefined): Eventually<Outcome> {
  const charges = enforced === undefined ? [] : [enforced];
  return plan.some(isDryRun) ? addDryRuns(engine, plan, enforced, charges) : allowed(engine, enforced, charges);
}

function addDryRuns(
  engine: Engine,
  plan: ChargePlan,
  enforced: RuleCharge | undefined,
  charges: readonly RuleCharge[],
): Eventually<Outcome> {
  const tried = mapSequentially(plan.filter(isDryRun), (entry) => engine.charge(entry.charges, false));
  return andThen(tried, (more) => allowed(engine, enforced, [...charges, ...more]));
}

function isDryRun(entry: RulePlan): entry is RulePlan & { kind: 'charge' } {
  return entry.rule.isDryRun && entry.kind === 'charge' && entry.charges.length > 0;
}

function allowed({ clock }: Engine, enforced: RuleCharge | undefined, charges: readonly RuleCharge[]): Outcome {
  return { kind: 'allowed', enforced, charges, permit: undefined, decidedAt: enforced ? clock.wallNow() : 0 };
}

function waitForRoom(engine: Engine, plan: ChargePlan, charges: Charges, request: RequestView): Eventually<Outcome> {
  const maxWait = Math.min(...charges.filter(mayHold).map(({ rule }) => rule.maxWait));
  const hold = (): Eventually<Outcome> =>
    andThen(engine.waiting.wait(charges, waitSettings(maxWait, request)), (result) =>
      applyResult(engine, plan, result),
    );
  const immediate = charges.filter((charge) => !mayHold(charge));
  if (immediate.length === 0) return hold();
  // A rule with no `maxWait` refuses at once, and starts its ban, whatever the others would do.
  return andThen(engine.check(immediate), (answers) =>
    allFit(answers) ? hold() : chargeAtOnce(engine, plan, charges, request),
  );
}

function chargeAtOnce(engine: Engine, plan: ChargePlan, charges: Charges, request: RequestView): Eventually<Outcome> {
  const charge = engine.charge(charges, true);
  if (charge instanceof Promise) return charge.then((made) => serveDelay(engine, plan, made, request));
  return serveDelay(engine, plan, charge, request);
}

/** A leaky bucket allows a request with a delay, for which it is held here. */
function serveDelay(engine: Engine, plan: ChargePlan, charge: RuleCharge, request: RequestView): Eventually<Outcome> {
  if (charge.decision.delayMs === 0) return applyResult(engine, plan, charge);
  const served = engine.waiting.serveDelay(charge, waitSettings(Infinity, request));
  return andThen(served, (result) => applyResult(engine, plan, result));
}

function mayHold({ rule }: PlannedCharge): boolean {
  return rule.maxWait > 0;
}

function waitSettings(maxWait: number, request: RequestView): WaitSettings {
  return { maxWait, caller: undefined, weight: 1, signal: request.signal ?? signalOf(request) };
}

function signalOf(request: RequestView): AbortSignal {
  const controller = new AbortController();
  request.whenGone(() => controller.abort());
  return controller.signal;
}
