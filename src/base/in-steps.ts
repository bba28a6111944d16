import type { Eventually } from './eventually.js';
import { pause } from './next-task.js';

const ITEMS_PER_TASK = 2000;
const CALLS_PER_TASK = 200;

/** Calls `visit` for each item, and lets requests be served after every few thousand. */
export async function forEachInSteps<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % ITEMS_PER_TASK === 0) await pause();
  }
}

/** Makes a few hundred calls at a time, and lets requests be served in between. */
export async function mapInSteps<Item, Result>(
  items: readonly Item[],
  call: (item: Item) => Eventually<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let at = 0; at < items.length; at += CALLS_PER_TASK) {
    if (at > 0) await pause();
    results.push(...(await Promise.all(items.slice(at, at + CALLS_PER_TASK).map(call))));
  }
  return results;
}
