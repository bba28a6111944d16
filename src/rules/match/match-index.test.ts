import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { RequestContext } from '../request/context.js';
import { MatchIndex } from './match-index.js';
import { Matcher } from './matcher.js';

const joined = (separator, ...parts) =>
  fc.array(fc.constantFrom(...parts), { maxLength: 4 }).map((all) => all.join(separator));
const path = joined('/', 'a', 'B', ':id', '*', 'a*', 'a*b', '*b', '%2a', '**')
  .filter((text) => text.split('**').length <= 2)
  .map((text) => `/${text}`);
const host = joined('.', 'a', 'b', '*', 'a*', '*b').filter(Boolean);
const some = (each) => fc.option(fc.array(each, { minLength: 1, maxLength: 2 }), { nil: undefined });

const value = joined('', 'a', 'B', '*', ',').filter(Boolean);
const byName = fc.option(fc.dictionary(fc.constantFrom('x', 'y'), fc.array(value, { minLength: 1, maxLength: 2 })), {
  nil: undefined,
});
const names = some(fc.constantFrom('ann', 'bob', 'a*', '*'));
/** Most entries have few conditions, or hardly any would match. */
const conditions = fc
  .tuple(
    fc.record({ path: some(path), host: some(host), header: byName, query: byName, caller: names, route: names }),
    fc.subarray(['path', 'host', 'header', 'query', 'caller', 'route'], { maxLength: 2 }),
  )
  .map(([all, fields]) => Object.fromEntries(fields.map((field) => [field, all[field]])));

const request = fc.record({
  path: joined('/', 'a', 'A', 'b', 'ab', '', '..', '%61', 'a;b'),
  query: joined('&', 'x=a', 'X=b', 'y=aB', 'x=', 'y[]=a', 'y=%20a'),
  headers: fc.record(
    { host: joined('.', 'a', 'B', 'ab', ''), x: joined('', 'a', 'B', ', '), y: joined('', 'a', 'b') },
    { requiredKeys: [] },
  ),
  identity: fc.constantFrom({}, { isUncertain: true }, { caller: { name: 'ann' } }, { caller: { name: 'a*' } }),
  routes: fc.subarray(['ann', 'bob', '', undefined], { minLength: 1 }),
});

function factsOf({ path = '', query = '', headers = {}, identity = {}, routes = [undefined] }) {
  const context = new RequestContext({ method: 'GET', target: `/${path}?${query}`, header: (name) => headers[name] });
  return { context, identity, routes, aliases: [] };
}

function indexOf(matches) {
  const entries = matches.map((match, position) => ({ matcher: new Matcher(match), position }));
  const index = new MatchIndex();
  for (const entry of entries) index.add(entry);
  return { entries, index };
}

const positionsOf = (entries) => entries.map(({ position }) => position);

test('finds just what testing the request against every entry finds', () => {
  const property = fc.property(fc.array(conditions, { maxLength: 12 }), request, (matches, sent) => {
    const { entries, index } = indexOf(matches);
    const facts = factsOf(sent);
    const expected = entries.filter(({ matcher }) => matcher.mayMatch(facts));
    expect(positionsOf(index.matching(facts))).toEqual(positionsOf(expected));
  });
  fc.assert(property, { numRuns: 3000 });
});

test.each([
  ['a header', (name) => ({ header: { x: [name] } }), { headers: { x: 't7.' } }],
  ["a header's start", (name) => ({ header: { x: [`${name}*`] } }), { headers: { x: 't7.1' } }],
  ["a host's end", (name) => ({ host: [`*.${name}test`] }), { headers: { host: 'www.t7.test' } }],
  ['a parameter', (name) => ({ query: { x: [name] } }), { query: 'x=T7.' }],
  ['a caller', (name) => ({ caller: [name] }), { identity: { caller: { name: 't7.' } } }],
  [
    'one header, beside a route and a header that they share',
    (name) => ({ route: ['api'], header: { version: ['2'], x: [name] } }),
    { routes: ['api'], headers: { version: '2', x: 't7.' } },
  ],
])('tests only a few of 1,000 entries that differ by %s', (_what, matchOf, sent) => {
  const { entries, index } = indexOf(Array.from({ length: 1000 }, (_, number) => matchOf(`t${number}.`)));
  const spy = vi.spyOn(Matcher.prototype, 'mayMatch');
  onTestFinished(() => spy.mockRestore());
  expect(index.matching(factsOf(sent))).toEqual([entries[7]]);
  expect(spy.mock.calls.length).toBeLessThan(5);
});
