// What is known about a quota beyond its own counter is kept in more counters, so that every store holds it, with the
// same guarantees through outages and restarts. Their scopes are part of the stored format:
//
//   usage/OWNER/used/DATE/FROM/TO/ALLOWANCE/NAME   what a key was served in one period, under one allowance
//   usage/OWNER/yearly/DATE/FROM/TO/ALLOWANCE/NAME the same for a year, apart so that it is found without every month's
//   usage/OWNER/grant/NAME                         one counter for each grant, keyed by the key and the grant's id
//   usage/OWNER/reset/NAME                         one for each reset, with the usage that it erased
//   usage/OWNER/earlier/NAME                       the usage that a key brought along when it or the quota was renamed
//   usage/OWNER/opening/NAME                       the usage that a key already had when one of its records was begun
//   usage/OWNER/adopted/NAME                       whether usage from before there was a record has been entered
//   granted/OWNER/NAME                             the sum of a key's grants in the current period
//   warned/OWNER/TO/THRESHOLD/NAME                 whether a key's threshold has been reported in one period
//   moved/OWNER/out/NAME and moved/OWNER/back/NAME  the usage that renames have moved out of a counter, and back
//   moved/limits                                   whether a limit has been renamed, keyed by its id
//
// OWNER/NAME is the quota's own scope, split at its first slash. FROM and TO are in seconds.

export const IS_SIDE_SCOPE = /^(?:usage|granted|warned|moved|webhooks)\//;

export const EVENT_KINDS = ['grant', 'reset', 'earlier', 'opening'] as const;
export type EventKind = (typeof EVENT_KINDS)[number];

/** One period of a quota. */
export interface Span {
  /** The day on which it starts in the quota's time zone, such as `2027-01-15`. */
  readonly date: string;
  readonly from: number;
  readonly to: number;
}

export interface UsedScope extends Span {
  readonly quota: string;
  readonly allowance: number;
}

export function usedScope({ quota, date, from, to, allowance }: UsedScope): string {
  // A plus sign, as in 1e+21, may not be in a scope.
  return inside(quota, 'usage', [
    to - from > 31 * 86_400_000 + 7_200_000 ? 'yearly' : 'used',
    date,
    from / 1000,
    to / 1000,
    `${allowance}`.replace('+', ''),
  ]);
}

export function parseUsedScope(scope: string): UsedScope {
  const [, owner, , date = '', from, to, allowance, ...name] = scope.split('/');
  const quota = [owner, ...name].join('/');
  return { quota, date, from: Number(from) * 1000, to: Number(to) * 1000, allowance: Number(allowance) };
}

export function eventScope(quota: string, kind: EventKind): string {
  return inside(quota, 'usage', [kind]);
}

/** Returns the scope of the quota that an event belongs to. */
export function parseEventScope(scope: string): string {
  const [, owner, , ...name] = scope.split('/');
  return [owner, ...name].join('/');
}

export function adoptedScope(quota: string): string {
  return inside(quota, 'usage', ['adopted']);
}

export function grantedScope(quota: string): string {
  return `granted/${quota}`;
}

export function warnedScope(quota: string, to: number, threshold: number): string {
  return inside(quota, 'warned', [to / 1000, threshold]);
}

export function movedScope(quota: string, way: 'out' | 'back'): string {
  return inside(quota, 'moved', [way]);
}

/** The start of the scopes of one kind of record. `date` may be the start of a date. */
export function usagePrefix(owner: string, kind: EventKind | 'used' | 'yearly', date = ''): string {
  return `usage/${owner}/${kind}/${date}`;
}

export function ownerOf(quota: string): string {
  return quota.slice(0, quota.indexOf('/'));
}

/** An event's id comes after the key, and never has a line break itself. */
export function eventKey(key: string, id: string): string {
  return `${key}\n${JSON.stringify(id)}`;
}

/** An `opening` event has its record's scope as its id. One with this id says how much of it the record has adopted. */
export function adoptedId(recordScope: string): string {
  return `${recordScope} adopted`;
}

export function keyOfEvent(text: string): string {
  return text.slice(0, text.lastIndexOf('\n'));
}

function inside(quota: string, root: string, parts: readonly (string | number)[]): string {
  const owner = ownerOf(quota);
  return [root, owner, ...parts].join('/') + quota.slice(owner.length);
}
