// What the soak holds its subjects to. Each function yields what is wrong, in words.
import { LIMIT, SLOTS } from './soak-policy.js';

/**
 * A process may hold this much more at the end than once it was warm. Memory is in MiB. A caller lookup keeps up to
 * four idle connections to PostgreSQL, each with a timer.
 */
export const GROWTH = { heap: 1.5, rss: 40, descriptors: 4, timers: 8 };

export const meets = ({ from, to }, spells) => spells.some((spell) => from <= spell.to && to >= spell.from);

/** A connection may break only while a worker is being killed, and nothing may hang. */
export function* checkOutcomes(calls, { kills }) {
  for (const call of calls) {
    if (['passed', 'refused', 'shed', 'left'].includes(call.outcome)) continue;
    if (call.outcome !== 'broken' || !meets(call, kills)) yield `${call.kind} by ${call.via}: ${call.outcome}`;
  }
}

/**
 * A key passes exactly its limit. In an outage the instances' shares add up to one more limit, and a call may count
 * twice. A call that got no verdict may have been charged.
 */
export function* checkCounts(calls, { outages }, figures) {
  const byKey = new Map();
  for (const call of calls.filter(({ key }) => key !== undefined)) {
    const name = `${call.kind} ${call.key}`;
    byKey.set(name, [...(byKey.get(name) ?? []), call]);
  }
  for (const [name, own] of byKey) {
    const count = (outcome) => own.filter((call) => call.outcome === outcome).length;
    const [passed, refused] = [count('passed'), count('refused')];
    const shaken = own.some((call) => meets(call, outages));
    const least = shaken || refused === 0 ? 0 : LIMIT - (own.length - passed - refused);
    const most = shaken ? 2 * LIMIT : LIMIT;
    if (passed < least || passed > most) yield `${name} passed ${passed}, and not from ${least} to ${most}`;
    note(figures, `passed for a key, of ${LIMIT}${shaken ? ', in an outage' : ''}`, passed);
  }
}

/** By the service's own account of when it worked on each request that was answered in full. */
export function* checkSlots(calls, { outages }, figures) {
  const served = calls.filter(({ kind, outcome }) => kind === 'slow' && outcome === 'passed');
  for (const call of served) {
    const [at] = call.answer;
    const beside = served.filter(({ answer: [began, ended] }) => began <= at && at < ended);
    const shaken = beside.some((each) => meets(each, outages));
    if (beside.length > (shaken ? 2 * SLOTS : SLOTS)) yield `${beside.length} requests were served at once`;
    note(figures, `served at once, of ${SLOTS}${shaken ? ', in an outage' : ''}`, beside.length);
  }
}

/** No paced stream beats its rate. One that meets an outage may get a second burst. */
export function* checkPace(calls, { outages }, figures) {
  for (const call of calls.filter(({ speed }) => speed !== undefined)) {
    const shaken = meets(call, outages);
    if (call.speed > (shaken ? 2 : 1)) yield `${call.kind} by ${call.via} ran at ${call.speed} times its rate`;
    note(figures, `speed of a paced stream, of 1${shaken ? ', in an outage' : ''}`, +call.speed.toFixed(3));
  }
}

export function* checkGrowth(name, warm, last) {
  for (const [what, allowed] of Object.entries(GROWTH)) {
    if (last[what] > warm[what] + allowed) yield `${name}: ${what} grew from ${warm[what]} to ${last[what]}`;
  }
}

export function note(figures, name, value) {
  const { samples = 0, least = value, most = value } = figures[name] ?? {};
  figures[name] = { samples: samples + 1, least: Math.min(least, value), most: Math.max(most, value) };
}
