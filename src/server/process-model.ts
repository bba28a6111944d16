import type { ProcessSample } from '../admin/recorder.js';
import type { PolicyFile } from '../policy/schema.js';
import type { Sampler } from './admin/sampler.js';
import type { LoadedPolicy } from './listener.js';
import { LISTENER_SECTIONS, listenersIn } from './listener-sections.js';
import type { PreparedPolicy, Server } from './server.js';

/** A process model decides which processes take the traffic: this one, or its workers. */
export interface ProcessModel {
  readonly size: number;
  /** This is true while at least one process is listening. */
  readonly ready: boolean;
  /** Resolves to the listeners' URLs by name. */
  start(): Promise<Record<string, string>>;
  /** Puts a policy in force. If this rejects, as it does when `beforeSwitch` rejects, nothing has changed. */
  reload(policy: PolicyFile, beforeSwitch: (loaded: LoadedPolicy) => Promise<void>): Promise<void>;
  samples(bannedKeys: readonly string[]): Promise<ProcessSample[]>;
  /** Resolves once the requests in flight have finished. */
  stop(): Promise<void>;
}

/** Takes the traffic in this process. */
export class SingleProcess implements ProcessModel {
  readonly size = 1;
  readonly ready = true;
  readonly server: Server;
  private sampler: Sampler | undefined = undefined;
  private bannedKeys: readonly string[] = [];
  private stopLogging: (() => void) | undefined = undefined;

  constructor(server: Server) {
    this.server = server;
  }

  async start(): Promise<Record<string, string>> {
    const { server } = this;
    const { policy } = server.loaded;
    server.start();
    this.logDryRuns();
    if (policy.admin !== undefined) {
      this.sampler = (await import('./admin/sampler.js')).startSampler(server, this.bannedKeys);
    }
    const urls = {};
    // The listeners open one at a time, because workers share their ports by the order in which they open them.
    for (const name of listenersIn(policy)) {
      const listening = server.open(await LISTENER_SECTIONS[name]());
      // Opening the listener may have created gates, which the sampler must watch too.
      this.sampler?.watch(server.loaded);
      Object.assign(urls, await listening);
    }
    return urls;
  }

  async reload(policy: PolicyFile, beforeSwitch: (loaded: LoadedPolicy) => Promise<void>): Promise<void> {
    const { loaded, commit } = await this.prepare(policy);
    await beforeSwitch(loaded);
    commit();
  }

  async prepare(policy: PolicyFile): Promise<PreparedPolicy> {
    const { loaded, commit } = await this.server.prepare(policy);
    return {
      loaded,
      commit: () => {
        commit();
        this.logDryRuns();
        this.sampler?.watch(loaded);
      },
    };
  }

  async samples(bannedKeys: readonly string[]): Promise<ProcessSample[]> {
    this.bannedKeys = bannedKeys;
    return this.sampler === undefined ? [] : [this.sampler.sample(bannedKeys)];
  }

  async stop(): Promise<void> {
    await this.server.close();
    this.sampler?.close();
  }

  /**
   * Subscribes only if the policy may have dry runs, because the rules skip building events that nobody listens for.
   */
  private logDryRuns(): void {
    const { loaded, context } = this.server;
    const { policy, rules } = loaded;
    this.stopLogging?.();
    if (policy.envoy === undefined && !policy.rules.some(({ dryRun }) => dryRun)) return;
    this.stopLogging = rules.reporter.outcomes.on('rule', ({ outcome, rule, key, reason }) => {
      if (outcome !== 'would-refuse') return;
      context.log.warn(`dry-run ${rule}`, 'A dry-run rule would have refused', { rule, key, reason });
    });
  }
}
