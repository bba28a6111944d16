import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { manualClock } from '../base/manual-clock.js';
import { RuleSet } from './rule-set.js';
import { readRateLimitOptions } from './schema/policy.js';

const options = fc
  .record(
    {
      algorithm: fc.constantFrom('token-bucket', 'fixed-window', 'sliding-log', 'sliding-counter'),
      limit: fc.constantFrom(0, 1, 3, 'unlimited'),
      per: fc.constant('10s'),
      key: fc.constantFrom('global', ['ip', 'global']),
      cost: fc.constantFrom(0, 0.5, 2),
      ban: fc.constant('5s'),
      headers: fc.constantFrom('none', 'draft-6', ['x-ratelimit', 'draft-8']),
      callers: fc.constant({ acme: { apiKeys: 'a' } }),
      refusal: fc.constant({ status: 403, body: '{remaining} of {limit}' }),
    },
    { requiredKeys: ['limit', 'per'] },
  )
  .filter(({ key, ban }) => key !== 'global' || ban === undefined);

const step = fc.record({
  ms: fc.constantFrom(0, 0, 0.5, 3000),
  peer: fc.constantFrom('192.0.2.1', '192.0.2.2'),
  method: fc.constantFrom('GET', 'OPTIONS'),
  headers: fc.constantFrom(
    {},
    { 'x-api-key': 'a' },
    { origin: 'https://a.test', 'access-control-request-method': 'GET' },
  ),
  /** The application corrects this request, or one of the two before it. */
  correction: fc.option(fc.tuple(fc.constantFrom('settle', 'cancel', 'reset'), fc.nat(2))),
});

/** Returns all that an application can see of these steps. */
async function play(given, steps, judge) {
  const clock = manualClock(1_800_000_000_000);
  const { pipeline, reporter } = new RuleSet(readRateLimitOptions(given), { clock, warn() {} });
  const seen = [];
  const infos = [];
  reporter.events.on('decision', (event) => seen.push(event));
  for (const name of ['request', 'rule']) reporter.outcomes.on(name, (event) => seen.push(event));
  for (const { ms, peer, method, headers, correction } of steps) {
    await clock.advance(ms);
    const verdict = judge(pipeline, { method, target: '/', peer, header: (name) => headers[name] });
    const { settle, cancel, reset, ...info } = verdict.info;
    seen.push(verdict.refusal, verdict.headers, info, verdict.settlement.awaitsResponse);
    infos.unshift(verdict.info);
    if (correction !== null) await infos[correction[1]]?.[correction[0]](2);
  }
  return seen;
}

test('gives the verdicts, events and corrections that the stages give', async () => {
  const property = fc.asyncProperty(options, fc.array(step, { maxLength: 20, size: 'max' }), async (given, steps) => {
    const staged = await play(given, steps, (pipeline, request) => pipeline.decide(pipeline.inspect(request)));
    expect(await play(given, steps, (pipeline, request) => pipeline.judge(request))).toEqual(staged);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('serves one limit by address without the stages', () => {
  const { pipeline } = new RuleSet(readRateLimitOptions({ limit: 5, per: '1m' }), { warn() {} });
  const decide = vi.spyOn(pipeline, 'decide');
  const { info } = pipeline.judge({ method: 'GET', target: '/', peer: '192.0.2.1', header() {} });
  expect([info.remaining, decide.mock.calls]).toEqual([4, []]);
});
