import { inBackground, mapSequentially } from '../base/eventually.js';
import type { ThresholdReached } from '../limiter/quotas/thresholds.js';
import { rulesIn, rulesWithoutRouteTable } from '../policy/build.js';
import type { PolicyFile } from '../policy/schema.js';
import { buildRuleSetInSlices } from '../rules/build-in-slices.js';
import { RuleSet, type RuleSetOptions } from '../rules/rule-set.js';
import type { Listener, LoadedPolicy, OpenListener, ServerContext } from './listener.js';
import { readMovedUsage } from './move-usage.js';

export interface PreparedPolicy {
  readonly loaded: LoadedPolicy;
  commit(): void;
}

/** Holds the listeners of one process, and the policy that they all serve. */
export class Server {
  loaded: LoadedPolicy;
  readonly context: ServerContext;
  readonly listeners: Listener[] = [];
  private readonly options: RuleSetOptions;

  constructor(policy: PolicyFile, context: ServerContext) {
    this.context = context;
    this.options = { clock: context.clock, warn: (message) => context.log.warn(message, message) };
    this.loaded = { policy, rules: new RuleSet({ ...rulesIn(policy), store: context.store }, this.options) };
  }

  /** Starts what runs beside the listeners. It must wait until the store has loaded its saved usage. */
  start(): void {
    const { rules } = this.loaded;
    const report = (reached: ThresholdReached): void =>
      this.context.log.info(
        'A caller has reached a threshold of its quota',
        this.loaded.rules.describeThreshold(reached),
      );
    rules.engine.quotas.thresholds.on('reached', report);
    rules.webhooks?.start();
  }

  /** Resolves to the listener's URLs by name. */
  open(openListener: OpenListener): Promise<Record<string, string>> {
    const listener = openListener(this.loaded, this.context);
    this.listeners.push(listener);
    return listener.listen();
  }

  /**
   * Resolves to the newly loaded policy and a function that puts it in force. If it rejects, nothing has changed. It
   * works in steps, between which requests are served under the old policy.
   */
  async prepare(policy: PolicyFile): Promise<PreparedPolicy> {
    const config = rulesWithoutRouteTable(policy);
    const loaded = {
      policy,
      rules: await buildRuleSetInSlices(config, { ...this.options, previous: this.loaded.rules }),
    };
    const commits = await mapSequentially(this.listeners, (listener) => listener.prepare(loaded));
    return {
      loaded,
      commit: () => {
        const { rules } = this.loaded;
        void rules.webhooks?.stop();
        void inBackground(() => readMovedUsage(rules, loaded.rules));
        this.loaded = loaded;
        loaded.rules.webhooks?.start();
        for (const commit of commits) commit();
      },
    };
  }

  /** Rejects the requests that are being held, and waits for those in flight. */
  async close(): Promise<void> {
    this.loaded.rules.close();
    await Promise.all(this.listeners.map((listener) => listener.close()));
    await this.loaded.rules.webhooks?.stop();
  }
}
