import fc from 'fast-check';
import { SignJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { outlineOf } from '../../src/replay/logs/outline.js';
import { htmlReport } from '../../src/replay/report/html.js';
import { ProgressBar } from '../../src/replay/report/progress-bar.js';
import { textReport } from '../../src/replay/report/text.js';
import { printableJson } from '../../src/report/printable.js';
import { httpServer } from '../support/http.js';
import { at, policyOf, run, START, times } from './support.js';

const OTHER = { ip: '192.0.2.2' };
const ONE = { limit: 1, per: '1h' };

test('says how much, who and when', async () => {
  const lines = [at(61_000), ...times(3, at(0)), ...times(3, at(1000, OTHER)), at(2000), 'noise'];
  expect(await run({ algorithm: 'fixed-window', limit: 2, per: '1m' }, lines)).toMatchObject({
    requests: 8,
    allowed: 5,
    denied: 3,
    skipped: 1,
    timeline: { start: '2027-01-31T12:00:00.000Z', stepMs: 1000 },
    deniedOverTime: [1, 1, 1, ...times(59, 0)],
    notes: [],
    rules: [
      {
        callers: 2,
        deniedCallers: 2,
        reasons: [{ limit: 'a', reason: 'rate-limited', denied: 3 }],
        mostDenied: [
          { key: 'ip:192.0.2.1', requests: 5, denied: 2, lastDenied: '2027-01-31T12:00:02.000Z' },
          { key: 'ip:192.0.2.2', requests: 3, denied: 1 },
        ],
      },
    ],
  });
});

test('a request over two rules is refused once, and by both', async () => {
  const rules = [1, 1, 5].map((limit, index) => ({ name: `r${index}`, limit, per: '1h' }));
  const report = await run({ rules }, times(9, at(0)));
  expect([report, ...report.rules].map(({ denied }) => denied)).toEqual([8, 8, 8, 0]);
});

test('a rule that reads the body is left out, with a note', async () => {
  const report = await run({ rules: [{ name: 'login', key: 'body:email', ...ONE }] }, times(3, at(0)));
  expect([report.denied, report.notes]).toEqual([
    0,
    [expect.stringContaining('Rule login is left out: it counts by a value from the body.')],
  ]);
});

test('chargeOn follows the logged status, once the response has ended', async () => {
  const rule = { ...ONE, chargeOn: 401 };
  expect((await run(rule, [at(0), at(1), at(2, { status: 401 }), at(3)])).denied).toBe(1);
  expect((await run(rule, [at(0, { duration_ms: 100 }), at(99), at(100)])).denied).toBe(1);
  expect((await run(rule, [at(0, { status: 499 }), at(1)])).denied).toBe(1);
});

test('a ban outlasts the limit', async () => {
  const { rules } = await run({ limit: 1, per: '1s', ban: '1m' }, [at(0), at(1), at(59_000), at(61_000)]);
  expect(rules[0].reasons).toEqual([{ limit: 'a', reason: 'banned', denied: 2 }]);
});

test("a quota follows the log's calendar", async () => {
  const hours = [0, 11.9, 12].map((hour) => at(hour * 3_600_000));
  expect((await run({ algorithm: 'quota', limit: 1, per: 'month' }, hours)).denied).toBe(1);
});

test('a dry run is reported, and refuses nothing', async () => {
  const report = await run({ ...ONE, dryRun: true }, times(3, at(0)));
  expect(report).toMatchObject({ denied: 0, rules: [{ dryRun: true, denied: 2 }] });
});

test.each([
  { limit: 1, per: '1s', maxWait: '2s' },
  { algorithm: 'leaky-bucket', limit: 1, per: '1s', queue: 2 },
])('requests are held past the end of the log by %j', async (rule) => {
  const totals = { allowed: 3, denied: 2, held: 2, longestWaitMs: 2000 };
  expect(await run(rule, times(5, at(0)))).toMatchObject({ ...totals, rules: [totals] });
});

test('a concurrent slot is held for the logged duration, from when the request is let in', async () => {
  const rule = { algorithm: 'concurrent', limit: 1 };
  const slow = { duration_ms: 100_000 };
  expect((await run(rule, [at(0, slow), at(99_999, slow), at(100_000, slow)])).denied).toBe(1);
  const report = await run({ ...rule, maxWait: '250s' }, times(4, at(0, slow)));
  expect(report).toMatchObject({ denied: 1, held: 2, longestWaitMs: 200_000 });
});

test('known callers get their tiers, and no key is shown', async () => {
  const tiers = { free: { rate: ONE }, pro: { rate: { limit: 3, per: '1h' } } };
  const rules = [
    { name: 'api', key: 'caller', defaultTier: 'free', tiers },
    { name: 'raw', key: 'header:x-api-key', ...ONE, dryRun: true },
  ];
  const lines = [...times(4, at(0, { api_key: 'hunter2' })), ...times(4, at(0))];
  const report = await run({ callers: { acme: { apiKeys: 'hunter2', tier: 'pro' } }, rules }, lines);
  expect(report.rules[0].mostDenied).toMatchObject([
    { key: 'ip:192.0.2.1', denied: 3 },
    { key: 'caller:acme', denied: 1 },
  ]);
  expect(report.notes[0]).toContain(
    '4 requests were without its key (caller), and so counted by address, at the default tier',
  );
  expect(JSON.stringify(report)).not.toContain('hunter2');
});

test('keys come from the query, the path and trusted proxies', async () => {
  const paths = ['/u/1?k=1', '/u/1?k=2', '/u/2?k=2', '/u/3?k=2'].map((path) => at(0, { path }));
  expect((await run({ ...ONE, key: 'query:k' }, paths)).denied).toBe(2);
  expect((await run({ ...ONE, key: 'param:id', match: { path: '/u/:id' } }, paths)).denied).toBe(1);
  const proxied = [1, 2, 2].map((host) => at(0, { ip: '10.0.0.1', x_forwarded_for: `192.0.2.${host}` }));
  const { rules } = await run({ trustedProxies: 'private', rules: [{ name: 'a', ...ONE }] }, proxied);
  expect(rules[0].mostDenied).toMatchObject([{ key: 'ip:192.0.2.2', denied: 1 }]);
});

test('an IPv6 network is one caller, and so is each client under a global limit', async () => {
  const lines = ['2001:db8::1', '2001:db8::2', '2001:db8::2', '192.0.2.1'].map((ip) => at(0, { ip }));
  expect((await run(ONE, lines)).rules[0]).toMatchObject({ callers: 2, denied: 2, deniedCallers: 1 });
  expect((await run({ ...ONE, key: 'global' }, lines)).rules[0]).toMatchObject({ denied: 3, deniedCallers: 2 });
});

test('a rule that only allows refuses the rest, and a key may be in the query', async () => {
  const rules = [
    { name: 'door', allow: '192.0.2.1' },
    { name: 'known', match: { caller: '*' }, ...ONE },
  ];
  const policy = { apiKeyFrom: 'query:k', callers: { acme: { apiKeys: 'hunter2' } }, rules };
  const report = await run(policy, [at(0, OTHER), at(0), ...times(2, at(0, { path: '/?k=hunter2' }))], { share: 1 });
  expect(report).toMatchObject({
    denied: 2,
    rules: [
      { requests: 4, reasons: [{ reason: 'forbidden', denied: 1 }] },
      { requests: 2, denied: 1 },
    ],
    suggestions: { limits: [{ rule: 'known', suggested: { limit: 2 } }], together: { denied: 1 } },
  });
});

test('replaying addresses apart gives the report that replaying them together does', async () => {
  const peers = [
    '192.0.2.1',
    '::ffff:192.0.2.1',
    '2001:db8::1',
    '2001:DB8:0:0::2',
    '2001:db8:1::1',
    '192.0.2.7',
    '10.0.0.1',
  ];
  const request = fc.record({
    ip: fc.constantFrom(...peers),
    status: fc.constantFrom(200, 401),
    duration_ms: fc.nat(3000),
  });
  const rules = [
    { name: 'a', limit: 2, per: '5s', maxWait: '1s' },
    { name: 'b', limit: 3, per: '1m', chargeOn: 401, ban: '5s' },
  ];
  const rival = { ipv6Prefix: 32, rules: [{ name: 'c', algorithm: 'concurrent', limit: 1 }] };
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(fc.nat(200), request), { minLength: 50 }), async (list) => {
      const lines = list.map(([tenth, fields]) => at(100 * tenth, fields));
      // Addresses share a cap on keys, so a policy that sets one is replayed as a whole.
      const [apart, together] = [undefined, { maxKeys: 1000 }].map((store) =>
        run({ store, rules }, lines, { top: 3, share: 0.5, compare: policyOf(rival) }),
      );
      expect(await apart).toEqual(await together);
    }),
    { numRuns: 15 },
  );
});

