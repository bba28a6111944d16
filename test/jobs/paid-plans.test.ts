import { beforeAll, describe, expect, it } from 'vitest';
import { drill } from '../../examples/jobs/paid-plans/drill.js';
import { REDIS } from '../support/redis.js';

const thrice = (value) => [value, value, value];

describe.skipIf(!REDIS)('paid plans on three gateways and one Redis', () => {
  const saw = {};
  beforeAll(async () => {
    // So long that a busy machine is not taken for an outage.
    for await (const [step, seen] of drill(REDIS, { REDIS_TIMEOUT: '3s' })) saw[step] = seen;
  }, 180_000);

  it('refuse nothing in a dry run, and count what they would have', () => {
    expect(saw.dryRun).toEqual({ acme: { 200: 36 }, wouldRefuse: 6 });
  });

  it('then pass exactly the quota between them', () => {
    expect(saw.enforce).toEqual({
      logs: thrice('reloaded'),
      acme: { 429: 3 },
      initech: { 200: 30, 429: 6 },
      stranger: { 401: 3 },
    });
  });

  it('keep the old policy at a bad reload, and say why', () => {
    const logs = thrice(expect.stringMatching(/policy\.yaml:9:\d+: callers\.acme\.tier is "por": did you mean pro\?/));
    expect(saw.badReload).toEqual({ logs, alarms: 3, acme: { 429: 3 } });
  });

  it("keep the month's usage through a change of plan, and through a restart", () => {
    expect(saw.upgrade).toEqual({ logs: thrice('reloaded'), acme: { 200: 6 }, exitStatuses: thrice(0), used: 36 });
  });

  it('bill no 5xx', () => {
    expect(saw.serverErrors).toEqual({ acme: { 500: 12 }, used: 36 });
  });

  it('allow five wrong passwords from an address, and any number of right ones', () => {
    expect(saw.loginProtection).toEqual({
      user: { 200: 9 },
      guesser: { 401: 5, 429: 7 },
      luckyGuess: { 429: 3 },
      userAgain: { 200: 3 },
    });
  });

  it("show and reset a caller's usage for all three", () => {
    expect(saw.inspectAndReset).toEqual({ used: 30, usedAfterReset: 0, initech: { 200: 30, 429: 6 } });
  });

  it('pass what is left of a quota while Redis is frozen, refuse logins, and bill each call once', () => {
    expect(saw.redisFrozen).toEqual({
      before: { 200: 3 },
      meanwhile: { 200: 87, 429: 33 },
      logins: { 503: 3 },
      alarms: 3,
      used: 90,
      afterwards: { 429: 3 },
    });
  });

  it('start afresh at the first millisecond of the next month', () => {
    expect(saw.monthEnd).toEqual({
      lastMinute: { 200: 54, 429: 12 },
      retryAfter: '60',
      lastMillisecond: { 429: 3 },
      newMonth: { 200: 90, 429: 6 },
    });
  });
});
