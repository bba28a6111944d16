import { expect, test } from 'vitest';
import { manualClock } from '../../../index.js';
import { EndpointHealth } from './health.js';
import { HealthLog } from './health-log.js';

const OUT = 'The upstream is left out while its route has a healthy one, since it does not answer';
const BACK = 'The upstream is back';

function start() {
  const [clock, lines] = [manualClock(0), []];
  return { clock, lines, health: new EndpointHealth(clock, new HealthLog(clock, (line) => lines.push(line))) };
}

test('a server that keeps changing gets a line a second, and the last gives its state', async () => {
  const { clock, lines, health } = start();
  for (let count = 0; count < 100; count++) {
    health.failed(1);
    health.responded();
  }
  expect(lines).toEqual([OUT]);
  await clock.advance(1000);
  health.failed(1);
  expect(lines).toEqual([OUT, BACK]);
  await clock.advance(60_000);
  expect(lines).toEqual([OUT, BACK, OUT]);
});

test('a server that answers is not back while it fails its health check', async () => {
  const { clock, lines, health } = start();
  health.failed(1);
  health.failedProbe('status 500');
  health.responded();
  await clock.advance(60_000);
  expect(lines).toEqual([OUT]);
  health.passedProbe();
  expect(lines).toEqual([OUT, BACK]);
});
