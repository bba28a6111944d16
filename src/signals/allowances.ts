import { type List, parseDictionary, parseList } from 'structured-headers';
import { parseDuration } from '../base/duration.js';
import { type HeaderReader, readDecimal, readHttpDate, waitUntil } from './retry-after.js';

/** What a server says is left of one of its limits. */
export interface Remaining {
  readonly name: string;
  readonly remaining: number;
  /** `undefined` if the server does not say. */
  readonly resetMs: number | undefined;
  /** Whether a request takes one unit. If not, as with tokens, only running out is of use. */
  readonly countsRequests: boolean;
}

const MAX_FIELD_LENGTH = 4096;
const MAX_LIMITS = 16;
const OPENAI_UNITS = ['requests', 'tokens'];
const ANTHROPIC_UNITS = [...OPENAI_UNITS, 'input-tokens', 'output-tokens'];

/** Reads every IETF draft, and the dialects of GitHub, Discord, OpenAI and Anthropic. What is malformed is left out. */
export function readRemaining(header: HeaderReader, now: number): Remaining[] {
  // A cache's copy tells of another time, and perhaps of another caller.
  if ((readDecimal(header('age')) ?? 0) > 0) return [];
  const found = readDraftField(header);
  const add = (name: string, remaining: string, resets: readonly string[], countsRequests = true): void => {
    const units = readDecimal(header(remaining));
    if (units === undefined) return;
    const resetMs = resets.map((reset) => readReset(header(reset), header, now)).find((ms) => ms !== undefined);
    found.push({ name, remaining: units, resetMs, countsRequests });
  };
  // A server that speaks several of these says the same in each, and a delay is better than a date.
  if (found.length === 0) add('', 'ratelimit-remaining', ['ratelimit-reset']);
  if (found.length === 0) add('', 'x-ratelimit-remaining', ['x-ratelimit-reset-after', 'x-ratelimit-reset']);
  for (const unit of OPENAI_UNITS)
    add(unit, `x-ratelimit-remaining-${unit}`, [`x-ratelimit-reset-${unit}`], unit === 'requests');
  for (const unit of ANTHROPIC_UNITS) {
    add(unit, `anthropic-ratelimit-${unit}-remaining`, [`anthropic-ratelimit-${unit}-reset`], unit === 'requests');
  }
  return found;
}

/** The name of the group of routes that the figures are for, where the server has such groups. */
export function readBucket(header: HeaderReader): string | undefined {
  if (header('x-ratelimit-global')?.toLowerCase() === 'true') return undefined;
  return (header('x-ratelimit-bucket') ?? header('x-ratelimit-resource'))?.slice(0, 100);
}

/** `RateLimit`: a dictionary in draft 7, and a list from draft 8 on. Draft 12 renames `r` and `t` to `a` and `w`. */
function readDraftField(header: HeaderReader): Remaining[] {
  const text = header('ratelimit');
  const figure = (value: unknown): number | undefined => (typeof value === 'number' && value >= 0 ? value : undefined);
  const entry = (name: string, remaining: unknown, reset: unknown, countsRequests: boolean): Remaining[] => {
    const seconds = figure(reset);
    if (figure(remaining) === undefined) return [];
    return [
      {
        name,
        remaining: remaining as number,
        resetMs: seconds === undefined ? undefined : seconds * 1000,
        countsRequests,
      },
    ];
  };
  const dictionary = parseField(parseDictionary, text);
  if (dictionary?.has('remaining'))
    return entry('', dictionary.get('remaining')?.[0], dictionary.get('reset')?.[0], true);

  const limits = parseField(parseList, text)?.slice(0, MAX_LIMITS) ?? [];
  const policies: List = (limits.length > 0 && parseField(parseList, header('ratelimit-policy'))) || [];
  return limits.flatMap(([item, parameters]) => {
    const name = String(item).toLowerCase();
    const unit = policies.find(([policy]) => String(policy).toLowerCase() === name)?.[1].get('qu') ?? 'requests';
    // Its figure counts the request that it answers, which has ended.
    if (unit === 'concurrent-requests') return [];
    return entry(
      name,
      parameters.get('r') ?? parameters.get('a'),
      parameters.get('t') ?? parameters.get('w'),
      unit === 'requests',
    );
  });
}

function parseField<Field>(parse: (text: string) => Field, text: string | null | undefined): Field | undefined {
  try {
    return typeof text === 'string' && text.length <= MAX_FIELD_LENGTH ? parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/** A delay, a duration such as `6m0s`, or an instant. Only size tells a delay from epoch seconds or milliseconds. */
function readReset(text: string | null | undefined, header: HeaderReader, now: number): number | undefined {
  if (typeof text !== 'string') return undefined;
  const number = readDecimal(text);
  if (number !== undefined)
    return number < 1e9 ? number * 1000 : waitUntil(number < 1e12 ? number * 1000 : number, header, now);
  const instant = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/i.test(text) ? Date.parse(text) : readHttpDate(text);
  if (instant !== undefined) return Number.isNaN(instant) ? undefined : waitUntil(instant, header, now);
  return /^\d/.test(text) ? parseDuration(text) : undefined;
}
