// The original's own test cases and files. They are kept beside the repository; without them, these are skipped.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { PolicyError } from '../../src/policy/policy-error.js';
import { descriptor, envoyClient, envoyPolicy, load, startService } from './support.js';

const DATA = fileURLToPath(new URL('../../../shared/data/envoy', import.meta.url));
const isPresent = existsSync(DATA);
const { lookups = [], invalid = [] } = isPresent ? JSON.parse(readFileSync(join(DATA, 'cases.json'), 'utf8')) : {};

const policyFor = ({ configs, merge_domains = false }) =>
  envoyPolicy({ config: configs.map((name) => join(DATA, name)), mergeDomains: merge_domains });

async function start(files) {
  return envoyClient((await startService(policyFor(files))).urls.envoy);
}

const fromValue = ({ structValue, stringValue }) =>
  structValue
    ? Object.fromEntries(Object.entries(structValue.fields).map(([name, value]) => [name, fromValue(value)]))
    : stringValue;

/** What each faulty file must be refused for. */
const FAULTS = {
  'domain is empty': 'domain is missing',
  'same domain in two files': 'an earlier file has that domain',
  'a descriptor has no key': 'descriptors[0].key is missing',
  'same key and value twice at one level': 'descriptors[1] repeats a key and value',
  'same key and value twice after merging': 'descriptors[0] repeats a key and value',
  'unknown unit': 'unit is "foo"',
  'a limit replaces itself': 'a limit cannot replace itself',
  'a replaces entry has no name': 'replaces[0].name is missing',
  'YAML syntax error': 'quote',
  'unknown key: ratelimit': 'ratelimit is not a field here: did you mean rate_limit?',
  'unknown key: requestsperunit': 'did you mean requests_per_unit?',
  'a map key is not a string': '0.25 is not a field here',
  'a list item is not a map': 'descriptors[0] is "a"',
  'unlimited together with a unit': 'the limit is unlimited',
};

describe.skipIf(!isPresent)("envoyproxy/ratelimit's cases", () => {
  test.each(lookups)('look-up %# of $test', async (lookup) => {
    const { domain, descriptor: asked, expected } = lookup;
    const call = await start(lookup);
    const ask = (one) => call({ domain, descriptors: [one] });
    const { overall_code, statuses, dynamic_metadata } = await ask(asked);
    expect(overall_code).toBe('OK');
    if (expected === null || expected.unlimited) {
      expect(statuses).toMatchObject([
        { code: 'OK', current_limit: null, limit_remaining: expected ? 2 ** 32 - 1 : 0 },
      ]);
      return;
    }
    const { requests_per_unit, unit, name = '', counter_values, metadata, shadow_mode, ...unchecked } = expected;
    expect(unchecked).toEqual({});
    expect(statuses).toMatchObject([
      { code: 'OK', current_limit: { requests_per_unit, unit, name }, limit_remaining: requests_per_unit - 1 },
    ]);
    if (metadata) expect(fromValue({ structValue: dynamic_metadata })).toEqual({ metadata });

    // Another value for each wildcard must come to the same counter, and so use up the rest of it.
    const entries = asked.entries.map(({ key, value }, index) => ({
      key,
      value: counter_values?.[index].replaceAll('*', 'other') ?? value,
    }));
    const rest = await ask({ ...asked, entries, hits_addend: { value: requests_per_unit - 1 } });
    expect(rest.statuses[0].limit_remaining).toBe(0);
    expect((await ask(asked)).overall_code).toBe(shadow_mode ? 'OK' : 'OVER_LIMIT');
  });

  test.each(invalid)('a file is refused when $reason', async (files) => {
    const error = await load(policyFor(files)).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(PolicyError);
    expect(error.message).toContain(join(DATA, files.configs.at(-1)));
    expect(error.message).toContain(FAULTS[files.reason]);
  });

  const faulty = invalid.filter(({ configs }) => configs.length === 1).map(({ configs }) => configs[0]);
  const sound = (isPresent ? ['examples', 'integration', 'test-config'] : [])
    .flatMap((folder) => readdirSync(join(DATA, folder)).map((name) => `${folder}/${name}`))
    .filter((name) => !faulty.includes(name));

  test.each(sound)('every limit of %s is served as it is written', async (name) => {
    const call = await start({ configs: [name] });
    const { domain, descriptors } = parse(readFileSync(join(DATA, name), 'utf8'));
    const visit = async (nodes, above) => {
      for (const { key, value = 'any', rate_limit: limit, descriptors: below } of nodes ?? []) {
        const entries = [...above, { key, value: value.replaceAll('*', 'x') }];
        const { statuses } = await call({ domain, descriptors: [{ entries }] });
        const written = limit?.unit && { requests_per_unit: limit.requests_per_unit, unit: limit.unit.toUpperCase() };
        expect(statuses[0].current_limit).toEqual(written ? { ...written, name: limit.name ?? '' } : null);
        await visit(below, entries);
      }
    };
    await visit(descriptors, []);
    expect((await call({ domain, descriptors: [descriptor('absent=1')] })).overall_code).toBe('OK');
  });

  test('its folders load whole, and its example replaces a limit', async () => {
    const call = await start({ configs: ['examples', 'integration'] });
    const banned = descriptor('foo=a', 'bar=banned');
    const override = descriptor('source_cluster=proxy', 'destination_cluster=override');
    expect((await call({ domain: 'rl', descriptors: [banned] })).overall_code).toBe('OVER_LIMIT');
    expect((await call({ domain: 'rl', descriptors: [banned, override] })).overall_code).toBe('OK');
  });
});
