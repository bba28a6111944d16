import { enforceBans } from '../../admin/bans/everywhere.js';
import { type ProcessSample, Recorder } from '../../admin/recorder.js';
import { systemClock } from '../../base/clock.js';
import { DEFAULT_NAME } from '../../limiter/limit-set.js';
import { stopAll } from '../../metrics/collector.js';
import { watchRules, watchStore } from '../../metrics/watchers.js';
import type { PolicyFile } from '../../policy/schema.js';
import { kindOf } from '../../policy/store-schema.js';
import type { Listener, LoadedPolicy } from '../listener.js';
import type { Server } from '../server.js';

/** Records the metrics of a process that takes traffic, and applies its bans, if the policy has an admin section. */
export interface Sampler {
  /** Starts watching a policy that has just come into force, or a listener that has just opened. */
  watch(loaded: LoadedPolicy): void;
  /** Each sample resets the counts, so only the admin listener may take samples. */
  sample(bannedKeys: readonly string[]): ProcessSample;
  close(): void;
}

/** Returns the `store` label for a policy's store. */
export function storeName({ store }: PolicyFile): string {
  return kindOf(store).toLowerCase();
}

export function startSampler(server: Server, firstBanned: readonly string[]): Sampler {
  const { policy, rules } = server.loaded;
  const { store, clock = systemClock } = server.context;
  const recorder = new Recorder(clock);
  const counting = new Set<Listener>();
  let banned = firstBanned;
  const { collector } = recorder;
  const stopWatchingStore = stopAll([
    watchStore(collector, storeName(policy), store),
    recorder.recordRules(DEFAULT_NAME, rules),
  ]);
  let stopWatchingRules = watchRules(collector, DEFAULT_NAME, rules);
  return {
    watch(loaded) {
      const stopPrevious = stopWatchingRules;
      stopWatchingRules = watchRules(collector, DEFAULT_NAME, loaded.rules);
      stopPrevious();
      enforceBans(loaded.rules, banned);
      for (const listener of server.listeners) {
        if (!counting.has(listener)) listener.countIn?.(collector);
        counting.add(listener);
      }
    },
    sample(bannedKeys) {
      banned = bannedKeys;
      enforceBans(server.loaded.rules, banned);
      return recorder.sample();
    },
    close() {
      stopWatchingRules();
      stopWatchingStore();
    },
  };
}
