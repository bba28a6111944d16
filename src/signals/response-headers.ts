import { invalid } from '../base/errors.js';
import { readChoice } from '../base/options.js';
import type { Decision } from '../limiter/decision.js';

export const HEADER_STYLES = ['x-ratelimit', 'draft-6', 'draft-7', 'draft-8'] as const;
export type HeaderStyle = (typeof HEADER_STYLES)[number];

/** The IETF drafts' `RateLimit-Policy` states this. Without `per`, it is a count of requests in flight. */
export interface Allowance {
  readonly limit: number;
  /** The period is in milliseconds. */
  readonly per: number | undefined;
}

export interface ResponseHeaderOptions {
  /** These styles are written. Default `x-ratelimit`. `Retry-After` is sent whatever this says. */
  headers?: HeaderStyle | 'none' | readonly HeaderStyle[];
  /** The drafts' `RateLimit-Policy` states this, and is left out without it. */
  allowance?: Allowance;
  /** The time is in milliseconds since the epoch. Default: the present. */
  now?: number;
}

/** Returns the headers that tell a caller about a decision. */
export function responseHeaders(decision: Decision, options: ResponseHeaderOptions = {}): Record<string, string> {
  const styles = readHeaderStyles('headers', options.headers ?? 'x-ratelimit');
  return toRecord(listHeaders(decision, styles, options.allowance, options.now ?? Date.now()));
}

export function toRecord(headers: readonly string[]): Record<string, string> {
  const record: Record<string, string> = {};
  for (let i = 0; i < headers.length; i += 2) record[headers[i] as string] = headers[i + 1] as string;
  return record;
}

export function readHeaderStyles(field: string, value: unknown): HeaderStyle[] {
  const names = [value].flat().map((name) => readChoice(field, name, [...HEADER_STYLES, 'none']));
  if (names.includes('draft-8') && (names.includes('draft-6') || names.includes('draft-7'))) {
    throw invalid(field, names.join(', '), 'draft-8 gives the same headers another syntax; choose one draft');
  }
  return HEADER_STYLES.filter((style) => names.includes(style));
}

/** Returns names and values in turn, as Node takes them. */
export function listHeaders(
  decision: Decision,
  styles: readonly HeaderStyle[],
  allowance: Allowance | undefined,
  now: number,
): string[] {
  const { remaining, retryAfterMs } = decision;
  const canRetry = !decision.allowed && retryAfterMs < Infinity;
  let list = canRetry ? ['Retry-After', `${wholeSeconds(retryAfterMs)}`] : [];
  // An outage says nothing about the caller's allowance.
  if (styles.length === 0 || decision.limit === Infinity || decision.reason === 'store-unavailable') return list;

  const limit = Math.floor(decision.limit);
  const resetMs = canRetry ? retryAfterMs : decision.resetMs;
  const reset = wholeSeconds(resetMs);
  for (let index = 0; index < styles.length; index++) {
    const style = styles[index];
    if (style === 'x-ratelimit') {
      const resetAt = wholeSeconds(now + resetMs);
      const own = [
        'X-RateLimit-Limit',
        `${limit}`,
        'X-RateLimit-Remaining',
        `${remaining}`,
        'X-RateLimit-Reset',
        `${resetAt}`,
      ];
      // Most responses have only these, and a list that is never grown is quicker to make.
      if (list.length === 0) list = own;
      else list.push(...own);
    } else if (style === 'draft-6') {
      list.push('RateLimit-Limit', `${limit}`, 'RateLimit-Remaining', `${remaining}`, 'RateLimit-Reset', `${reset}`);
    } else if (style === 'draft-7') {
      list.push('RateLimit', `limit=${limit}, remaining=${remaining}, reset=${reset}`);
    } else {
      list.push('RateLimit', `${quote(decision.limitName)};r=${remaining};t=${reset}`);
    }
  }
  const last = styles[styles.length - 1];
  if (allowance !== undefined && last !== undefined && last !== 'x-ratelimit') {
    list.push('RateLimit-Policy', describeAllowance(allowance, last === 'draft-8' ? decision.limitName : undefined));
  }
  return list;
}

export function wholeSeconds(ms: number): number {
  return Math.ceil(ms / 1000);
}

/** The drafts have only whole seconds, so the amount is scaled to a window of those. */
function describeAllowance({ limit, per }: Allowance, name: string | undefined): string {
  const head = name === undefined ? '' : `${quote(name)};q=`;
  if (per === undefined) return `${head}${Math.floor(limit)}${name === undefined ? '' : ';qu="concurrent-requests"'}`;
  const window = wholeSeconds(per);
  return `${head}${Math.floor((limit * window * 1000) / per)};w=${window}`;
}

/** Returns an RFC 9651 string, which holds only printable ASCII. */
function quote(name: string): string {
  return JSON.stringify(name.replace(/[^ -~]/g, '?'));
}
