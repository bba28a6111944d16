import { expect, test } from 'vitest';
import { describePolicy } from './describe.js';
import { parsePolicy } from './read.js';

const parse = (route, more = '') =>
  parsePolicy(`{ gateway: { routes: [${route}] }, ${more} rules: [] }`, 'p.yaml', { KEY: 'hunter\n', EMPTY: '' });
const withHeaders = (headers) => `{ upstream: "http://a.test", headers: ${headers} }`;
const withLimit = (limit, more = '') => `{ ${more} upstream: { url: "http://a.test", limits: { a: { ${limit} } } } }`;

test.each([
  [withHeaders('["X-Key: hunter"]'), /headers is a list: use a mapping of header names to values/],
  [withHeaders('"X-Key: hunter"'), /headers is text: use a mapping/],
  [withHeaders('{ "X-Key hunter": a }'), /headers has an entry that is not a header/],
  [withHeaders('{ X-Key: "hunter\\r\\nX-Other: b" }'), /headers.X-Key has a line break/],
  [withHeaders('{ X-Key: [hunter] }'), /headers.X-Key is not text/],
  [withHeaders('{ X-Key: "${EMPTY}" }'), /headers.X-Key is empty/],
  [withHeaders('{ Authorization: Bearer $KEY }'), /is a placeholder/],
  [withHeaders('{ X-Key: hunter, x-key: hunter }'), /headers.x-key is given twice/],
  [withHeaders('{ Content-Length: 0 }'), /Content-Length belongs to the connection/],
  [withLimit('limit: 1'), /limits.a.per is missing/],
  [withLimit('limit: 1, per: 1s, ban: 1m'), /limits.a.ban is not a field here/],
  [withLimit('limit: 1, per: 1s, cost: messages'), /limits.a.cost is "messages"/],
  [withLimit('limit: 1, per: 1s, cost: tokens'), /limits.a.cost is "tokens": only LLM routes/],
  [withLimit('limit: 1, per: 1s, cost: price', 'api: openai,'), /there are no prices/],
  ['{ upstream: "http://a.test", maxWait: 10 }', /maxWait is "10": use a duration with its unit/],
])('explains the route %s, and shows no secret', (route, message) => {
  expect(() => parse(route)).toThrow(message);
  expect(() => parse(route)).not.toThrow(/hunter/);
});

test('an approximate store must be able to honour the limits', () => {
  const store = 'store: { url: "redis://a.test", mode: lease },';
  expect(() => parse(withLimit('algorithm: concurrent, limit: 1'), store)).toThrow(/limits.a.algorithm .*lease store/);
});

test('a value loses the line break that its variable ends with, and null removes a header', () => {
  const { headers } = parse(withHeaders('{ Authorization: "Bearer ${KEY}", X-A: null, X-B: ~, X-C: 1 }')).gateway
    .routes[0];
  expect(headers).toEqual({ authorization: 'Bearer hunter', 'x-a': null, 'x-b': null, 'x-c': '1' });
});

test('puts accounts in plain words, with no value of a header', () => {
  const route = `{ api: openai, maxWait: 10s, headers: { Cookie: null, X-Team: hunter }, upstream: [
    { url: "http://a.test", name: main, headers: { Authorization: hunter },
      limits: { tokens: { algorithm: sliding-log, limit: 9000, per: 1m, cost: tokens } } },
    { url: "http://a.test", headers: { Authorization: "\${KEY}" } } ] }`;
  expect(describePolicy(parse(route))).toContain(`
    Sets the request header x-team.
    Removes the request header cookie.
    Each upstream is an account, which is paused for all callers after a 429. If none has room, a request waits for up to 10 seconds.
    Account main:
      Sets the request header authorization.
      tokens: At most 9,000 in any minute. It counts the tokens of LLM calls, reserved first and settled from the response.
    Account 2:
      Sets the request header authorization.
`);
});
