import type { Clock } from '../../base/clock.js';
import { ABSENT, KeyTable, rowOf } from './key-table.js';

const SWEEP_INTERVAL_MS = 10_000;

/**
 * The bans of one scope. They are never evicted. A row's `used` counts the key's offences. If there are any, the row
 * outlives its ban, whose length is then in `extra`.
 */
export class BanTable {
  readonly table: KeyTable;
  private readonly clock: Clock;
  private readonly row = { time: 0, used: 0, extra: 0, expiresAt: 0 };

  constructor(clock: Clock) {
    this.clock = clock;
    this.table = new KeyTable(clock, SWEEP_INTERVAL_MS);
  }

  timeLeft(key: string): number {
    const { row } = this;
    return this.load(key) ? Math.max(0, (row.used > 0 ? row.time + row.extra : row.expiresAt) - this.clock.now()) : 0;
  }

  offences(key: string): number {
    return this.load(key) && this.row.expiresAt > this.clock.now() ? this.row.used : 0;
  }

  /** Bans the key for `ms` from now, and remembers its offences for `quietMs` more. 0 lifts the ban. */
  set(key: string, ms: number, offences = 0, quietMs = 0): void {
    if (!this.table.seek(key) && ms === 0) return;
    const time = this.clock.now();
    this.table.save(key, { time, used: offences, extra: offences > 0 ? ms : 0, expiresAt: time + ms + quietMs });
  }

  private load(key: string): boolean {
    const { table } = this;
    const place = table.size === 0 ? ABSENT : table.placeOf(key);
    if (place !== ABSENT) table.shardOf(place).read(rowOf(place), this.row);
    return place !== ABSENT;
  }
}
