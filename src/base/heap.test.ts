import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Heap } from './heap.js';

it('agrees with a stably sorted list through pushes and removals', () => {
  const steps = fc.array(fc.tuple(fc.nat(9), fc.option(fc.nat(), { freq: 2 })), { maxLength: 200, size: 'max' });
  const property = fc.property(steps, (history) => {
    const heap = new Heap();
    const sorted = [];
    for (const [priority, removes] of history) {
      const item = { priority, position: -1, sequence: 0 };
      heap.push(item);
      sorted.push(item);
      sorted.sort((a, b) => a.priority - b.priority);
      const [removed] = removes === null ? [] : sorted.splice(removes % sorted.length, 1);
      // The second time does nothing.
      for (const gone of removed ? [removed, removed] : []) heap.remove(gone);
      expect(heap.first).toBe(sorted[0]);
    }
    for (const item of sorted) {
      expect(heap.first).toBe(item);
      heap.remove(item);
    }
  });
  fc.assert(property);
});
