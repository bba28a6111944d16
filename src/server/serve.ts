import type { ServiceStatus } from '../admin/target.js';
import type { Clock } from '../base/clock.js';
import { inBackground } from '../base/eventually.js';
import { oneAtATime } from '../base/one-at-a-time.js';
import { openStore } from '../policy/build.js';
import type { PolicyFile } from '../policy/schema.js';
import { adoptEarlierUsage } from '../policy/usage/earlier-usage.js';
import { MemoryStore } from '../stores/memory/memory-store.js';
import { resumableOf } from '../stores/outage/saved-usage.js';
import type { Store } from '../stores/store.js';
import { AccessLogWriter } from './access-log-writer.js';
import { openHealth } from './health.js';
import type { Listener, LoadedPolicy } from './listener.js';
import { type Log, reportHealth } from './log.js';
import { moveUsage, withoutMoved } from './move-usage.js';
import { type ProcessModel, SingleProcess } from './process-model.js';
import { checkReloadable } from './reloadable.js';
import { findRenames, hasDurableLimits, type Renames, reportRenames, scopesOf } from './renames.js';
import { Server } from './server.js';
import { PersistentStore } from './state/persistent-store.js';
import { SharedUsage, trackUsage } from './state/shared-usage.js';
import { Supervisor } from './workers/supervisor.js';

const LISTENER_LABELS: Readonly<Record<string, string>> = {
  gateway: 'Gateway',
  envoy: 'Envoy service',
  envoyHttp: 'Envoy service (HTTP)',
  forwardAuth: 'Forward auth',
  api: 'JSON API',
  admin: 'Admin',
  health: 'Health checks',
};

export interface ServeSettings {
  /** The default is 1, which takes the traffic in this process. */
  readonly workers?: number | undefined;
  /** Usage is kept in this file through a restart. By default it is not kept. */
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
    opened instanceof MemoryStore && stateFile !== undefined
      ? new PersistentStore(opened, stateFile, log, clock)
      : opened;
  const sharedUsage =
    resumableOf(store) && stateFile !== undefined ? new SharedUsage(stateFile, log, clock) : undefined;
  reportHealth(opened, log);
  const accessLog = new AccessLogWriter(log);
  const server = new Server(policy, { store, log, clock, writeAccessLog: (batch) => accessLog.write(batch) });
  const processModel = workers === 1 ? new SingleProcess(server) : new Supervisor(server, workers, sharedUsage);
  const service = new Service(server, processModel, sharedUsage, accessLog);
  await service.start().catch(async (error) => {
    await service.close();
    throw error;
  });
  return service;
}

/** A service runs a policy from start-up, through reloads, to shutdown. */
export class Service implements ServiceStatus {
  /** Each listener's URL is here under its name. */
  readonly urls: Record<string, string> = {};
  loadedAt: number = Date.now();
  reloadError: ServiceStatus['reloadError'] = undefined;
  private readonly server: Server;
  private readonly processModel: ProcessModel;
  private readonly log: Log;
  private readonly store: Store;
  private readonly sharedUsage: SharedUsage | undefined;
  private readonly accessLog: AccessLogWriter;
  private stopTracking: (() => unknown) | undefined = undefined;
  private admin: Listener | undefined = undefined;
  private health: Omit<Listener, 'prepare'> | undefined = undefined;
  private serving = false;
  /** If several reloads are waiting, only the latest is carried out. */
  private nextLoad: (() => Promise<PolicyFile>) | undefined = undefined;
  private readonly inTurn = oneAtATime();

  constructor(
    server: Server,
    processModel: ProcessModel,
    sharedUsage: SharedUsage | undefined,
    accessLog: AccessLogWriter,
  ) {
    this.accessLog = accessLog;
    this.sharedUsage = sharedUsage;
    this.server = server;
    this.processModel = processModel;
    this.log = server.context.log;
    this.store = server.context.store;
  }

  /** Returns the URL of the first listener that takes traffic. */
  get url(): string {
    return Object.values(this.urls)[0] as string;
  }

  get processes(): number {
    return this.processModel.size;
  }

  get ready(): boolean {
    return this.serving && this.processModel.ready;
  }

  samples(bannedKeys: readonly string[]): ReturnType<ServiceStatus['samples']> {
    return this.processModel.samples(bannedKeys);
  }

