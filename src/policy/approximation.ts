import type { Approximation } from '../stores/fitness.js';
import { kindOf, type StoreConfig } from './store-schema.js';

/** `undefined` for a store that is exact. */
export function approximationOf(store: StoreConfig | undefined): Approximation | undefined {
  if (store?.mode === 'lease') return 'lease';
  return kindOf(store) === 'gossip' ? 'gossip' : undefined;
}
