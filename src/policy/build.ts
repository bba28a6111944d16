import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { OptionError } from '../base/errors.js';
import type { PolicyConfig } from '../rules/schema/policy.js';
import type { GossipStoreOptions } from '../stores/gossip/options.js';
import { memoryStore } from '../stores/memory/memory-store.js';
import type { RedisStoreOptions } from '../stores/redis/options.js';
import type { Store } from '../stores/store.js';
import type { PolicyFile } from './schema.js';
import { kindOf, PEM_FIELDS, type StoreConfig } from './store-schema.js';

/** A file's rules and settings, with its store opened. */
export async function openPolicy(file: PolicyFile): Promise<PolicyConfig & { store: Store }> {
  const { $schema: _schema, gateway: _gateway, store = {}, ...policy } = file;
  return { ...policy, store: await openStore(store) };
}

/** Loads a store's code only if the policy uses it. */
async function openStore(config: StoreConfig): Promise<Store> {
  const kind = kindOf(config);
  if (kind === 'Redis') return (await import('../stores/redis/index.js')).redisStore(config as RedisStoreOptions);
  if (kind === 'gossip') return (await import('../stores/gossip/index.js')).gossipStore(config as GossipStoreOptions);
  return memoryStore(config);
}

/** Puts each file that the store's `tls` names in the place of its path. */
export async function readPemFiles({ store }: PolicyFile, folder: string): Promise<void> {
  const tls = typeof store?.tls === 'object' ? store.tls : {};
  for (const field of PEM_FIELDS) {
    const value = tls[field];
    if (value === undefined || value.includes('-----BEGIN')) continue;
    tls[field] = await readFile(resolve(folder, value), 'utf8').catch(({ code }) => {
      throw new OptionError(`store.tls.${field} is neither PEM text nor a file that can be read (${code})`);
    });
  }
}
