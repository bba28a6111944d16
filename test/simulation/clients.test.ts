import { expect, it } from 'vitest';
import { BUILT_IN } from '../../src/simulation/built-in.js';
import { compare } from '../../src/simulation/compare.js';
import { parseScenario } from '../../src/simulation/schema.js';

function run(name, from, until) {
  const runs = compare(parseScenario(BUILT_IN.get(name), name), 1, false);
  const during = ({ recording }) => recording.summary({ from, until });
  const after = ({ recording }) => recording.summary({ from: 50_000 });
  const load = ({ attempts, answered, refused, timedOut }) => attempts / (answered + refused + timedOut);
  return Object.fromEntries(
    runs.map((each) => [
      each.name,
      { load: load(during(each)), goodput: during(each).goodput, later: after(each).goodput },
    ]),
  );
}

it('shows a retry storm that outlives its cause, and that the client ends', () => {
  const runs = run('retry-storm', 25_000, 50_000);
  expect(runs['no protection']).toMatchObject({ load: expect.closeTo(4, 1), later: 0 });
  for (const name of ['client alone', 'gate and client']) {
    expect(runs[name].load).toBeLessThan(1.1);
    expect(runs[name].later).toBeGreaterThan(265);
  }
});

it('shows retries multiplying down a chain, and the client stopping that', () => {
  const runs = run('chain', 17_000, 35_000);
  expect(runs.gate.load).toBeGreaterThan(10);
  // Each of the three may add its tenth, and its floor.
  expect(runs['gate and client'].load).toBeLessThan(1.4);
  expect(runs['gate and client'].goodput).toBeGreaterThan(runs.gate.goodput);
  expect(runs['gate and client'].later).toBeGreaterThan(265);
});
