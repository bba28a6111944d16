// A policy's syntax and its schema.
import { Ajv } from 'ajv';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { describePolicy } from '../../src/policy/describe.js';
import { withoutJsonComments } from '../../src/policy/json-comments.js';
import { policyJsonSchema } from '../../src/policy/json-schema.js';
import { asSubquery, parametersIn } from '../../src/policy/lookup/sql.js';
import { parsePolicy } from '../../src/policy/read.js';
import { policyFile } from '../../src/policy/schema.js';
import { YamlSource } from '../../src/policy/yaml-source.js';
import { RowReader } from '../../src/rules/identify/lookup/row.js';
import { anyText, damage, holds, holdsOften, mutation, textOf, unlessRefused } from './support.js';

const monthly = { algorithm: 'quota', limit: 9, per: 'month', anchor: '2027-01-31', overage: 5, warnAt: ['80%'] };
const POLICY = {
  store: { url: 'postgres://a.test/db', schema: 'app', timeout: '1s' },
  trustedProxies: { from: ['10.0.0.0/8'], hops: 1 },
  callers: { acme: { apiKeys: ['k'], tier: 'pro', anchor: '2027-01-15', limits: { monthly } } },
  callerLookup: {
    postgres: { url: 'postgres://a.test/db', query: 'select name from keys where hash = $1' },
    cache: '1m',
  },
  prices: { 'gpt-*': { input: 2.5, output: 10 } },
  usage: { path: '/usage', webhook: { url: 'https://a.test', secret: [`whsec_${'a'.repeat(32)}`] } },
  gate: { concurrency: { algorithm: 'aimd' }, queue: 5, callers: { acme: { weight: 2, reserved: 0.1 } } },
  rules: [
    { name: 'plan', key: ['caller'], defaultTier: 'pro', tiers: { pro: { monthly } }, exempt: ['loopback'] },
    { name: 'llm', match: { route: ['llm'] }, limits: { spend: { limit: 5, per: '1d', cost: 'price' } } },
    {
      name: 'login',
      match: { path: ['/login'], method: ['POST'], body: { kind: ['a'] }, except: [{ header: { 'x-a': ['b'] } }] },
      key: ['body:email'],
      limit: 5,
      per: '15m',
      ban: ['1m', '1h'],
      chargeOn: [401],
      refusal: { status: 429, body: { wait: '{retryAfter}' }, headers: { 'X-Wait': '{retryAfter}' } },
    },
  ],
  gateway: {
    maxBody: '1MB',
    costHeader: { spend: 'x-cost' },
    routes: [
      {
        name: 'llm',
        api: 'openai',
        path: ['/v1/**'],
        healthCheck: { path: '/up', every: '1s' },
        upstream: [
          {
            url: 'http://a.test',
            headers: { 'X-Key': 'k' },
            limits: { tokens: { limit: 9, per: '1m', cost: 'tokens' } },
          },
        ],
      },
    ],
  },
  admin: { listen: '127.0.0.1:9090' },
};

const WORDS = [
  'constructor',
  '__proto__',
  'toString',
  'unlimited',
  'quota',
  'concurrent',
  'caller',
  '*',
  '',
  '1e999',
  '0',
];
const anyValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.constantFrom(...WORDS),
  anyText,
  fc.constantFrom([null], [[]], {}, { toString: 1 }, [{ toString: 1 }]),
);
const check = (text) => unlessRefused(() => describePolicy(parsePolicy(text, 'p.yaml', {})));

test('the policy that is changed here is valid, for Headgate and for an editor', () => {
  expect(describePolicy(policyFile.parse(POLICY))).toContain('Rule login');
  expect(new Ajv({ strict: false }).validate(policyJsonSchema(), POLICY)).toBe(true);
});

test('any value in any place gives a policy that can be described, or problems', () => {
  holds(mutation(anyValue), (change) => {
    const { data, problems } = policyFile.safeParse(change(POLICY));
    expect(data === undefined).toBe(problems.length > 0);
    if (data !== undefined) describePolicy(data);
  });
});

test('JSON and YAML give the same policy, or are both refused', () =>
  holdsOften(mutation(anyValue), (change) => {
    const text = JSON.stringify(change(POLICY));
    expect(check(stringify(JSON.parse(text)))).toBe(check(text));
  }));

test('a damaged file is a policy or a clear error', () =>
  holdsOften(fc.constantFrom(stringify(POLICY), JSON.stringify(POLICY, null, 1)), damage, (text, harm) => {
    expect(['string', 'undefined']).toContain(typeof check(`${harm(Buffer.from(text))}`));
  }));

test('JSON is read as JSON.parse reads it, whatever comments stand between its lines', () => {
  const text = fc.oneof(anyText, textOf('/', '*', '"', '\\', ',', ']', '#', ': ', '\u2028', '\u0085', '\u00a0'));
  const document = fc.dictionary(fc.stringMatching(/^[a-z]+$/), fc.oneof(text, fc.array(text)), {
    noNullPrototype: true,
  });
  const comment = fc.oneof(
    text.map((words) => `// ${words.replace(/[\r\n]/g, '')}\n`),
    text.map((words) => `/* ${words.replaceAll('*/', '* /')} */`),
  );
  holds(document, comment, fc.constantFrom('\n', '\r\n'), fc.constantFrom(1, '\t'), (value, note, lineEnd, indent) => {
    const written = note + JSON.stringify(value, null, indent).replaceAll('\n', () => note + lineEnd) + note;
    expect(new YamlSource(written, 'p.json', undefined).data).toEqual(value);
  });
});

test.each(['"', '/*', '\\"', ', ', '//\n'])('a megabyte of %j is searched for comments once', (piece) => {
  const text = `[${piece.repeat(1e6 / piece.length)}`;
  expect(withoutJsonComments(text)).toBe(text);
});

test("a lookup's row is a caller or a clear error", () => {
  const reader = new RowReader({ tiers: new Set(['pro']), limits: new Set(['monthly']) }, () => {});
  const row = { name: 'acme', tier: 'pro', priority: 'high', anchor: '2027-01-31', limits: { monthly } };
  holds(mutation(fc.oneof(anyValue, fc.date(), fc.bigInt(), fc.json())), (change) => {
    expect(unlessRefused(() => reader.read(change(row)))?.key ?? 'caller:').toMatch(/^caller[:=]/);
  });
});

test("a query's parameter is replaced only outside its strings and comments", () => {
  const inner = textOf('$1', '$2', "'", '"', '--', '\\', ';', ' ');
  const quoted = (quote) => inner.map((text) => quote + text.replaceAll(quote, quote + quote) + quote);
  const kept = fc.oneof(
    quoted("'"),
    quoted('"'),
    inner.map((text) => `$q$${text}$q$`),
    inner.map((text) => `E'${text.replace(/['\\]/g, '\\$&')}'`),
    fc.constant('a$1'),
  );
  const comment = fc.oneof(
    inner.map((text) => `--${text}\n`),
    inner.map((text) => `/*${text}*/`),
  );
  holds(kept, comment, (text, note) => {
    const sql = `select ${text} ${note} where $1;`;
    expect([parametersIn(sql), asSubquery(sql, 'key').replace(/\s+where/, ' where')]).toEqual([
      ['$1'],
      `(select ${text} where key)`,
    ]);
  });
});
