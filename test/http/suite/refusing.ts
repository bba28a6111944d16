import { expect, test } from 'vitest';
import { createGate, manualClock } from '../../../src/index.js';
import { eventually } from '../../support/http.js';
import { clientOf, START } from '../site.js';

export function refusing(front) {
  const start = async (options, service = (_request, response) => response.end('served')) =>
    clientOf(await front.mount([front.rateLimit({ clock: manualClock(START), ...options })], service));
  const refuse = front.refuseWith(async (refusal) => JSON.stringify(refusal));

  test("sends the user's own refusal, with the status and the headers", async () => {
    const site = await start({ limit: 1, per: '1m', refuse });
    expect((await site.call()).text).toBe('served');
    const { status, headers, text } = await site.call();
    expect([status, headers['retry-after'], headers['x-ratelimit-remaining']]).toEqual([429, '60', '0']);
    expect(JSON.parse(text)).toMatchObject({
      status: 429,
      error: 'rate_limit_exceeded',
      message: 'Too many requests. Please retry after 60 seconds.',
      retryAfterMs: 60_000,
    });
  });

  test('does so for a missing key, and for overload', async () => {
    const gate = createGate({ concurrency: 1, queue: 0 });
    const keyless = await start({ limit: 1, per: '1m', key: 'header:user', onMissingKey: 'deny', refuse });
    const shed = await gate.run(async () => (await start({ gate, refuse })).call());
    const unknown = await keyless.call();
    expect([unknown.status, shed.status]).toEqual([401, 503]);
    expect(JSON.parse(unknown.text)).toMatchObject({ status: 401, error: 'unauthorized' });
    expect(JSON.parse(shed.text)).toMatchObject({ status: 503, error: 'overloaded' });
  });

  test.each([[new Error('no template')], [undefined]])('lets nothing by if that function throws %s', async (error) => {
    const served = [];
    const site = await start({ limit: 0, per: '1m', refuse: front.refuseWith(() => Promise.reject(error)) }, () =>
      served.push(1),
    );
    expect([await site.statuses({}), served]).toEqual([[500], []]);
  });

  test('hands waitUntil a promise that lasts until the slot is back', async () => {
    const [states, hanging] = [[], []];
    const waitUntil = (work) => states.push('asked') && work.then(() => states.push('done'));
    const site = await start({ algorithm: 'concurrent', limit: 1, waitUntil }, (_, response) => hanging.push(response));
    const answer = site.call();
    await eventually(() => expect(hanging).toHaveLength(1));
    expect([await site.statuses({}), states]).toEqual([[429], ['asked']]);
    hanging[0].end();
    await answer;
    await eventually(() => expect(states).toEqual(['asked', 'done']));
  });
}
