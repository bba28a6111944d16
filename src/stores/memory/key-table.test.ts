import fc from 'fast-check';
import { expect, it } from 'vitest';
import { manualClock } from '../../base/manual-clock.js';
import { EntryRing } from './entry-ring.js';
import { KeyTable } from './key-table.js';
import { MAX_KEYS } from './shard.js';

function read(table, key) {
  if (!table.seek(key)) return undefined;
  const state = {};
  table.shard.read(table.row, state);
  return state;
}

it.each([
  ['short keys', 'key:', 60_000],
  ['long keys in a small table', 'a key of more than 16 characters:', 4000],
  ['long keys in a table that becomes large', 'a key of more than 16 characters:', 40_000],
])('agrees with a Map through growth, splits and sweeps: %s', async (_name, prefix, perRound) => {
  const clock = manualClock();
  const table = new KeyTable(clock, 100);
  const model = new Map();
  for (let round = 0; round < 4; round++) {
    for (let i = 0; i < perRound; i++) {
      const key = `${prefix}${(round * 45_000 + i * 7) % 170_003}`;
      const state = { time: round, used: i, extra: i % 3, expiresAt: clock.now() + 500 + (i % 5) * 1000 };
      table.seek(key);
      table.save(key, state);
      model.set(key, state);
    }
    await clock.advance(1000);
    const wrong = [...model].filter(([key, state]) => {
      const found = read(table, key);
      return found === undefined
        ? state.expiresAt > clock.now()
        : JSON.stringify(state, Object.keys(state)) !== JSON.stringify(found, Object.keys(state));
    });
    expect(wrong).toEqual([]);
    const sizes = [...table.shards()].map(({ size }) => size);
    expect(sizes.reduce((a, b) => a + b)).toBe(table.size);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(MAX_KEYS);
  }
  await clock.advance('5s');
  expect([table.size, [...table.shards()].length]).toEqual([0, 1]);
});

it('keeps apart keys whose hashes are equal', () => {
  const table = new KeyTable(manualClock(), 100);
  table.hashOf = () => 0;
  const keys = Array.from({ length: 200 }, (_, i) => `k${i}`);
  for (const [used, key] of keys.entries()) {
    table.seek(key);
    table.save(key, { time: 0, used, extra: 0, expiresAt: 1 });
  }
  expect(keys.map((key) => read(table, key).used)).toEqual([...keys.keys()]);
});

it("keeps a ring's entries as a list would", () => {
  const steps = fc.array(fc.tuple(fc.nat(40), fc.nat(50), fc.nat(200)), { maxLength: 20 });
  const property = fc.property(steps, (history) => {
    const ring = new EntryRing();
    let list = [];
    let next = 0;
    for (const [pushes, drops, removed] of history) {
      for (let i = 0; i < pushes; i++, next++) {
        ring.push(next + 0.5, next);
        list.push([next + 0.5, next]);
      }
      ring.dropOldest(list.splice(0, drops).length);
      ring.remove(removed);
      list = list.filter(([, value]) => value !== removed);
      expect(Array.from({ length: ring.count() }, (_, rank) => [ring.timeAt(rank), ring.valueAt(rank)])).toEqual(list);
    }
  });
  fc.assert(property);
});
