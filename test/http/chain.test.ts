import { createGate, manualClock } from 'headgate';
import { rateLimit } from 'headgate/node';
import { expect, it } from 'vitest';
import { callsNext } from '../../examples/client/service-chain.js';
import { seededRandom } from '../../src/simulation/random.js';
import { call, eventually, httpServer } from '../support/http.js';

it('carries overload from the bottom of three services to the edge, and clears by itself', async () => {
  const clock = manualClock(Date.now());
  const gates = [{ concurrency: 50 }, { concurrency: 50 }, { concurrency: 4, queue: 0 }].map((options) =>
    createGate(options),
  );
  let stuck = [];
  let reached = 0;
  const serve = rateLimit({ gate: gates[2] }, (_, response) => (stuck ? stuck.push(response) : response.end('ok')));
  const bottom = await httpServer((request, response) => serve(request, response, reached++));
  const middle = await httpServer(callsNext(bottom, gates[1], { clock, random: seededRandom(1), deadline: '999ms' }));
  const edge = await httpServer(callsNext(middle, gates[0], { clock, random: seededRandom(1), deadline: '999ms' }));
  const wave = (count) => Promise.all(Array.from({ length: count }, () => call(edge)));

  const first = wave(4);
  await eventually(() => expect(stuck).toHaveLength(4));
  for (let round = 0; round < 100; round++) {
    const answers = await wave(3);
    for (const { status, headers } of answers)
      expect([status, Number(headers['retry-after']) >= 1]).toEqual([503, true]);
    expect(gates.map((gate) => gate.stats().queued)).toEqual([0, 0, 0]);
  }
  // No hop has multiplied the load: the throttles have spared the bottom most of it.
  expect(reached).toBeLessThan(100);

  for (const response of stuck) response.end('ok');
  stuck = undefined;
  expect((await first).map(({ text }) => text)).toEqual(Array(4).fill('ok'));
  for (let second = 0; second < 20; second++) {
    await clock.advance('1s');
    await wave(3);
  }
  expect((await wave(4)).map(({ status }) => status)).toEqual(Array(4).fill(200));
  await eventually(() => expect(gates.map((gate) => gate.stats().inFlight)).toEqual([0, 0, 0]));
});
