import type { Clock } from '../base/clock.js';
import { oneAtATime } from '../base/one-at-a-time.js';
import { openStore } from '../policy/build.js';
import type { PolicyFile } from '../policy/schema.js';
import { MemoryStore } from '../stores/memory/memory-store.js';
import type { Store } from '../stores/store.js';
import { type Crew, Solo } from './crew.js';
import type { Fleet } from './fleet.js';
import type { Front } from './front.js';
import { type Log, reportHealth } from './log.js';
import { checkReloadable } from './reloadable.js';
import { LastingStore } from './state/lasting-store.js';
import { Station } from './station.js';
import { Workers } from './workers/workers.js';

const LISTENERS: Readonly<Record<string, string>> = {
  gateway: 'Gateway',
  envoy: 'Envoy service',
  envoyHttp: 'Envoy service (HTTP)',
  forwardAuth: 'Forward auth',
  api: 'JSON API',
  admin: 'Admin',
};

export interface ServeSettings {
  /** Default 1, which is this process. */
  readonly workers?: number | undefined;
  /** Where the embedded store keeps quotas and bans. Default: nowhere. */
  readonly stateFile?: string | undefined;
}

/** Runs the listeners that a policy names. */
export async function serve(
  policy: PolicyFile,
  log: Log,
  clock?: Clock,
  settings: ServeSettings = {},
): Promise<Service> {
  const { workers = 1, stateFile } = settings;
  const opened = await openStore(policy.store);
  const store =
    opened instanceof MemoryStore && stateFile !== undefined ? new LastingStore(opened, stateFile, log, clock) : opened;
  reportHealth(store, log);
  const station = new Station(policy, { store, log, clock });
  const service = new Service(station, workers === 1 ? new Solo(station) : new Workers(station, workers));
  await service.start().catch(async (error) => {
    await service.close();
    throw error;
  });
  return service;
}

/** A policy being served, from the first listener to the last request. */
export class Service implements Fleet {
  /** Of each listener, by name. */
  readonly urls: Record<string, string> = {};
  loadedAt: number = Date.now();
  reloadError: Fleet['reloadError'] = undefined;
  private readonly station: Station;
  private readonly crew: Crew;
  private readonly log: Log;
  private readonly store: Store;
  private admin: Front | undefined = undefined;
  private serving = false;
  /** Of the reloads that wait for their turn, only the latest is worth its time. */
  private nextLoad: (() => Promise<PolicyFile>) | undefined = undefined;
  private readonly inTurn = oneAtATime();

  constructor(station: Station, crew: Crew) {
    this.station = station;
    this.crew = crew;
    this.log = station.surroundings.log;
    this.store = station.surroundings.store;
  }

  /** The first listener that takes traffic. */
  get url(): string {
    return Object.values(this.urls)[0] as string;
  }

  get size(): number {
    return this.crew.size;
  }

  get ready(): boolean {
    return this.serving && this.crew.ready;
  }

  samples(): ReturnType<Fleet['samples']> {
    return this.crew.samples();
  }

  async start(): Promise<void> {
    const { edition, surroundings } = this.station;
    await this.openState();
    if (edition.policy.admin !== undefined) {
      this.admin = (await import('./admin/admin.js')).openAdmin(edition, surroundings, this);
    }
    const adminUrls = await this.admin?.listen();
    Object.assign(this.urls, await this.crew.start(), adminUrls);
    // Some fronts bring limits of their own.
    await this.openState();
    this.serving = true;
    for (const [listener, url] of Object.entries(this.urls)) {
      this.log.info(`${LISTENERS[listener]} listening on ${url}`, { listener, url });
    }
  }

  /** Puts in force what `load` gives. If anything fails, the old policy stays, and `reloadError` says why. */
  reload(load: () => Promise<PolicyFile>): Promise<void> {
    this.nextLoad = load;
    return this.inTurn(() => this.enactNext()).catch(({ message }: Error) => {
      this.reloadError = { at: Date.now(), message };
      this.log.error('The policy was not reloaded, and the old one stays in force', { error: message });
    });
  }

  /** Turns away held requests, and lets those in flight end. */
  close = async (): Promise<void> => {
    this.serving = false;
    await this.crew.stop();
    await this.admin?.close();
    await this.store.close();
  };

  /** Rejects if the limits so far need a state file that cannot be used. */
  private async openState(): Promise<void> {
    if (this.store instanceof LastingStore) await this.store.open();
  }

  private async enactNext(): Promise<void> {
    const load = this.nextLoad;
    this.nextLoad = undefined;
    if (load === undefined || !this.serving) return;
    const policy = await load();
    if (!this.serving) return;
    checkReloadable(this.station.edition.policy, policy);
    await this.crew.enact(policy, () => this.openState());
    this.admin?.prepare(this.station.edition)();
    this.loadedAt = Date.now();
    this.reloadError = undefined;
    this.log.info('The policy was reloaded');
  }
}
