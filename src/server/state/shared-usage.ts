import { type Clock, systemClock } from '../../base/clock.js';
import { RULE_OWNER } from '../../rules/rule.js';
import { createSnapshot } from '../../stores/memory/snapshot.js';
import { TableRegistry } from '../../stores/memory/table-registry.js';
import type {
  DebtRow,
  KnownRow,
  LimitUsage,
  Resumable,
  ResumingProcesses,
  SavedLimit,
  SavedUsage,
} from '../../stores/outage/saved-usage.js';
import { type Log, reportUnpaid } from '../log.js';
import type { StatePart } from './format.js';
import { type Persistable, SAVE_MS } from './state-file.js';
import { type StateFileNeed, StateSaver } from './state-saver.js';

const MAX_KNOWN = 1_000_000;
const ROWS_PER_PART = 8192;

type UsageRow = { readonly limit: SavedLimit } & ({ readonly known: KnownRow } | { readonly owed: DebtRow });

/** A process restores this usage when it starts. */
export interface Inheritance {
  readonly saved: SavedUsage;
  readonly resuming: ResumingProcesses;
}

/**
 * With a shared store, the state file holds the usage that this service's processes last saw there, and what they owe
 * it from an outage. So a restart during an outage neither resets a quota nor loses what was used.
 */
export class SharedUsage implements Persistable {
  private readonly saver: StateSaver;
  private readonly log: Log;
  private readonly clock: Clock;
  private readonly known = new Map<string, UsageRow & { readonly known: KnownRow }>();
  private readonly owed = new Map<string, UsageRow & { readonly owed: DebtRow }>();
  private unsaved: SavedUsage[] = [];
  private instances = 1;
  /** These tables were left in the same file by the memory store. They are kept until they expire. */
  private readonly embedded = new TableRegistry();

  constructor(path: string, log: Log, clock: Clock = systemClock) {
    this.saver = new StateSaver(path, this, log);
    this.log = log;
    this.clock = clock;
  }

  open(need: Exclude<StateFileNeed, 'required'>): Promise<void> {
    return this.saver.open(need);
  }

  inheritance(resuming: ResumingProcesses): Inheritance {
    return { saved: this.usageOf([...this.known.values(), ...this.owed.values()]), resuming };
  }

  /** Returns the ids of the rules' limits that have usage in the file, and whose scope is not among `claimed`. */
  unclaimed(claimed: ReadonlySet<string>): string[] {
    const now = this.clock.wallNow();
    const ids = new Set<string>();
    for (const { limit, known } of this.known.values()) {
      const [, , used, , expiresAt] = known;
      if (used > 0 && expiresAt > now && limit.scope.startsWith(`${RULE_OWNER}/`) && !claimed.has(limit.scope))
        ids.add(limit.id);
    }
    return [...ids];
  }

  /** Records the changes that one process reports. */
  record(changes: SavedUsage): void {
    const hasChanged = changes.limits.length > 0 || (changes.instances !== this.instances && this.known.size > 0);
    this.merge(changes);
    if (!hasChanged) return;
    this.unsaved.push(changes);
    this.saver.noteChange();
  }

  async close(): Promise<void> {
    await this.saver.close();
    if (this.owed.size === 0) return;
    // A call that may have reached the store is reported as if it had not.
    const due = [...this.owed.values()].filter(({ owed }) => owed[7]?.[1] !== true);
    const usage = due.map(({ limit, owed }) => ({
      scope: limit.scope,
      key: owed[3],
      amount: owed[4],
    }));
    if (!this.saver.isWorking) reportUnpaid(this.log, usage);
    else
      this.log.info(
        `The shared store lacks the latest usage of ${usage.length} counters, which is saved in ${this.saver.path}`,
      );
  }

  load({ shared, ...snapshot }: StatePart): void {
    this.embedded.import(snapshot);
    if (shared !== undefined) this.merge(shared);
  }

  *copy(): Generator<StatePart> {
    for (const table of this.embedded.names) yield* this.embedded.exportParts(table, this.clock);
    const now = this.clock.wallNow();
    for (const [id, { known }] of this.known) if (known[4] <= now || this.known.size > MAX_KNOWN) this.known.delete(id);
    let entries: UsageRow[] = [];
    for (const table of [this.known, this.owed]) {
      for (const entry of table.values()) {
        if (entries.push(entry) < ROWS_PER_PART) continue;
        yield partOf(this.usageOf(entries));
        entries = [];
      }
    }
    if (entries.length > 0) yield partOf(this.usageOf(entries));
  }

  changes(): StatePart[] {
    return this.unsaved.splice(0).map(partOf);
  }

  private merge({ instances, limits }: SavedUsage): void {
    this.instances = instances;
    for (const usage of limits) {
      const { limit } = usage;
      for (const known of usage.known) {
        const id = `${limit.id}:${known[0]}`;
        // Workers report in any order, and the latest state wins.
        if (known[1] < (this.known.get(id)?.known[1] ?? 0)) continue;
        this.known.delete(id);
        this.known.set(id, { limit, known });
      }
      for (const owed of usage.owed) {
        const id = `${owed[0]}:${owed[1]}`;
        if (owed[4] === 0) this.owed.delete(id);
        else this.owed.set(id, { limit, owed });
      }
    }
  }

  private usageOf(entries: readonly UsageRow[]): SavedUsage {
    const byText = new Map<string, LimitUsage>();
    const byLimit = new Map<SavedLimit, LimitUsage>();
    for (const entry of entries) {
      let usage = byLimit.get(entry.limit);
      if (usage === undefined) {
        const text = JSON.stringify(entry.limit);
        usage = byText.get(text) ?? { limit: entry.limit, known: [], owed: [] };
        byText.set(text, usage);
        byLimit.set(entry.limit, usage);
      }
      if ('known' in entry) usage.known.push(entry.known);
      else usage.owed.push(entry.owed);
    }
    return { instances: this.instances, limits: [...byText.values()] };
  }
}

function partOf(shared: SavedUsage): StatePart {
  return { ...createSnapshot({}), shared };
}

/**
 * Restores a process's store from the saved usage, and passes its changes to `record` at intervals. Returns a function
 * that stops this and passes on the final changes.
 */
export async function trackUsage(
  store: Resumable,
  { saved, resuming }: Inheritance,
  record: (changes: SavedUsage) => unknown,
  clock?: Clock,
): Promise<() => unknown> {
  await store.resume(saved, resuming, clock);
  const timer = setInterval(() => record(store.takeChanges()), SAVE_MS / 2).unref();
  return () => {
    clearInterval(timer);
    return record(store.takeChanges());
  };
}
