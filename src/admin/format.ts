// The dashboard and the command share this formatting, so it must run in a browser too.
import type { BanView, CounterView, RankedCaller, RefusalView } from './api.js';

const TIME_UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
] as const;

/** Shows a whole number from 10 up, and one or two decimals below that. */
export function formatAmount(value: number): string {
  return value.toLocaleString('en', { maximumFractionDigits: value >= 10 ? 0 : value >= 1 ? 1 : 2 });
}

/** Rounds up to a whole second, and shows the two largest units, as in `1 h 30 min`. */
export function formatTimeLeft(ms: number): string {
  let left = Math.ceil(ms / 1000);
  const amounts = TIME_UNITS.map(([unit, size]) => {
    const count = Math.floor(left / size);
    left %= size;
    return count === 0 ? '' : `${count} ${unit}`;
  });
  const largest = amounts.findIndex((amount) => amount !== '');
  return largest < 0 ? '0 s' : `${amounts[largest]} ${amounts[largest + 1] ?? ''}`.trim();
}

/** During a ban the store reports that nothing is left, whatever the usage, so that figure is left out. */
export function formatUsage({ used, remaining, bannedMs }: CounterView): string {
  // `used` is rounded up because `remaining` is rounded down, so that the two add up to the limit.
  return `${formatAmount(used >= 10 ? Math.ceil(used - 1e-6) : used)} used${remaining === null || bannedMs > 0 ? '' : `, ${formatAmount(remaining)} left`}`;
}

const REASONS: Readonly<Record<string, string>> = {
  'rate-limited': 'over the rate',
  'quota-exceeded': 'quota used up',
  'too-many-concurrent': 'too many at once',
  'cost-too-high': 'costs more than the limit',
  banned: 'banned',
  'store-unavailable': 'store unavailable',
  'missing-key': 'no valid key',
  forbidden: 'not allowed',
  unidentified: 'key could not be checked',
  unreadable: 'body not accepted',
  overloaded: 'overloaded',
};

export function formatReason(reason: string): string {
  return REASONS[reason] ?? reason;
}

/** Says why the caller with this key was refused, and names any other key that it was refused under. */
export function formatCause({ reason, key, caller }: RefusalView, callerKey: string): string {
  if (caller !== callerKey) return formatReason(reason);
  return reason === 'banned' ? `a ban on ${key}` : `${formatReason(reason)}, counted as ${key}`;
}

/** A rule's only limit has the rule's own name, which is not repeated. */
export function formatLimit({ rule, limit }: Pick<RankedCaller | RefusalView, 'rule' | 'limit'>): string {
  return [...new Set([rule, limit])].filter(Boolean).join(' / ');
}

/** Says which requests a ban holds on. */
export function formatBanScope({ rule, limits }: BanView): string {
  return rule === null ? 'every request' : formatLimit({ rule, limit: limits.join(', ') });
}

/** Returns remarks to show beside a counter's usage. */
export function notesOn({ bannedMs, resetMs, granted, dryRun, degraded }: CounterView): string[] {
  return [
    bannedMs > 0
      ? `banned for ${formatTimeLeft(bannedMs)}`
      : resetMs
        ? `fully available in ${formatTimeLeft(resetMs)}`
        : '',
    granted ? `${formatAmount(granted)} granted` : '',
    dryRun ? 'dry run' : '',
    degraded ? "this instance's share only" : '',
  ].filter((note) => note !== '');
}
