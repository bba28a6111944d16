import { RouteTable } from '../rules/match/route-table.js';
import { type PolicyConfig, policyFields } from '../rules/schema/policy.js';
import type { GossipStoreOptions } from '../stores/gossip/options.js';
import { memoryStore } from '../stores/memory/memory-store.js';
import type { PostgresStoreOptions } from '../stores/postgres/options.js';
import type { RedisStoreOptions } from '../stores/redis/options.js';
import type { Store } from '../stores/store.js';
import { namedRoutes } from './gateway-schema.js';
import { openLookup } from './lookup/open.js';
import type { PolicyFile } from './schema.js';
import { kindOf, type StoreConfig } from './store-schema.js';
import { openUsage } from './usage/open.js';

/** A file's rules and their settings, without its store and its listeners. */
export function rulesIn(file: PolicyFile): PolicyConfig {
  const config = rulesWithoutRouteTable(file);
  return file.gateway === undefined ? config : { ...config, routeTable: new RouteTable(config.routes ?? []) };
}

/** This is for `buildRuleSetInSlices`, which builds the table itself. */
export function rulesWithoutRouteTable(file: PolicyFile): PolicyConfig {
  return {
    rules: [],
    ...(file.gateway && { routes: namedRoutes(file.gateway) }),
    ...Object.fromEntries(Object.entries(file).filter(([field]) => field in policyFields)),
    callerLookup: file.callerLookup && openLookup(file.callerLookup),
    usage: openUsage(file),
  };
}

/** Loads a store's code only if the policy uses it. */
export async function openStore(config: StoreConfig = {}): Promise<Store> {
  const kind = kindOf(config);
  if (kind === 'Redis') return (await import('../stores/redis/index.js')).redisStore(config as RedisStoreOptions);
  if (kind === 'PostgreSQL')
    return (await import('../stores/postgres/index.js')).postgresStore(config as PostgresStoreOptions);
  if (kind === 'gossip') return (await import('../stores/gossip/index.js')).gossipStore(config as GossipStoreOptions);
  return memoryStore(config);
}
