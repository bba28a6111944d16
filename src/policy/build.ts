import type { PolicyConfig } from '../rules/schema/policy.js';
import { memoryStore } from '../stores/memory/memory-store.js';
import type { Store } from '../stores/store.js';
import type { PolicyFile } from './schema.js';

/** A file's rules and settings, with its store opened. */
export async function openPolicy(file: PolicyFile): Promise<PolicyConfig & { store: Store }> {
  const { $schema: _schema, gateway: _gateway, store, ...policy } = file;
  return { ...policy, store: memoryStore(store) };
}
