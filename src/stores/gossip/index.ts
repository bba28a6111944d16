import type { InProcessStore, SharedStore } from '../store.js';
import { GossipStore } from './gossip-store.js';
import { type GossipStoreOptions, readGossipOptions } from './options.js';

export type { SharedStore, StoreEvents } from '../store.js';
export type { GossipStoreOptions } from './options.js';

/**
 * Shares rate limits among a few instances with no server. Each decides by itself, and they exchange counts, so a
 * limit may be overshot by what the others admit in one `interval`.
 *
 * @example
 * const store = gossipStore({ listen: '127.0.0.1:7946', peers: ['127.0.0.1:7947'], secret });
 */
export function gossipStore(options: GossipStoreOptions): SharedStore & InProcessStore {
  return new GossipStore(readGossipOptions(options));
}