describe('tokens', () => {
  const secret = 'a secret of thirty-two characters';
  const rules = [{ name: 'a', key: 'jwt:sub', ...ONE }];
  const bearing = async (...moments) => {
    const claims = new SignJWT({ sub: 'ann', exp: START / 1000 + 60 }).setProtectedHeader({ alg: 'HS256' });
    const authorization = `Bearer ${await claims.sign(Buffer.from(secret))}`;
    return moments.map((ms) => at(ms, { headers: { authorization } }));
  };

  test('are verified as of the logged time', async () => {
    const report = await run({ jwt: { secret }, rules }, await bearing(0, 1, 91_000));
    expect(report.rules[0]).toMatchObject({ withoutKey: 1, mostDenied: [{ key: 'jwt:ann', denied: 1 }] });
  });

  test('lead to no call for the key set', async () => {
    let calls = 0;
    const url = await httpServer((_request, response) => response.end(`${++calls}`));
    const report = await run({ jwt: { jwksUrl: url }, rules }, await bearing(0, 1));
    expect(report.notes.join()).toContain('does not fetch jwt.jwksUrl');
    expect(calls).toBe(0);
  });
});

test.each([
  [
    { ...ONE, key: 'header:X-Tenant' },
    'the logs lack its key (header:X-Tenant), so 2 requests were counted by address',
    1,
  ],
  [{ ...ONE, key: 'header:X-Tenant', onMissingKey: 'deny' }, '2 requests were refused with 401', 2],
  [{ ...ONE, key: 'header:X-Tenant', onMissingKey: 'skip' }, '2 requests were not counted', 0],
  [{ ...ONE, match: { host: 'example.com' } }, 'the logs lack the header host', 0],
  [{ ...ONE, chargeOn: 401 }, 'the logs hold no status', 1],
  [{ algorithm: 'concurrent', limit: 1 }, 'the logs hold no duration', 0],
  [{ limit: 1, per: '100ms' }, 'times are whole seconds', 1],
  [{ ...ONE, dryRun: true, ban: '1h' }, 'a dry run starts no ban', 0],
  [{ trustedProxies: 'private', rules: [] }, 'the logs lack the header x-forwarded-for', 0],
  [{ gate: { concurrency: 1 }, rules: [] }, 'Gates are left out', 0],
  [{ store: { instances: 2 }, rules: [{ name: 'a', limit: 2, per: '1h' }] }, 'Limits are applied whole', 0],
])('calls out what the log cannot show of %j', async (policy, note, denied) => {
  const report = await run(policy, times(2, '{"time":"2025-01-29T00:00:13Z","ip":"192.0.2.1"}'));
  expect(report).toMatchObject({ denied, notes: [expect.stringContaining(note)] });
});

