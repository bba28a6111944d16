// What the manual shows of files and of output, held to the product's own readers and printers.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { parsePolicy } from '../../src/policy/read.js';
import { parseScenario } from '../../src/simulation/schema.js';
import { envoyPolicy, load } from '../decision/support.js';
import { run, startServing, writePolicy } from '../support/command.js';
import { call, httpServer } from '../support/http.js';
import { blocks } from './manual.js';

const EXAMPLE = readFileSync('examples/headgate.yaml', 'utf8');

/** A value of its own for each variable that the text names with no default. */
const variablesOf = (text) =>
  Object.fromEntries([...text.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, `${name}-0123456789abcdef`]));

test.each(blocks('yaml', 'yml'))('the YAML at $file:$line is valid for its kind', async ({ file, code }) => {
  const fields = parse(code);
  if ('domain' in fields) {
    const { envoy } = await load(envoyPolicy(), { 'limits.yaml': code });
    expect(envoy.loaded).toMatchObject({ domains: [expect.anything()], warnings: [] });
  } else if ('clients' in fields) expect(() => parseScenario(code, file)).not.toThrow();
  else expect(() => parsePolicy(code, file, variablesOf(code))).not.toThrow();
});

test.each(blocks('json'))('the JSON at $file:$line parses', ({ code }) => {
  expect(() => JSON.parse(code)).not.toThrow();
});

const outputIn = (page) => blocks('text').find(({ file }) => file === page).code;

test('check describes a rule as shown', async () => {
  const { code } = blocks('yaml').find(({ file }) => file === 'docs/reference/policy.md');
  const { stdout } = await run(['check', writePolicy(code)], variablesOf(code));
  expect(stdout).toContain(outputIn('docs/reference/command.md'));
});

test("the README's policy lets only its caller through", async () => {
  const { code } = blocks('yaml').find(({ file }) => file === 'README.md');
  const upstream = await httpServer((_request, response) => response.end());
  const local = code.replace('http://127.0.0.1:3000', upstream).replace(':9090', ':0');
  const { url } = await startServing([writePolicy(local)], { ACME_KEY: 'key-of-acme' });
  const statusWith = async (headers) => (await call(url, { headers })).status;
  const keys = [{}, { 'x-api-key': 'made-up' }, { authorization: 'Bearer made-up' }, { 'x-api-key': 'key-of-acme' }];
  expect(await Promise.all(keys.map(statusWith))).toEqual([401, 401, 401, 200]);
});

test('mistakes are reported as shown', () => {
  const mistaken = EXAMPLE.replace('tier: pro', 'tier: por').replace('burst', 'brust');
  expect(() => parsePolicy(mistaken, 'headgate.yaml', variablesOf(mistaken))).toThrow(
    outputIn('docs/reference/policy.md').trim(),
  );
});
