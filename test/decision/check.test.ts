// What `headgate check` says of the decision services' sections.
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { describePolicy } from '../../src/policy/describe.js';
import { DomainFile } from '../../src/policy/envoy/domain-file.js';
import { readPolicyFile } from '../../src/policy/read.js';
import { envoyPolicy, load, perMinute } from './support.js';

const LIMITS = readFileSync('examples/envoy/ratelimit.yaml', 'utf8');
const gateway = { routes: [{ upstream: 'http://127.0.0.1:3000' }] };
const LOGIN = { name: 'login', limit: 5, per: '15m', chargeOn: 401 };
const JOBS = { name: 'jobs', algorithm: 'concurrent', limit: 5 };
const SITE = { name: 'site', limit: 5, per: '1s' };

const check = (...policy) => load(...policy).then(describePolicy, ({ message }) => `Refused. ${message}`);

describe('forward auth', () => {
  const tiered = (limit) => ({ name: 'tiered', defaultTier: 'free', tiers: { free: { rate: limit } } });
  const acme = { apiKeys: 'key', limits: { site: { algorithm: 'concurrent', limit: 1 } } };

  test.each([
    [{ rules: [LOGIN] }, 'rules[0].chargeOn needs the response, which forward auth never sees'],
    [{ rules: [SITE, tiered({ limit: 1, per: '1s', chargeOn: '4xx' })] }, 'rules[1].tiers.free.rate.chargeOn needs'],
    [{ rules: [LOGIN], gateway, forwardAuth: { rules: 'login' } }, 'rules[0].chargeOn needs the response'],
    [{ rules: [JOBS] }, 'rules[0].algorithm is "concurrent": forward auth never sees a request end'],
    [{ rules: [JOBS], gateway }, 'leave its rule out of forwardAuth.rules'],
    [{ rules: [{ ...SITE, key: 'caller' }], callers: { acme } }, 'callers.acme.limits.site.algorithm is "concurrent"'],
    [{ rules: [SITE], forwardAuth: { rules: 'sight' } }, 'forwardAuth.rules is "sight"'],
    [{}, 'rules is missing'],
  ])('is refused with %j', async (policy, words) => {
    const said = await check({ forwardAuth: {}, ...policy });
    expect(said).toMatch(/^Refused/);
    expect(said).toContain(words);
  });

  test.each([
    [{ rules: [LOGIN], gateway }, 'here the rule login charges every request, whatever chargeOn says'],
    [{ rules: [LOGIN], api: {} }, 'here the rule login charges every request'],
    [
      { rules: [LOGIN, JOBS, SITE], forwardAuth: { rules: 'site' } },
      'Forward auth on 127.0.0.1:8083\n  Applies only site.',
    ],
    [{ rules: [SITE], gate: {} }, 'the gate does not apply here'],
  ])('is described with %j', async (policy, words) => {
    expect(await check({ forwardAuth: {}, ...policy })).toContain(words);
  });
});

test('the API needs a token off loopback, and shows none', async () => {
  const listen = '0.0.0.0:8084';
  expect(await check({ rules: [], api: { listen } })).toContain('api.token is missing');
  const said = await check({ rules: [JOBS, LOGIN], api: { listen, token: 'hunter2-hunter2-hunter2' } });
  expect(said).toContain('JSON API on 0.0.0.0:8084');
  expect(said).not.toContain('hunter2');
});