test("states the limits, and each refused caller's main path and user agent", async () => {
  const flood = Array.from({ length: 900 }, (_, n) =>
    at(n, {
      path: n % 3 === 0 ? `/page${'s'.repeat(n % 11)}` : `https://a.example//users/${n}/getKeys?n=${n}`,
      user_agent: n < 200 ? 'old' : 'curl/8',
    }),
  );
  const crawl = [...'abcdefghijklmn'].map((letter) => at(0, { ...OTHER, path: `/${letter}` }));
  const report = await run({ ...ONE, algorithm: 'sliding-log' }, [...flood, ...crawl]);
  expect(report.rules[0].mostDenied).toMatchObject([
    { path: '/users/*/getKeys', userAgent: 'curl/8' },
    { path: null, userAgent: null },
  ]);
  for (const output of [textReport(report), htmlReport(report)])
    expect(output).toMatch(/At most 1 in any hour.*--suggest.*\/users\/\*\/getKeys.*curl\/8/s);
});

test('an ambiguous line is in no figure, and the first note names --format', async () => {
  const report = await run(ONE, [at(0), '2027-01-31T12:00:00Z 10.0.0.1 192.0.2.1 GET / 200']);
  expect(report).toMatchObject({ requests: 1, denied: 0, skipped: 1, ambiguous: 1 });
  expect(report.notes[0]).toMatch(/^1 line is ambiguous.*--format/);
});

test('compares two policies request by request', async () => {
  const compare = policyOf({ rules: [{ name: 'b', limit: 1, per: '1s', maxWait: '1s' }] });
  const steady = [0, 2, 4, 6, 8].map((second) => at(second * 1000));
  const lines = [...steady, ...times(3, at(0, OTHER)), ...times(4, at(0, { ip: '192.0.2.3' }))];
  expect(await run({ limit: 3, per: '1h' }, lines, { compare })).toMatchObject({
    denied: 3,
    comparison: {
      denied: 3,
      newlyDenied: 2,
      newlyAllowed: 2,
      newlyDeniedClients: 1,
      relievedClients: 1,
      mostChanged: [{ key: 'ip:192.0.2.1', deniedBefore: 2, denied: 0 }, {}, {}],
    },
  });
});

