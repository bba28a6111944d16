// These tests cover where a ban holds, what is said of that, and the list of bans.
import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { startServing, writePolicy } from '../support/command.js';
import { call, httpServer } from '../support/http.js';
import { adminAt, from, startGateway, withKey } from './support.js';

const rules = [
  { name: 'api', match: { path: '/api' }, key: 'caller', limit: 9, per: '1h', exempt: ['10.0.0.0/8'] },
  { name: 'trial', match: { path: '/trial' }, limit: 9, per: '1h', dryRun: true },
  { name: 'keyed', match: { path: '/keyed' }, key: 'header:X-Team', limit: 9, per: '1h' },
  { name: 'login', match: { path: '/login' }, limit: 1, per: '1h', ban: ['10m', '1h'] },
];
const policy = { callers: { hobby: { apiKeys: ['sk-hobby'] } }, rules };
const PATHS = ['/api', '/trial', '/keyed', '/uncounted'];

test.each([
  ['an exempt address', '10.0.0.1', from('10.0.0.1')],
  ['an address, whatever its key', '203.0.113.7', from('203.0.113.7', withKey('sk-hobby'))],
  ['an IPv6 network', '2001:db8::1', from('2001:db8::2')],
  ['a caller', 'hobby', withKey('sk-hobby')],
])('a ban with no rule holds on every request of %s, through a reload, until it ends', async (_who, key, request) => {
  const { admin, service, send, clock, reload } = await startGateway(policy);
  const statuses = async () => (await Promise.all(PATHS.map((path) => send({ ...request, path })))).flat();
  expect(await admin.post('ban', { key, duration: '5s' })).toMatchObject({
    message: expect.stringMatching(/ is banned for 5 s, on every request\.$/),
    bannedEverywhereMs: 5000,
    warnings: [],
  });
  await reload({ rules: rules.slice(0, 3) });
  expect([await statuses(), await send(from('192.0.2.1'))]).toEqual([[429, 429, 429, 429], [200]]);
  const { headers } = await call(service.url, request);
  expect([headers['retry-after'], JSON.stringify(headers).includes('Infinity')]).toEqual(['5', false]);
  await clock.advance('5s');
  expect(await statuses()).toEqual([200, 200, 200, 200]);
});

test('it holds on a caller that only a lookup knows, where no rule asks who is calling', async () => {
  const hash = createHash('sha256').update('sk-ann').digest('hex');
  const url = await httpServer((request, response) => {
    const isKnown = request.url === `/${hash}`;
    response.writeHead(isKnown ? 200 : 404, { 'Content-Type': 'application/json' }).end('{"name":"ann"}');
  });
  const { admin, send } = await startGateway({ callerLookup: { http: { url: `${url}/{sha256}` } }, rules: [] });
  await admin.post('ban', { key: 'caller:ann', duration: '1h' });
  expect([await send(withKey('sk-ann')), await send(withKey('sk-bob'))]).toEqual([[429], [200]]);
});

test.each([
  ['trial', '203.0.113.7', /refuses no request/, [/trial is a dry run/]],
  ['api', '10.0.0.1', /refuses no request/, [/api exempts this address/]],
  ['api', '203.0.113.7', /only on the requests that are counted by api\./, [/only the requests that lack its own key/]],
  ['api', 'hobby', /^caller:hobby is banned for 1 h, only on/, []],
  [undefined, 'hoby', /only on the requests that are counted by keyed\./, [/no usage.*did you mean hobby\?/]],
])('a ban on rule %s of %s says where it does not hold', async (rule, key, message, warnings) => {
  const { admin } = await startGateway(policy);
  expect(await admin.post('ban', { rule, key, duration: '1h' })).toMatchObject({
    message: expect.stringMatching(message),
    warnings: warnings.map((warning) => expect.stringMatching(warning)),
  });
});

test('the list has each ban once, automatic ones too, and each can be lifted as it is listed', async () => {
  const { admin, send, clock } = await startGateway(policy);
  await send(from('203.0.113.7', { path: '/login' }), 2);
  await admin.post('ban', { key: '203.0.113.8', duration: '1h' });
  await admin.post('ban', { rule: 'keyed', key: 'red', duration: '20m' });
  await admin.post('ban', { rule: 'api', key: 'hobby', duration: '1s' });
  await clock.advance('1s');
  const { bans, isComplete } = await admin.read('bans');
  expect([isComplete, ...bans.map(({ key, rule, leftMs }) => [key, rule, leftMs])]).toEqual([
    true,
    ['ip:203.0.113.8', null, 3_599_000],
    [expect.stringMatching(/^header#/), 'keyed', 1_199_000],
    ['ip:203.0.113.7', 'login', 599_000],
  ]);
  for (const { key, rule } of bans) await admin.post('unban', { key, rule: rule ?? undefined });
  expect([await admin.bans(), await send(from('203.0.113.8'))]).toEqual([[], [200]]);
});

test("a caller's look-up has the refusals that a ban on its address has caused", async () => {
  const { admin, send, clock } = await startGateway(policy);
  await admin.post('ban', { key: '203.0.113.7', duration: '1h' });
  await send(from('203.0.113.7', withKey('sk-hobby', { path: '/api' })), 2);
  await send(from('203.0.113.7', { path: '/api' }));
  await clock.advance('1s');
  expect((await admin.post('inspect', { key: 'hobby' })).refusals).toMatchObject([
    { key: 'ip:203.0.113.7', caller: 'caller:hobby', reason: 'banned', count: 2 },
  ]);
});

test('a ban says what has become of a longer one', async () => {
  const { admin } = await startGateway(policy);
  const ban = async (duration, rule) => (await admin.post('ban', { key: 'hobby', duration, rule })).warnings;
  expect([await ban('1h'), await ban('1d'), await ban('10m'), await ban('1m', 'api')]).toEqual([
    [],
    [],
    ['This replaces a longer ban, which had 1 d left.'],
    ['Its ban on every request stays, with 10 min left.'],
  ]);
});

test('an unknown API key is called that, with no advice on tokens where the policy has none', async () => {
  const { admin } = await startGateway({ ...policy, rules: rules.slice(0, 1) });
  expect((await admin.post('inspect', { key: 'sk-unknown' })).message).toMatch(/^no caller has this API key(?!.*jwt)/);
});

test.each(['1', '2'])(
  'a ban on every request holds from the first request after a restart, with %s workers',
  async (workers) => {
    const upstream = await httpServer((_request, response) => response.end());
    const file = writePolicy({
      rules: [{ name: 'api', match: { path: '/api' }, limit: 9, per: '1m' }],
      gateway: { listen: '127.0.0.1:0', routes: [{ upstream }] },
      admin: { listen: '127.0.0.1:0' },
    });
    const first = await startServing([file, '--workers', workers]);
    await adminAt(await first.urlOf('admin')).post('ban', { key: '127.0.0.1', duration: '1h' });
    first.child.kill('SIGTERM');
    await first.ended;
    const second = await startServing([file, '--workers', workers]);
    expect((await call(second.url)).status).toBe(429);
  },
);
