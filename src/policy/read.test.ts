import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { describePolicy } from './describe.js';
import { PolicyError } from './policy-error.js';
import { parsePolicy, readPolicyFile } from './read.js';

const folder = mkdtempSync(join(tmpdir(), 'headgate-'));
afterAll(() => rmSync(folder, { recursive: true }));

const ENV = { HOBBY_KEY: 'a', ACME_KEY: 'b', GLOBEX_KEY: 'c' };
const EXAMPLE = readFileSync('examples/headgate.yaml', 'utf8');
const parse = (text, env = ENV) => parsePolicy(text, 'p.yaml', env);
const repeat = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join('');

function read(content) {
  const file = join(folder, 'policy.yaml');
  writeFileSync(file, content);
  return readPolicyFile(file, ENV);
}

function errorsIn(text, env) {
  try {
    parse(text, env);
  } catch (error) {
    if (error instanceof PolicyError) return error.message.split('\n');
    throw error;
  }
}

describe('a policy means what the clean one means', () => {
  test.each([
    ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['CR', (text) => text.replaceAll('\n', '\r')],
    ['null for a default', (text) => `trustedProxies: null\n${text}`],
    ['a byte-order mark', (text) => `\ufeff${text}`],
    ['spaces at the ends of lines', (text) => text.replaceAll('\n', '  \n')],
    ['a document marker', (text) => `---\n${text}...\n`],
    ['Token Bucket', (text) => text.replace('limit: 60,', 'algorithm: Token Bucket, limit: 60,')],
    ['SLIDING_LOG', (text) => text.replace('sliding-log', 'SLIDING_LOG')],
    ['1 minute', (text) => text.replaceAll('per: 1m', 'per: 1 minute')],
    ['Monthly', (text) => text.replace('per: month', 'per: Monthly')],
    ['post', (text) => text.replace('POST', 'post')],
    ['"100"', (text) => text.replace(/(limit|burst): (\d+)/g, '$1: "$2"')],
    ['100_000', (text) => text.replace('100000', '100_000')],
    ['Caller', (text) => text.replace('key: caller', 'key: Caller')],
    ['lists of one', (text) => text.replace('method: POST', 'method: [POST]')],
  ])('with %s', async (_what, change) => {
    expect(change(EXAMPLE)).not.toBe(EXAMPLE);
    expect(describePolicy(await read(change(EXAMPLE)))).toBe(describePolicy(parse(EXAMPLE)));
  });

  test('as JSON', () => {
    expect(parse(JSON.stringify(parse(EXAMPLE), null, '\t'))).toEqual(parse(EXAMPLE));
  });

  test('with anchors and merges', () => {
    const { rules } = parse(
      'rules:\n- &a { name: a, limit: 1, per: 1m }\n- &b { <<: *a, name: b, limit: 2 }\n- { name: c, <<: [*b, *a] }',
    );
    expect(rules.map(({ name, limit, per }) => `${name} ${limit} ${per}`)).toEqual(['a 1 1m', 'b 2 1m', 'c 2 1m']);
  });
});

describe('values', () => {
  const keysIn = (list, env) => parse(`callers: { a: { apiKeys: ${list} } }\nrules: []`, env).callers.a.apiKeys;

  test('keep their text where YAML would guess a type', () => {
    expect(keysIn('[0123, 1e3, no, 2027-01-31]')).toEqual(['0123', '1e3', 'no', '2027-01-31']);
  });

  test('come from the environment, and never become YAML', () => {
    const list = '["${A}", "x-${UNSET:-y}", "${EMPTY:-z}", "$${A}", $A]';
    expect(keysIn(list, { A: '], ${B}: #', EMPTY: '' })).toEqual(['], ${B}: #', 'x-y', 'z', '${A}', '$A']);
  });

  test.each(['${MY-KEY}', '${ KEY }', '${KEY', '${KEY:?needed}', '${env.KEY}'])(
    'do not take %s for an API key',
    (text) => {
      expect(() => keysIn(`"${text}"`, { KEY: 'k' })).toThrow(
        /^p\.yaml:1:17: callers\.a\.apiKeys has a malformed variable[^\n]*$/,
      );
    },
  );
});

