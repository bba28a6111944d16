// These functions restore what a shared store has lost, from what this instance has seen there.
import type { Clock } from '../../base/clock.js';
import { inBackground } from '../../base/eventually.js';
import { createOperation, type Operation, type Store } from '../store.js';
import { hasExpired, type KnownCounter } from './known-usage.js';

/** Only this many calls go to the store at once, which leaves it room for live traffic. */
const CHUNK_SIZE = 256;

export type RestoringCall = readonly [Operation, Clock | undefined];

/**
 * Yields a check for each counter. Every call on a long limit carries its known state, so a check makes the store
 * restore it.
 */
export function* checksOf(counters: Iterable<KnownCounter>): Generator<RestoringCall> {
  for (const known of counters) {
    const { limit, key, clock } = known;
    if (!hasExpired(known)) yield [createOperation('check', [{ limit, key, cost: 0 }]), clock];
  }
}

/** Runs the calls a chunk at a time, and stops early once `shouldContinue` returns false. */
export async function runInChunks(
  calls: Iterable<RestoringCall>,
  run: Store['run'],
  shouldContinue: () => boolean,
): Promise<void> {
  let running: unknown[] = [];
  for (const [operation, clock] of calls) {
    if (!shouldContinue()) break;
    if (running.push(inBackground(() => run(operation, clock))) < CHUNK_SIZE) continue;
    await Promise.all(running);
    running = [];
  }
  await Promise.all(running);
}
