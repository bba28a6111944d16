import type { Entry } from './logs/entry.js';
import type { Playback } from './playback.js';
import type { Comparison, PolicyResult } from './results.js';

/** Where two playbacks of the same entries part ways. */
export class Difference {
  /** By client, as the first policy knows them: the second's rules and keys may be quite different. */
  private readonly clients = new Map<string, { key: string; deniedBefore: number; denied: number }>();
  private readonly deniedByOne = new WeakSet<Entry>();
  private readonly before: Playback;
  private readonly after: Playback;
  private deniedByBoth = 0;

  constructor(before: Playback, after: Playback) {
    this.before = before;
    this.after = after;
    before.onDenied = (entry) => this.count(entry, 'deniedBefore');
    after.onDenied = (entry) => this.count(entry, 'denied');
  }

  summarize(top: number): Omit<Comparison, keyof PolicyResult> {
    const changed = [...this.clients.values()].filter(({ deniedBefore, denied }) => deniedBefore !== denied);
    const change = ({ deniedBefore, denied }: (typeof changed)[number]): number => Math.abs(denied - deniedBefore);
    return {
      newlyDenied: this.after.tally.counts.denied - this.deniedByBoth,
      newlyAllowed: this.before.tally.counts.denied - this.deniedByBoth,
      newlyDeniedClients: changed.filter(({ deniedBefore }) => deniedBefore === 0).length,
      relievedClients: changed.filter(({ denied }) => denied === 0).length,
      mostChanged: changed.sort((a, b) => change(b) - change(a)).slice(0, top),
    };
  }

  private count(entry: Entry, side: 'deniedBefore' | 'denied'): void {
    if (this.deniedByOne.delete(entry)) this.deniedByBoth++;
    else this.deniedByOne.add(entry);
    const key = this.before.clientOf(entry);
    const client = this.clients.get(key) ?? { key, deniedBefore: 0, denied: 0 };
    client[side]++;
    this.clients.set(key, client);
  }
}
