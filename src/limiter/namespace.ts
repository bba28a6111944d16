import { invalid } from '../base/errors.js';
import type { Store } from '../stores/store.js';

const unnamedCounts = new WeakMap<Store, number>();

/** A path of its own for each user of `store` that has no name. In order of creation, so that a snapshot finds it. */
export function unnamedPath(store: Store): string[] {
  const count = (unnamedCounts.get(store) ?? 0) + 1;
  unnamedCounts.set(store, count);
  return ['', String(count)];
}

export function isStore(store: unknown): store is Store {
  return typeof (store as Partial<Store> | null)?.run === 'function';
}

export function readStore(store: unknown): Store {
  if (isStore(store)) return store;
  throw invalid('store', store, 'use a store such as memoryStore()');
}