test('a closed route refuses and charges nothing, and one for callers refuses unknown callers, as in the gateway', async () => {
  const upstream = 'http://127.0.0.1:1';
  const routes = [
    { path: '/admin/**', access: 'closed' },
    { path: '/api/**', access: 'callers', upstream },
    { upstream },
  ];
  const policy = {
    callers: { acme: { apiKeys: 'k' } },
    rules: [{ name: 'a', limit: 3, per: '1h' }],
    gateway: { routes },
  };
  const paths = ['/admin/a', '/admin/../b', '/api/a', '/'];
  const report = await run(policy, [
    ...paths.map((path) => at(0, { path })),
    at(1, { path: '/api/a', x_api_key: 'k' }),
  ]);
  expect(report).toMatchObject({ allowed: 2, denied: 3, rules: [{ requests: 3, denied: 0 }] });
  expect(report.notes).toEqual(["A route's access refused 3 requests, counted in the total and under no rule."]);
});

test('refuses a JSON list, whose one line would pass for one request', async () => {
  await expect(run(ONE, [`[${at(0)},${at(1)}]`])).rejects.toThrow('jq -c');
});

test.each([[{ a: 1 }], [[{ a: 1 }]]])('names indented JSON as the cause of %j being unreadable', async (value) => {
  await expect(run(ONE, [JSON.stringify(value, null, 2)])).rejects.toThrow('it is indented JSON');
});

test('untrusted text stays text in the terminal, the page and JSON', async () => {
  const noise = '<script>alert(1)</script> \x1b[2J \x9b31m \u202egnp.exe';
  const report = await run({ rules: [{ name: '<img src=x>\x07', ...ONE }] }, [at(0), at(1), noise]);
  const outputs = [textReport(report), htmlReport(report), printableJson(report)];
  for (const output of outputs) {
    expect(output.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]|NaN|undefined/u);
    expect(output).toContain('\\u001b[x');
  }
  expect(outputs[1]).not.toMatch(/<script|<img/);
  expect(JSON.parse(outputs[2]).firstSkipped[0].text).toBe(outlineOf(noise));
});

test("a skipped line shows only well-known fields' names, since another may be a token", async () => {
  const report = await run(ONE, [at(0), '{"msg":"up","tok_hunter":1,"req":{"hunter.ip":2,"client.ip":3}}']);
  expect(report.firstSkipped[0].text).toBe('{"msg":"x","x_x":9,"req":{"x.x":9,"client.ip":9}}');
  expect(textReport(report) + htmlReport(report) + printableJson(report)).not.toContain('hunter');
});

test('an empty log gives an empty report', async () => {
  const report = await run(ONE, [], { share: 0.99, compare: policyOf({ rules: [] }) });
  expect(report).toMatchObject({ requests: 0, allowed: 0, denied: 0, skipped: 0, from: null });
  for (const output of [textReport(report), htmlReport(report)]) expect(output).toContain('The logs hold no requests.');
});

test('the progress bar waits a moment, fits the terminal, and leaves nothing behind', () => {
  const written = [];
  let now = 0;
  const bar = new ProgressBar({ columns: 38, write: (text) => written.push(text) }, 4e6, () => now);
  bar.read(1e6);
  now = 100;
  bar.read(1e6);
  bar.erase();
  expect(written).toEqual([`\r\x1b[K${'█'.repeat(12)}${'░'.repeat(12)}  50% Reading`, '\r\x1b[K']);
});

test('no report shows a secret from a line, skipped or not', async () => {
  const lines = [
    '2027/01/31 12:00:00 failed, client: 192.0.2.1, request: "GET /a?api_key=hunter HTTP/1.1"',
    'hunter',
    '{"level":"info","headers":{"authorization":"Bearer hunter"},"pin":31337}',
    ...times(2, at(0, { path: '/reset/hunter93x1?key=hunter', headers: { 'x-api-key': 'hunter' } })),
  ];
  const report = await run({ ...ONE, key: ['query:key', 'header:X-API-Key'] }, lines);
  expect(report.firstSkipped[2].text).toBe('{"level":"x","headers":{"x":"x x"},"x":99999}');
  expect(`${textReport(report)} ${htmlReport(report)} ${printableJson(report)}`).not.toMatch(/hunter|31337/);
});