describe('errors', () => {
  test.each(['\n', '\r\n'])('come all at once, with file, line and field (%j)', (newline) => {
    const text = EXAMPLE.replace('tier: pro', 'tier: por')
      .replace('burst: 10 ', 'brust: 10 ')
      .replace('per: 15m', 'per: 900')
      .replace(':8080', ':80800');
    expect(errorsIn(text.replaceAll('\n', newline), { HOBBY_KEY: 'a', ACME_KEY: 'b' })).toEqual([
      'p.yaml:6:37: callers.acme.tier is "por": did you mean pro?',
      expect.stringMatching(/^p.yaml:7:23: callers.globex.apiKeys\[0\] needs the environment variable GLOBEX_KEY/),
      'p.yaml:16:37: rules[0].tiers.free.rate.brust is not a field here: did you mean burst?',
      expect.stringMatching(/^p.yaml:27:5: rules\[1\].per is "900": use a duration with its unit/),
      expect.stringMatching(/^p.yaml:31:3: gateway.listen is "127.0.0.1:80800": /),
    ]);
  });

  test.each([
    ['', /^p.yaml:1:1: The file is empty/],
    ['rules: []\nrules: []', /^p.yaml:2:1: rules is given twice/],
    ['rules: []\n---\nrules: []', /^p.yaml:2:1: A second YAML document/],
    ['rules: [${RULES}]', /^p.yaml:1:10: .*needs quotes/],
    ['rules:\n- { name: a, limit: 1, per: 1m, key: }', /^p.yaml:2:33: rules\[0\].key has no value/],
    ['headers:\u00a0none\nrules: []', /^p.yaml:1:9: This is a no-break space/],
    ['rules: []\n__proto__: {}', /^p.yaml:2:1: This cannot be a key/],
    [
      'rules: []\ngateway: { routes: [{ upstream: "http://a.test/v1" }] }',
      /upstream is .*requests keep their own path/,
    ],
  ])('explain %j', (text, message) => {
    expect(errorsIn(text)).toContainEqual(expect.stringMatching(message));
  });

  const NESTED = 'rules:\n  - name: a\n    match:\n      path: /\n    limit: 1\n    per: 1m\n';
  test.each([
    [NESTED.replaceAll('  ', '\t'), /^p.yaml:2:1: Tabs cannot indent/],
    [NESTED.replace('      ', '    \t'), /^p.yaml:4:\d+: Tabs cannot indent/],
    [`\`\`\`yaml\n${NESTED}\`\`\`\n`, /^p.yaml:1:1: This is a Markdown fence/],
    [`${NESTED}\`\`\`\n`, /^p.yaml:7:1: This is a Markdown fence/],
    ['\n  ~~~json\n  { "rules": [] }\n  ~~~', /^p.yaml:2:3: This is a Markdown fence/],
    ['rules: []\nadmin:\n\u00a0\u00a0listen: 9090', /^p.yaml:3:1: This is a no-break space/],
  ])('name only the cause in %j', (text, message) => {
    expect(errorsIn(text)).toEqual([expect.stringMatching(message)]);
  });

  test.each([
    'KEY=hunter2',
    'callers: { a: { apiKeys: *hunter2 } }',
    'callers: { a: { apiKeys: !hunter2 } }',
    'gateway: { routes: [{ upstream: "me:hunter2@a.test" }] }',
  ])('do not repeat the credential in %s', (text) => {
    expect(errorsIn(text).join()).not.toContain('hunter2');
  });

  test('name a file that is missing, or not UTF-8', async () => {
    await expect(readPolicyFile(join(folder, 'none.yaml'))).rejects.toThrow(/none\.yaml:1:1: The file cannot be read/);
    await expect(read(Buffer.from(`\ufeff${EXAMPLE}`, 'utf16le'))).rejects.toThrow('save it as UTF-8');
  });

  test('are cut short where there are thousands', () => {
    const errors = errorsIn(
      `rules: []\ncallers:\n${repeat(5000, (n) => `  c${n}: { apiKeys: k${n}, tier: t${n} }\n`)}`,
    );
    expect([errors.length, errors.at(-1)]).toEqual([51, 'p.yaml: and 4950 more']);
  });
});

describe('limits', () => {
  test('on size', async () => {
    await expect(read('#'.repeat(32 * 2 ** 20 + 1))).rejects.toThrow('larger than 32 MiB');
  });

  test.each([
    ['tokens', `[${'a,'.repeat(3e6)}]`, 'more than 6,000,000 YAML tokens'],
    ['nested brackets', '['.repeat(1e6), 'nested more than 64 deep'],
    ['nested lists', '- '.repeat(1e5), 'nested more than 64 deep'],
    ['stray tokens', ']'.repeat(1e6), 'Unexpected'],
    [
      'aliases',
      `a0: &a0 x\n${repeat(30, (n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]\n`)}`,
      'Aliases expand to more than 2,000,000',
    ],
    ['an alias within itself', 'rules: &a [*a]', 'No anchor'],
  ])('on %s', (_what, text, message) => {
    expect(errorsIn(text)[0]).toContain(message);
  });

  test('leave room for many callers, rules and aliases', () => {
    const callers = repeat(20_000, (n) => `  c${n}: { apiKeys: k${n}, limits: *plan }\n`);
    const rules = repeat(
      1000,
      (n) => `- { name: r${n}, key: caller, exempt: c${n}, limits: &plan { rate: { limit: 1, per: 1m } } }\n`,
    );
    const policy = parse(`rules:\n${rules}callers:\n${callers}`);
    expect([policy.rules.length, policy.callers.c19999.limits.rate.limit]).toEqual([1000, 1]);
  });
});

test('leaves a list item out while its optional variable is unset', () => {
  const keysWith = (env) =>
    parsePolicy('rules: []\ncallers: { a: { apiKeys: ["${KEY:-}"] } }', 'f', env).callers.a.apiKeys;
  expect([keysWith({}), keysWith({ KEY: 'k' })]).toEqual([[], ['k']]);
});

describe("a rule's own refusal", () => {
  const withRefusal = (refusal) => `rules:\n  - { name: api, limit: 1, per: 1m, refusal: ${refusal} }\n`;

  test('keeps the types of the values in its body', () => {
    const { rules } = parse(withRefusal('{ body: { a: 429, b: "429", c: [false, null, 007], d: no } }'));
    expect(rules[0].refusal.body).toEqual({ a: 429, b: '429', c: [false, null, '007'], d: 'no' });
  });

  test.each([
    ['{ body: "Wait {retryafter} s" }', /no such placeholder; did you mean retryAfter\?/],
    ['{ status: 200 }', /from 300 to 599/],
    ['{ headers: { Content-Length: 5 } }', /not one that frames the response/],
    ['{ headers: { X-Note: "a\\r\\nSet-Cookie: b" } }', /printable ASCII/],
  ])('is not %s', (refusal, message) => {
    expect(errorsIn(withRefusal(refusal))).toEqual([expect.stringMatching(message)]);
  });
});

test('suggests only a field that is a near miss', () => {
  const errorFor = (field) => errorsIn(`rules: [{ name: api, limit: 1, per: 1m, match: { ${field}: a } }]`)[0];
  expect(errorFor('haeder')).toMatch(/did you mean header\?/);
  expect(errorFor('setHeaders')).toMatch(/use one of /);
});