  async start(): Promise<void> {
    const { loaded, context } = this.server;
    await this.accessLog.check(loaded.policy.gateway?.accessLog);
    await this.openState(loaded);
    await this.resumeSharedStore();
    if (loaded.policy.admin !== undefined) {
      this.admin = (await import('./admin/admin.js')).openAdmin(loaded, context, this);
    }
    if (loaded.policy.health !== undefined) this.health = openHealth(loaded, this);
    const ownUrls = { ...(await this.admin?.listen()), ...(await this.health?.listen()) };
    Object.assign(this.urls, await this.processModel.start(), ownUrls);
    // Some listeners add limits of their own, which may need the state file.
    await this.openState(loaded);
    void inBackground(() => this.reportUnclaimed(loaded));
    // An export does this too, so a failure here loses nothing.
    void inBackground(() => adoptEarlierUsage(loaded.rules));
    this.serving = true;
    for (const [listener, url] of Object.entries(this.urls)) {
      this.log.info(`${LISTENER_LABELS[listener]} listening on ${url}`, { listener, url });
    }
  }

  /** Puts the policy from `load` in force. If anything fails, the old policy stays, and `reloadError` says why. */
  reload(load: () => Promise<PolicyFile>): Promise<void> {
    this.nextLoad = load;
    return this.inTurn(() => this.reloadNext()).catch(({ message }: Error) => {
      this.reloadError = { at: Date.now(), message };
      this.log.error('The policy was not reloaded, and the old one stays in force', { error: message });
    });
  }

  /** Rejects the requests that are being held, and waits for those in flight. */
  close = async (): Promise<void> => {
    this.serving = false;
    await this.processModel.stop();
    await Promise.all([this.admin?.close(), this.health?.close()]);
    await this.store.close();
    this.stopTracking?.();
    await this.sharedUsage?.close();
    await this.accessLog.close();
  };

  /** Rejects if the limits that are known so far require a state file that cannot be used. */
  private async openState({ rules }: LoadedPolicy): Promise<void> {
    if (this.store instanceof PersistentStore) await this.store.open();
    await this.sharedUsage?.open(hasDurableLimits(rules) ? 'wanted' : 'none');
  }

  /** With workers, the primary takes no traffic and restores no usage, but it must still record its own resets. */
  private async resumeSharedStore(): Promise<void> {
    const { sharedUsage } = this;
    const resumable = resumableOf(this.store);
    if (sharedUsage === undefined || resumable === undefined) return;
    const { saved, resuming } = sharedUsage.inheritance({ processes: this.processModel.size, running: [] });
    const inheritance = {
      saved: this.processModel instanceof SingleProcess ? saved : { ...saved, limits: [] },
      resuming,
    };
    const { clock } = this.server.context;
    this.stopTracking = await trackUsage(resumable, inheritance, (changes) => sharedUsage.record(changes), clock);
  }

  private async reportUnclaimed({ rules }: LoadedPolicy): Promise<void> {
    const { store, sharedUsage } = this;
    const unused =
      store instanceof PersistentStore ? store.unclaimed() : (sharedUsage?.unclaimed(scopesOf(rules)) ?? []);
    const unclaimed = await withoutMoved(rules.engine, unused);
    if (unclaimed.length === 0) return;
    const message = `The state file has usage that no limit of this policy counts: ${unclaimed.join(', ')}. It is kept until it expires`;
    this.log.warn('unclaimed', message);
  }

  private async reloadNext(): Promise<void> {
    const load = this.nextLoad;
    this.nextLoad = undefined;
    if (load === undefined || !this.serving) return;
    const policy = await load();
    if (!this.serving) return;
    checkReloadable(this.server.loaded.policy, policy);
    await this.accessLog.check(policy.gateway?.accessLog);
    const { rules } = this.server.loaded;
    let renames: Renames | undefined;
    let switchAdmin: (() => void) | undefined;
    await this.processModel.reload(policy, async (loaded) => {
      switchAdmin = await this.admin?.prepare(loaded);
      await this.openState(loaded);
      renames = await findRenames(rules, loaded.rules);
      await moveUsage(renames, rules.engine).catch(({ message }: Error) => {
        throw new Error(`the usage of a renamed limit could not be moved: ${message}`);
      });
    });
    // A second pass moves whatever was charged under the old names during the first.
    await inBackground(() => moveUsage(renames as Renames, rules.engine));
    reportRenames(renames as Renames, this.log);
    switchAdmin?.();
    this.loadedAt = Date.now();
    this.reloadError = undefined;
    this.log.info('The policy was reloaded');
  }
}
