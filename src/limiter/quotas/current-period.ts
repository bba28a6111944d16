import { RecentMap } from '../../base/recent-map.js';
import type { NamedLimit } from '../limit.js';
import type { Span } from './scopes.js';
import { grantedLimit, spanAt, usedLimit, withCapacity } from './side-limits.js';

const MAX_KEYS = 100_000;

/** What this process knows of one key in the current period. Only keys that are out of the ordinary have one. */
export interface KeyState {
  granted: number;
  /** The quota with that much more room. */
  limit: NamedLimit;
  /** When `granted` was read from the store. */
  readAt: number;
  /** How many of the quota's thresholds are known to have been reported. */
  warned: number;
}

/** Returns whether every answer depends on the exact allowance, so that a key's grants are read with each call. */
export function isBilled({ settings: { keep, overage, warnAt } }: NamedLimit): boolean {
  return keep !== undefined || overage > 0 || warnAt.length > 0;
}

/** A quota in one period, with the limits that are charged and read beside it. */
export class CurrentPeriod {
  readonly span: Span;
  /** It is missing if the quota's usage is not recorded. */
  readonly used: NamedLimit | undefined;
  readonly granted: NamedLimit;
  readonly isBilled: boolean;
  readonly keys: RecentMap<string, KeyState> = new RecentMap(MAX_KEYS);
  private readonly quota: NamedLimit;

  constructor(quota: NamedLimit, now: number) {
    this.quota = quota;
    this.span = spanAt(quota, now);
    this.used = quota.settings.keep === undefined ? undefined : usedLimit(quota, this.span);
    this.granted = grantedLimit(quota);
    this.isBilled = isBilled(quota);
  }

  includes(time: number): boolean {
    return time >= this.span.from && time < this.span.to;
  }

  stateOf(key: string): KeyState {
    let state = this.keys.get(key);
    if (state === undefined) {
      state = { granted: 0, limit: this.quota, readAt: -Infinity, warned: 0 };
      this.keys.set(key, state);
    }
    return state;
  }

  noteGranted(key: string, granted: number, now: number): void {
    const state = this.stateOf(key);
    state.readAt = now;
    if (granted === state.granted) return;
    state.granted = granted;
    state.limit = withCapacity(this.quota, this.quota.capacity + granted);
  }
}
