import { expect, it } from 'vitest';
import { FairQueue } from './fair-queue.js';

function add(queue, caller, count, { weight = 1, cost = 1 } = {}) {
  for (let i = 0; i < count; i++) queue.push({ caller, cost, name: `${caller}${i}` }, weight);
}

function serve(queue, count) {
  return Array.from({ length: count }, () => {
    const item = queue.peek();
    queue.served(item, item.cost);
    queue.remove(item);
    return item.name;
  });
}

it('serves each caller in order, and callers in turn', () => {
  const queue = new FairQueue();
  add(queue, 'a', 3);
  add(queue, 'b', 2);
  expect(serve(queue, 5)).toEqual(['a0', 'b0', 'a1', 'b1', 'a2']);
  expect([queue.peek(), queue.size]).toEqual([undefined, 0]);
});

it.each([
  [{ weight: 4 }, 80],
  [{ cost: 4 }, 20],
  [{ weight: 4, cost: 4 }, 50],
])('gives %j %i turns in 100', (terms, turns) => {
  const queue = new FairQueue();
  add(queue, 'a', 100);
  add(queue, 'b', 100, terms);
  expect(serve(queue, 100).filter((name) => name[0] === 'b')).toHaveLength(turns);
});

it('gives a caller nothing for leaving and rejoining', () => {
  const queue = new FairQueue();
  add(queue, 'a', 1, { cost: 5 });
  add(queue, 'b', 9);
  serve(queue, 1);
  add(queue, 'a', 1);
  expect(serve(queue, 6)).toEqual(['b0', 'b1', 'b2', 'b3', 'b4', 'a0']);
});

it('starves nobody for an endless run of new callers', () => {
  const queue = new FairQueue();
  add(queue, 'old', 100);
  const served = Array.from({ length: 100 }, (_, i) => {
    add(queue, `new${i}`, 1);
    return serve(queue, 1)[0];
  });
  expect(served.filter((name) => name.startsWith('old')).length).toBeGreaterThan(3);
});

it('keeps the turn for the item that has it', () => {
  const queue = new FairQueue();
  add(queue, 'a', 2, { cost: 100 });
  serve(queue, 1);
  const first = queue.peek();
  add(queue, 'b', 1, { weight: 1000 });
  expect(queue.peek()).toBe(first);
});
