import type { Clock } from '../base/clock.js';
import { openPolicy } from '../policy/build.js';
import type { GatewayConfig, PolicyFile } from '../policy/schema.js';
import { RuleSet } from '../rules/rule-set.js';
import { isShared, type SharedStore } from '../stores/store.js';
import { Gateway } from './gateway/gateway.js';
import type { Log } from './log.js';

export interface Service {
  readonly url: string;
  /** Turns away held requests, and lets those in flight end. */
  close(): Promise<void>;
}

/** Runs the listeners that a policy names. */
export async function serve(file: PolicyFile & { gateway: GatewayConfig }, log: Log, clock?: Clock): Promise<Service> {
  const policy = await openPolicy(file);
  if (isShared(policy.store)) reportHealth(policy.store, log);
  const rules = new RuleSet(policy, clock, (message) => log.warn(message, message));
  if (policy.rules.some(({ dryRun }) => dryRun)) {
    rules.events.on('decision', ({ dryRun, allowed, rule, key, reason }) => {
      if (dryRun && !allowed) log.warn(`dry-run ${rule}`, 'A dry-run rule would have refused', { rule, key, reason });
    });
  }
  const gateway = new Gateway(file.gateway, rules, log);
  const close = async (): Promise<void> => {
    rules.close();
    await gateway.close();
    await policy.store.close();
  };
  try {
    const url = await gateway.listen();
    log.info(`Gateway listening on ${url}`, { url });
    return { url, close };
  } catch (error) {
    await close();
    throw error;
  }
}

function reportHealth(store: SharedStore, log: Log): void {
  store.on('degraded', ({ error }) => log.warn('store', 'The shared store is away', { error: error.message }));
  store.on('recovered', ({ downMs }) => log.info('The shared store is back', { downMs }));
}