describe("Envoy's files", () => {
  const checkFile = (contents, rest) => check(envoyPolicy({}, rest), { 'limits.yaml': contents });
  const withLimit = (rate_limit) => ({ domain: 'site', descriptors: [{ key: 'user', rate_limit }] });

  test('are described, and need no rules', async () => {
    expect(describePolicy(await readPolicyFile('examples/envoy/headgate.yaml'))).toBe(`Usage is kept in this process.

Envoy rate limit service on 127.0.0.1:8081
  /json and /healthcheck are on 127.0.0.1:8082.
  Domain edge:
    edge/remote_address: 100 per minute, in fixed windows. Up to 200 can pass across a boundary.
    edge/generic_key=login/remote_address: At most 5 in any 15 minutes.
    edge/tenant (tenants): 50 per second, in bursts of up to 200. A full bucket passes 250 in its first second.`);
  });

  test('show a value only where the file says that it may be shown', async () => {
    const descriptors = [
      perMinute('token', 1, { value: 'hunter2' }),
      perMinute('plan', 1, { value: 'free', detailed_metric: true }),
    ];
    const said = await checkFile({ domain: 'site', descriptors });
    expect(said).toMatch(/site\/token#[\da-f]{6}: .*site\/plan=free: /s);
    expect(said).not.toContain('hunter2');
  });

  test.each([
    [{ algorithm: 'concurrent' }, 'algorithm is "concurrent": Envoy never says when a request ends'],
    [{ unit: 'day', chargeOn: 401 }, 'chargeOn is not a field here'],
    [{ unit: 'day', per: '1h' }, 'unit gives the period too'],
    [{ per: 60 }, 'rate_limit.per is "60"'],
    [{ unit: 'hour', algorithm: 'quota' }, 'rate_limit.unit is "hour": a quota counts by the calendar'],
    [{ unit: 'day', burst: 2 }, 'fixed-window has no burst'],
    [{ unit: 'day', requests_per_unit: 1.5 }, 'use a whole number, from 0 to 4294967295'],
    [{}, 'unit is missing'],
  ])('are refused with %j', async (limit, words) => {
    const said = await checkFile(withLimit({ requests_per_unit: 1, ...limit }));
    expect(said).toMatch(/^Refused\. \S+limits\.yaml:\d+:\d+: descriptors\[0\]\.rate_limit/);
    expect(said).toContain(words);
  });

  test('are refused if the store cannot honour them', async () => {
    const store = { url: 'redis://127.0.0.1', mode: 'lease' };
    expect(await checkFile(LIMITS, { store })).toContain('a lease store cannot honour it');
  });

  test('load with the slips that the original lets by, and get a warning', async () => {
    const said = await checkFile(
      'domain: site\ndescriptors:\n- key: a\n  rate_limit:\n    unit: day\n    shadow_mode: true',
    );
    expect(said).toMatch(/Warning: \S+:6:5: \S+shadow_mode does nothing there: it belongs to a descriptor/);
    expect(said).toMatch(/Warning: \S+:4:3: \S+ has no requests_per_unit, so it refuses everything/);
  });

  test('have one domain each, as in the original', async () => {
    expect(await checkFile('domain: a\n---\ndomain: b')).toMatch(
      /Domain a:\n {2}Warning: \S+ domain is the only one read/,
    );
    expect(await checkFile('domain: a\n---\n')).toMatch(/Domain a:$/);
  });

  test('keep their values as written, with no variables, and may use anchors', async () => {
    const values = ['007', '1.0', 'true', '${HOME}', ' padded '];
    const entries = ['007', '1.0', 'true', '"${HOME}"', '" padded "'].map(
      (value) => `- { <<: *first, value: ${value} }`,
    );
    const first = '- &first\n  key: a\n  value:\n  rate_limit: { unlimited: yes }\n  metadata: { weight: 2 }';
    const { envoy } = await load(envoyPolicy(), {
      'limits.yaml': ['domain: d\ndescriptors:', first, ...entries].join('\n'),
    });
    expect(envoy.loaded.domains[0].descriptors).toMatchObject(
      [undefined, ...values].map((value) => ({ value, limit: { metadata: { weight: 2 } } })),
    );
  });

  test.each([
    ['a byte-order mark', `\ufeff${LIMITS}`],
    ['CRLF', LIMITS.replaceAll('\n', '\r\n')],
    ['a document marker', `---\n${LIMITS}`],
  ])('read the same with %s', async (_name, text) => {
    expect(await checkFile(text)).toBe(await checkFile(LIMITS));
  });

  test("are found in a folder, without an editor's or Kubernetes' own files", async () => {
    const files = {
      'config/a.yaml': 'domain: a',
      'config/b.yml': 'domain: b',
      'config/.a.yaml': '{',
      'config/..data/a.yaml': '{',
    };
    expect(await check(envoyPolicy({ config: 'config' }), files)).toContain('Domain a:\n  Domain b:');
    expect(await check(envoyPolicy({ config: 'config' }), { 'config/notes.txt': '' })).toContain('has no .yaml');
    expect(await check(envoyPolicy())).toContain('limits.yaml:1:1: The file cannot be read');
    expect(await checkFile('')).toContain('domain is missing');
  });

  test('are loaded or refused, whatever they hold', () => {
    const or = (usual) => fc.oneof({ arbitrary: usual, weight: 12 }, fc.jsonValue({ maxDepth: 1 }));
    const some = (fields, ...requiredKeys) => or(fc.record(fields, { requiredKeys }));
    const word = (...words) => or(fc.constantFrom(...words));
    const rate_limit = some(
      {
        unit: word('day'),
        name: word('a'),
        replaces: or(fc.array(some({ name: word('a', 'b') }))),
        algorithm: word('quota'),
      },
      'unit',
    );
    const { descriptors } = fc.letrec((tie) => ({
      descriptors: or(fc.array(tie('one'), { maxLength: 1, depthIdentifier: 'tree' })),
      one: some(
        { key: word('a'), value: word('*'), rate_limit, metadata: word({}), descriptors: tie('descriptors') },
        'key',
      ),
    }));
    const outcomes = fc.sample(some({ domain: word('d'), descriptors }, 'domain'), 1000).map((file) => {
      try {
        new DomainFile(JSON.stringify(file), 'f', { domains: new Map(), warnings: [] }).load();
        return 'loaded';
      } catch (error) {
        return error.name;
      }
    });
    expect(new Set(outcomes)).toEqual(new Set(['loaded', 'PolicyError']));
  });

  test('are refused if aliases nest them without end', async () => {
    const links = Array.from({ length: 1000 }, (_, n) => `- &n${n + 1} { key: k${n + 1}, descriptors: [*n${n}] }`);
    const text = ['domain: d\ndescriptors:\n- &n0 { key: k }', ...links].join('\n');
    expect(await checkFile(text)).toContain('descriptors is nested more than 32 deep');
  });

  test('come out as plain data, which can be sent to a worker', async () => {
    const policy = await load(envoyPolicy(), { 'limits.yaml': LIMITS });
    expect(structuredClone(policy)).toStrictEqual(policy);
  });
});

test('the example for forward auth is valid', async () => {
  expect(describePolicy(await readPolicyFile('examples/forward-auth/headgate.yaml'))).toContain('Applies every rule.');
});
