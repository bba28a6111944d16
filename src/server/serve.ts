import type { Clock } from '../base/clock.js';
import { openStore } from '../policy/build.js';
import type { PolicyFile } from '../policy/schema.js';
import { isShared, type SharedStore, type Store } from '../stores/store.js';
import { type Crew, Solo } from './crew.js';
import type { Fleet } from './fleet.js';
import type { Front, Surroundings } from './front.js';
import type { Log } from './log.js';
import { checkReloadable } from './reloadable.js';
import { Station } from './station.js';

/** Runs the listeners that a policy names. */
export async function serve(policy: PolicyFile, log: Log, clock?: Clock): Promise<Service> {
  const store = await openStore(policy.store);
  if (isShared(store)) reportHealth(store, log);
  const surroundings = { store, log, clock };
  const station = new Station(policy, surroundings);
  const service = new Service(station, new Solo(station));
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
  private reloading: Promise<void> = Promise.resolve();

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
    if (edition.policy.admin !== undefined) {
      this.admin = (await import('./admin/admin.js')).openAdmin(edition, surroundings, this);
    }
    const adminUrls = await this.admin?.listen();
    Object.assign(this.urls, await this.crew.start(), adminUrls);
    this.serving = true;
    for (const [listener, url] of Object.entries(this.urls)) {
      this.log.info(`${listener.replace(/^./, (first) => first.toUpperCase())} listening on ${url}`, { listener, url });
    }
  }

  /** Puts in force what `load` gives. If anything fails, the old policy stays, and `reloadError` says why. */
  reload(load: () => Promise<PolicyFile>): Promise<void> {
    this.reloading = this.reloading
      .then(async () => this.enact(await load()))
      .catch(({ message }: Error) => {
        this.reloadError = { at: Date.now(), message };
        this.log.error('The policy was not reloaded, and the old one stays in force', { error: message });
      });
    return this.reloading;
  }

  /** Turns away held requests, and lets those in flight end. */
  close = async (): Promise<void> => {
    this.serving = false;
    await this.crew.stop();
    await this.admin?.close();
    await this.store.close();
  };

  private async enact(policy: PolicyFile): Promise<void> {
    if (!this.serving) return;
    checkReloadable(this.station.edition.policy, policy);
    const switchOver = await this.crew.prepare(policy);
    await switchOver();
    this.admin?.prepare(this.station.edition)();
    this.loadedAt = Date.now();
    this.reloadError = undefined;
    this.log.info('The policy was reloaded');
  }
}

function reportHealth(store: SharedStore, log: Surroundings['log']): void {
  store.on('degraded', ({ error }) => log.warn('store', 'The shared store is away', { error: error.message }));
  store.on('recovered', ({ downMs }) => log.info('The shared store is back', { downMs }));
}
