import type { Clock } from '../../base/clock.js';
import { allFit, type Item, type Operation, type Store, type StoreAnswer, undoOperation } from '../store.js';

/**
 * Runs an operation whose keys lie on several servers, as one part for each group of items. The parts of a charge run
 * in turn and are refunded on a denial, so any error is on the side of admitting too little. The shortest period goes
 * first, because it denies most often and soonest forgets a failed refund.
 */
export async function runInParts(
  operation: Operation,
  groups: Item[][],
  clock: Clock | undefined,
  run: Store['run'],
): Promise<StoreAnswer[]> {
  const answers = new Map<Item, StoreAnswer>();
  const answersTo = (items: readonly Item[]): StoreAnswer[] => items.map((item) => answers.get(item) as StoreAnswer);
  const runPart = async (kind: Operation['kind'], items: Item[]): Promise<StoreAnswer[]> => {
    const part = await run({ ...operation, kind, items }, clock);
    for (const [index, answer] of part.entries()) answers.set(items[index] as Item, answer);
    return part;
  };

  let rest = groups;
  if (operation.kind === 'charge') {
    const period = (items: Item[]): number => Math.max(...items.map(({ limit }) => limit.per));
    const ordered = groups.toSorted((a, b) => period(a) - period(b));
    const charged: Item[][] = [];
    for (const items of ordered) {
      if (!allFit(await runPart('charge', items))) break;
      charged.push(items);
    }
    rest = ordered.slice(charged.length + 1);
    if (charged.length < ordered.length) {
      await Promise.all(charged.map((items) => run(undoOperation(items, answersTo(items)), clock)));
      rest = [...charged, ...rest];
    }
  }
  // After a denial the other parts are only checked, because the decision must report the longest wait.
  await Promise.all(rest.map((items) => runPart(operation.kind === 'charge' ? 'check' : operation.kind, items)));
  return answers.size === 0 ? [] : answersTo(operation.items);
}

/** Groups the items that have the same partition, in their order. */
export function groupBy(items: readonly Item[], partitionOf: (item: Item) => unknown): Item[][] {
  const groups = new Map<unknown, Item[]>();
  for (const item of items) {
    const partition = partitionOf(item);
    groups.set(partition, [...(groups.get(partition) ?? []), item]);
  }
  return [...groups.values()];
}
