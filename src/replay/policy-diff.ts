import { CallerProfile } from './caller-profile.js';
import type { LogEntry } from './logs/entry.js';
import type { Playback } from './playback.js';
import type { ChangedClient, PolicyChanges } from './results.js';
import { byKey } from './summarize.js';

interface ClientTally {
  readonly key: string;
  deniedBefore: number;
  denied: number;
  readonly profile: CallerProfile;
}

type RefusalChange = Omit<ClientTally, 'profile'>;

/** Picks the lists of a report from clients whose refusals changed. */
export function rankChanges<Client extends RefusalChange>(
  clients: readonly Client[],
  top: number,
): Record<'mostChanged' | 'mostEased' | 'mostTightened', Client[]> {
  const ranked = clients.toSorted(byChange);
  return {
    mostChanged: ranked.slice(0, top),
    mostEased: ranked.filter(({ denied, deniedBefore }) => denied < deniedBefore).slice(0, top),
    mostTightened: ranked.filter(({ denied, deniedBefore }) => denied > deniedBefore).slice(0, top),
  };
}

function byChange(a: RefusalChange, b: RefusalChange): number {
  return Math.abs(b.denied - b.deniedBefore) - Math.abs(a.denied - a.deniedBefore) || byKey(a, b);
}

/** Counts the differences between two playbacks of the same entries. */
export class PolicyDiff {
  /** Clients are identified as the first policy does it, since the second may have quite different rules and keys. */
  private readonly clients = new Map<string, ClientTally>();
  private readonly deniedByOne = new WeakSet<LogEntry>();
  private readonly before: Playback;
  private readonly after: Playback;
  private deniedByBoth = 0;

  constructor(before: Playback, after: Playback) {
    this.before = before;
    this.after = after;
    before.onDenied = (entry) => this.count(entry, 'deniedBefore');
    after.onDenied = (entry) => this.count(entry, 'denied');
  }

  summarize(top: number): PolicyChanges {
    const changed = [...this.clients.values()].filter(({ deniedBefore, denied }) => deniedBefore !== denied);
    const { mostEased, mostTightened } = rankChanges(changed, top);
    const named = [...mostEased, ...mostTightened].map(
      ({ profile, ...counts }): ChangedClient => ({ ...counts, ...profile.habits() }),
    );
    return {
      newlyDenied: this.after.tally.counts.denied - this.deniedByBoth,
      newlyAllowed: this.before.tally.counts.denied - this.deniedByBoth,
      newlyDeniedClients: changed.filter(({ deniedBefore }) => deniedBefore === 0).length,
      relievedClients: changed.filter(({ denied }) => denied === 0).length,
      ...rankChanges(named, top),
    };
  }

  private count(entry: LogEntry, side: 'deniedBefore' | 'denied'): void {
    if (this.deniedByOne.delete(entry)) this.deniedByBoth++;
    else this.deniedByOne.add(entry);
    const key = this.before.clientOf(entry);
    const client = this.clients.get(key) ?? { key, deniedBefore: 0, denied: 0, profile: new CallerProfile() };
    client[side]++;
    client.profile.add(entry);
    this.clients.set(key, client);
  }
}
