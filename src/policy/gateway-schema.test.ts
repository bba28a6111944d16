import { expect, test } from 'vitest';
import { describePolicy } from './describe.js';
import { parsePolicy } from './read.js';
import { formatSize, readSize } from './size.js';

const UPSTREAM = 'upstream: "http://127.0.0.1:1"';
const parse = (routes, more = '', section = '') =>
  parsePolicy(
    `{ gateway: { ${section} routes: [${routes}] }, ${more} rules: [{ name: tokens, limit: 1, per: 1s }] }`,
    'p.yaml',
    {},
  );

test.each([
  ['{ path: /a }', /routes\[0\].upstream is missing: use a URL/],
  ['{ upstream: [] }', /upstream is an empty list/],
  ['{ upstream: ["http://a.test", "b.test"] }', /upstream\[1\] is "b.test": use a URL/],
  ['{ upstream: { url: "http://a.test", weight: 0 } }', /upstream.weight is 0: use a whole number, from 1/],
  ['{ upstream: "http://a.test/v1" }', /use http:\/\/a.test, and addPrefix/],
  [`{ ${UPSTREAM}, stripPrefix: api }`, /stripPrefix is "api": use a plain path/],
  [`{ ${UPSTREAM}, stripPrefix: /api/** }`, /stripPrefix is "\/api\/\*\*": use a plain path/],
  [`{ ${UPSTREAM}, stripPrefix: true }`, /stripPrefix is "true": use a plain path/],
  [`{ ${UPSTREAM}, addPrefix: /a/../b }`, /addPrefix is .*use a plain path/],
  [`{ ${UPSTREAM}, addPrefix: "/a b" }`, /addPrefix is .*%-encoded/],
  [`{ ${UPSTREAM}, timeouts: { response: 30 } }`, /timeouts.response is "30": use a duration with its unit/],
  [`{ ${UPSTREAM}, timeouts: { idle: 0s } }`, /timeouts.idle is "0s": use a duration from 1ms/],
  [`{ ${UPSTREAM}, maxBody: 10m }`, /maxBody is "10m": use a size such as/],
  [`{ ${UPSTREAM}, tls: { verify: false } }`, /tls is for https upstreams/],
  ['{ upstream: "https://a.test", tls: { cert: a.pem } }', /tls.key is missing/],
  [`{ ${UPSTREAM}, access: callers }`, /access is "callers": there are no callers/],
  [`{ ${UPSTREAM}, costHeader: { token: X-Cost } }`, /costHeader.token names no limit: .*tokens/],
  [`{ ${UPSTREAM}, costHeader: "X Cost" }`, /costHeader is "X Cost": use a header name/],
  [`{ ${UPSTREAM}, name: a }, { ${UPSTREAM}, name: a }`, /routes\[1\].name is "a": that name is taken/],
])('explains the route %s', (routes, message) => {
  expect(() => parse(routes)).toThrow(message);
});

test('requireClientCert needs authorities', () => {
  const section = 'tls: { cert: c, key: k, requireClientCert: true },';
  expect(() => parse(`{ ${UPSTREAM} }`, '', section)).toThrow(/gateway.tls.clientCa is missing/);
});

test.each([
  ['0', '0 B'],
  ['1500', '1500 B'],
  ['512kb', '512 kB'],
  ['1.5 MiB', '1536 KiB'],
  ['2GB', '2 GB'],
])('the size %s is %s', (text, shown) => {
  expect(formatSize(readSize('size', text))).toBe(shown);
});

test('puts routes in plain words, with what they take from the gateway', () => {
  const routes = `
    { name: old, path: /v0/**, access: closed },
    { path: /api/**, access: callers, stripPrefix: /api, addPrefix: /v1, costHeader: { tokens: X-Tokens },
      upstream: [{ url: "http://a.test", weight: 2 }, "http://b.test"], timeouts: { response: 20s } }`;
  const policy = parse(routes, 'callers: { acme: { apiKeys: k } },', 'maxBody: 10MB,');
  expect(describePolicy(policy)).toContain(`Gateway on 127.0.0.1:8080
  old: Answers requests for /v0/** with 403.
  Sends requests for /api/** to http://a.test (weight 2) and http://b.test (weight 1).
    The upstreams take turns, and one that fails is left out for 10 seconds.
    Only known callers pass; others get 401.
    The path loses /api, and goes under /v1.
    Waits 20 seconds for a response, and takes request bodies of up to 10 MB.
    The response's x-tokens header sets the cost on tokens.
  On each route with no gate of its own:
    A gate lets 50000 requests be in flight`);
});
