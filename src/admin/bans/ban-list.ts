import { forEachInSteps, mapInSteps } from '../../base/in-steps.js';
import { oneAtATime } from '../../base/one-at-a-time.js';
import type { Engine } from '../../limiter/engine.js';
import type { NamedLimit } from '../../limiter/limit.js';
import { displayName } from '../../metrics/watchers.js';
import type { ListedBan } from '../../stores/store.js';
import type { BansView, BanView } from '../api.js';
import { banLeft } from '../caller-counters.js';
import { CostlyRead } from '../costly-read.js';
import type { AdminTarget, CounterLookup } from '../target.js';
import { EVERYWHERE } from './everywhere.js';

/** This many keys can be banned from every request, and this many other bans are looked at for a list. */
const MAX_BANS = 10_000;
const MAX_LISTED = 1000;

/** A ban's end is kept, and not its time left, because a list may be served again later. */
type FoundBan = Omit<BanView, 'leftMs'>;

/** Knows who is banned from every request, and lists the bans in force. */
export class BanList {
  /** These keys may be banned from every request. They are read from the store once a second. */
  everywhere: readonly string[] = [];
  private readonly target: AdminTarget;
  private readonly tellProcesses: () => Promise<void>;
  private readonly listing = new CostlyRead(() => this.findAll());
  private readonly inTurn = oneAtATime();
  private isRefreshing = false;

  /** `tellProcesses` resolves once every process has been given `everywhere`. */
  constructor(target: AdminTarget, tellProcesses: () => Promise<void>) {
    this.target = target;
    this.tellProcesses = tellProcesses;
    for (const engine of this.engines) engine.register(EVERYWHERE);
  }

  /** Reads the keys in the background. While the store is unreachable, the known ones stay. */
  tick(): void {
    if (this.isRefreshing) return;
    this.isRefreshing = true;
    const done = (): void => {
      this.isRefreshing = false;
    };
    this.refresh().then(done, done);
  }

  /** Bans a caller's or an address's key from every request, and resolves once that holds here. 0 lifts the ban. */
  async setEverywhere(key: string, ms: number): Promise<void> {
    // A key that has no ban is left alone, since a change would create a state file for nothing.
    if (ms === 0 && (await this.leftEverywhere(key)) === 0 && !this.everywhere.includes(key)) return;
    await Promise.all(this.engines.map((engine) => engine.change('block', [{ limit: EVERYWHERE, key, cost: ms }])));
    await this.refresh();
  }

  /** Resolves to the time for which a key is banned from every request. */
  async leftEverywhere(key: string): Promise<number> {
    return Math.max(0, ...(await Promise.all(this.engines.map((engine) => banLeft(engine, EVERYWHERE, key)))));
  }

  /** Says that bans may have changed, so that the next list is read anew. */
  changed(): void {
    this.listing.forget();
  }

  async list(): Promise<BansView> {
    const { bans, isComplete } = await this.listing.get();
    const now = this.target.clock.wallNow();
    const inForce = bans.filter(({ endsAt }) => endsAt > now).map((ban) => ({ ...ban, leftMs: ban.endsAt - now }));
    return { bans: inForce.slice(0, MAX_LISTED), isComplete: isComplete && inForce.length <= MAX_LISTED };
  }

  /** There is one for each store. */
  private get engines(): Engine[] {
    return [...new Map(this.target.ruleSets().map(({ rules: { engine } }) => [engine.store, engine])).values()];
  }

  /** Reads the keys, and resolves once every process has them. */
  refresh(): Promise<void> {
    return this.inTurn(async () => {
      const listed = await Promise.all(this.engines.map((engine) => listBans(engine, new Set([EVERYWHERE.scope]))));
      const keys = [...new Set(listed.flat().map(({ key }) => key))];
      if (keys.join('\n') === this.everywhere.join('\n')) return;
      this.everywhere = keys;
      this.changed();
      await this.tellProcesses();
    });
  }

  private async findAll(): Promise<{ bans: FoundBan[]; isComplete: boolean }> {
    const { target } = this;
    const found = new Map<string, FoundBan>();
    const note = (key: string, rule: string | null, limit: string | null, leftMs: number): void => {
      // A ban on every request comes with one on each rule, and a rule's ban is on each of its limits.
      if (leftMs === 0 || found.has(JSON.stringify([key, null]))) return;
      const id = JSON.stringify([key, rule]);
      const known = found.get(id);
      const endsAt = Math.max(known?.endsAt ?? 0, Math.round(target.clock.wallNow() + leftMs));
      found.set(id, { key, rule, limits: [...new Set([...(known?.limits ?? []), ...(limit ? [limit] : [])])], endsAt });
    };
    await this.refresh();
    await mapInSteps(this.everywhere, async (key) => note(key, null, null, await this.leftEverywhere(key)));
    let isComplete = true;
    for (const engine of this.engines) {
      const owners = await limitsOn(engine, target.lookups());
      const isOwnBan = ({ key }: ListedBan): boolean => !found.has(JSON.stringify([key, null]));
      const listed = await listBans(engine, new Set(owners.keys()), isOwnBan);
      isComplete &&= engine.store.listBans !== undefined && listed.length < MAX_BANS;
      await mapInSteps(listed, async ({ scope, key }) => {
        const { rule, limit } = owners.get(scope) as OwnedLimit;
        note(key, rule, displayName(rule, limit.name), await banLeft(engine, limit, key));
      });
    }
    for (const lookup of target.lookups()) {
      for (const { key, leftMs } of lookup.knownBans === undefined ? [] : await lookup.knownBans())
        note(key, lookup.name, null, leftMs);
    }
    return { bans: [...found.values()].sort((a, b) => b.endsAt - a.endsAt), isComplete };
  }
}

interface OwnedLimit {
  readonly rule: string;
  readonly limit: NamedLimit;
}

/** Returns the limits that are counted in an engine's store, by their scopes. */
async function limitsOn({ store }: Engine, lookups: readonly CounterLookup[]): Promise<Map<string, OwnedLimit>> {
  const owners = new Map<string, OwnedLimit>();
  await forEachInSteps(lookups, (lookup) => {
    for (const limit of lookup.limitsIn?.(store) ?? []) owners.set(limit.scope, { rule: lookup.name, limit });
  });
  return owners;
}

async function listBans(
  { store, givenClock }: Engine,
  scopes: ReadonlySet<string>,
  isWanted: (ban: ListedBan) => boolean = () => true,
): Promise<ListedBan[]> {
  const bans: ListedBan[] = [];
  for await (const page of store.listBans?.(scopes, givenClock) ?? []) {
    for (const ban of page) if (isWanted(ban) && bans.push(ban) === MAX_BANS) return bans;
  }
  return bans;
}
