import type { Clock } from '../base/clock.js';
import type { Eventually } from '../base/eventually.js';
import type { Collector } from '../metrics/collector.js';
import type { PolicyFile } from '../policy/schema.js';
import type { RuleSet } from '../rules/rule-set.js';
import type { Store } from '../stores/store.js';
import type { AccessLogBatch } from './access-log-writer.js';
import type { Log } from './log.js';

/** A loaded policy stays in force in this process until the next reload. */
export interface LoadedPolicy {
  readonly policy: PolicyFile;
  readonly rules: RuleSet;
}

/** The context stays the same through reloads. */
export interface ServerContext {
  readonly store: Store;
  readonly log: Log;
  readonly clock: Clock | undefined;
  /** Hands lines to the primary process. It never rejects. */
  readonly writeAccessLog: (batch: AccessLogBatch) => Eventually<unknown>;
}

/** A listener serves one section of the policy, on one or more ports. */
export interface Listener {
  /** Resolves to the URL of each of its ports, by name. */
  listen(): Promise<Record<string, string>>;
  /**
   * Prepares for a new policy with the same addresses, and returns a function that switches to it. Preparing may throw
   * but changes nothing, and switching must not throw. Requests in flight finish under the old policy.
   */
  prepare(loaded: LoadedPolicy): Eventually<() => void>;
  /** Starts to count what only this kind of listener can see. */
  countIn?(collector: Collector): void;
  /** Stops accepting connections, and waits for the requests in flight. */
  close(): Promise<void>;
}

export type OpenListener = (loaded: LoadedPolicy, context: ServerContext) => Listener;
