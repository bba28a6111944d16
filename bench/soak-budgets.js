// What the soak holds its LLM gateway to. Each function yields what is wrong, in words. Amounts are in dollars.
import { meets, note } from './soak-audit.js';
import { BUDGET, MAX_OUTPUT, PRICES, PROMPT, WORKERS } from './soak-policy.js';

const { input, output } = PRICES['claude-sonnet-4*'];
/** The dearest call's input, at the mock provider's three characters for a token, with the JSON around the prompt. */
const MOST_INPUT = (((PROMPT.length + 40) / 3) * input) / 1e6;
/** The dearest call reserves a token for each byte at the price of a cache write, and all of its output. */
const MOST_RESERVED = 1.25 * 3 * MOST_INPUT + (MAX_OUTPUT * output) / 1e6;
/** The usage record may keep the reservation of a call that ended this long before its worker was killed. */
const SETTLING_MS = 1000;
const ROUNDING = 1e-10;

/** The outcomes that each kind of team may get at any time. */
const EXPECTED = {
  capped: ['passed', 'refused'],
  metered: ['passed', 'failed', 'left'],
  regular: ['passed'],
  leaving: ['left'],
  unknown: ['unknown'],
};

/** A key that a worker has not seen gets 503 in an outage, but the team that calls all the time never does. */
export function* checkTeamOutcomes(calls, { kills, outages }) {
  for (const call of calls) {
    if (EXPECTED[call.kind].includes(call.outcome)) continue;
    if (call.outcome === 'broken' && meets(call, kills)) continue;
    if (call.outcome === 'shed' && call.kind !== 'regular' && meets(call, outages)) continue;
    yield `a call by ${call.team} at ${Math.round(call.from / 1000)} s: ${call.outcome}`;
  }
}

/**
 * The provider bills a team no more than its budget, but for the input of the call that takes the last of it. In an
 * outage, each worker may spend its share of what it last saw left. A team that is refused has spent most of its budget.
 */
export function* checkBudgets(calls, bills, { kills, outages }, figures) {
  for (const [team, own] of byTeam(calls.filter(({ kind }) => kind === 'capped'))) {
    const billed = total(own, bills);
    const shaken = own.some((call) => meets(call, outages));
    const most = shaken ? (2 - 1 / WORKERS) * BUDGET + WORKERS * MOST_INPUT : BUDGET + MOST_INPUT;
    const isSpent = own.slice(-10).filter(({ outcome }) => outcome === 'refused').length === 10;
    const least = isSpent && !shaken ? BUDGET - (1 + unsettled(own, kills).length) * MOST_RESERVED : 0;
    if (billed < least || billed > most) yield `${team} was billed ${billed}, and not from ${least} to ${most}`;
    note(figures, `a team's bill, of a budget of 1${shaken ? ', in an outage' : ''}`, +(billed / BUDGET).toFixed(3));
  }
}

/**
 * The usage export equals the provider's bill. A call whose worker was killed keeps its reservation, and a stream that
 * its client broke off is charged by an estimate.
 */
export function* checkExport(calls, bills, rows, { kills, outages }, figures) {
  const exported = new Map(rows.map(({ caller, used }) => [caller, used]));
  for (const [team, own] of byTeam(calls.filter(({ kind }) => kind !== 'unknown'))) {
    const isLeaving = own[0].kind === 'leaving';
    const [used, billed] = [exported.get(team) ?? 0, total(own, bills)];
    const doubtful = isLeaving ? own : unsettled(own, kills);
    const least = isLeaving ? billed / 10 : billed;
    const most = billed - total(doubtful, bills) + doubtful.length * MOST_RESERVED;
    if (used < least - ROUNDING || used > most + ROUNDING) {
      yield `the export has ${used} for ${team}, and not from ${least} to ${most}`;
    }
    const shaken = own.some((call) => meets(call, outages));
    const when = isLeaving ? ', streams left' : doubtful.length > 0 ? ', with a kill' : shaken ? ', in an outage' : '';
    if (billed > 0) note(figures, `a team's export, of a bill of 1${when}`, +(used / billed).toFixed(6));
    exported.delete(team);
  }
  for (const team of exported.keys()) yield `the export has a row for ${team}, which made no call`;
  const served = calls.filter(({ kind, id }) => kind === 'unknown' && bills.has(id));
  for (const { team } of served) yield `the provider served ${team}, whose key is not valid`;
}

/** The calls that may have been admitted, and not yet settled, when a worker was killed. */
function unsettled(calls, kills) {
  const moments = kills.map(({ from, to }) => ({ from: from - SETTLING_MS, to }));
  return calls.filter((call) => call.outcome !== 'refused' && meets(call, moments));
}

function total(calls, bills) {
  return calls.reduce((sum, { id }) => sum + (bills.get(id) ?? 0), 0);
}

function byTeam(calls) {
  const teams = new Map(calls.map(({ team }) => [team, []]));
  for (const call of calls) teams.get(call.team).push(call);
  return teams;
}
