// What the soak's subjects enforce, and the service behind them.

/** Of each counted limit. */
export const LIMIT = 9;
export const SLOTS = 6;
export const SLOT_TTL_MS = 3000;
export const WORKERS = 2;
/** The workers and the middleware share Redis. */
export const INSTANCES = WORKERS + 1;
export const TOKEN = 'a-token-for-the-soak';
export const GATE = { concurrency: 2, queue: 2 };
/** None gives anything back in the two seconds for which a key is used. */
export const COUNTED = {
  quota: { algorithm: 'quota', per: 'year' },
  log: { algorithm: 'sliding-log', per: '30s' },
  bucket: { algorithm: 'token-bucket', per: '1d' },
};

export const PACED = {
  bytes: { limit: 100_000, per: '1s', burst: 20_000, cost: 'response-bytes' },
  messages: { limit: 20, per: '1s', burst: 4, cost: 'messages' },
};

export const ENVOY_FILE = {
  domain: 'soak',
  descriptors: [{ key: 'key', rate_limit: { ...COUNTED.log, requests_per_unit: LIMIT } }],
};

/** These are the mock provider's prices, in dollars for a million tokens. */
export const PRICES = {
  'gpt-4o*': { input: 2.5, cachedInput: 1.25, output: 10 },
  'claude-sonnet-4*': { input: 3, cachedInput: 0.3, output: 15 },
};
/** A team on the plan `capped` has this many dollars, which pay for about 18 calls. */
export const BUDGET = 0.01;
export const PROMPT = 'Please say something about rate limits, in any language.';
export const MAX_OUTPUT = 60;

const listen = '127.0.0.1:0';
const slots = (limit) => ({ name: 'slots', key: 'global', algorithm: 'concurrent', limit, ttl: `${SLOT_TTL_MS}ms` });

/** The policy of the LLM gateway. Each edition changes the rate of tokens and the routes. */
export function llmPolicyOf({ database, provider }, edition) {
  const plan = (budget) => ({
    tokens: { limit: 1_000_000 + edition, per: '1m', cost: 'tokens' },
    spend: { algorithm: 'quota', limit: budget, per: 'year', cost: 'price' },
  });
  const route = (api, path) => ({
    name: api,
    api,
    path,
    access: 'callers',
    upstream: provider,
    gate: { concurrency: 1000 },
    timeouts: { response: `${60 + edition}s` },
  });
  const query = 'select team as name, plan as tier from api_keys where sha256 = $1';
  return {
    store: database,
    callerLookup: { postgres: { url: database, query } },
    prices: PRICES,
    rules: [
      { name: 'llm', key: 'caller', defaultTier: 'capped', tiers: { capped: plan(BUDGET), metered: plan(1000) } },
      slots(1000),
    ],
    gateway: { listen, routes: [route('anthropic', '/v1/messages'), route('openai', '/v1/**')] },
    admin: { listen },
  };
}

/** Each edition changes `crowd` and the route `rest`. The gate of `slow` stays, or a leaked permit would go with it. */
export function policyOf({ store, upstream, grpcUpstream }, edition) {
  const rule = (name, limit) => ({ name, match: { path: `/${name}` }, key: 'header:x-key', ...limit });
  const limits = { slots: { algorithm: 'concurrent', limit: 1, ttl: `${SLOT_TTL_MS}ms` } };
  const account = (key) => ({ url: upstream, headers: { authorization: key }, limits });
  return {
    store,
    rules: [
      ...Object.entries(COUNTED).map(([name, limit]) => rule(name, { ...limit, limit: LIMIT })),
      { ...slots(SLOTS), match: { path: '/slow' }, maxWait: '200ms' },
      rule('crowd', { limit: 5 + edition, per: '1s', chargeOn: '2xx' }),
      rule('trial', { match: { path: '/crowd' }, key: 'ip', limit: 5, per: '1s', dryRun: true }),
      rule('unary', { match: { path: '/test.Echo/Unary' }, ...COUNTED.log, limit: LIMIT }),
      // The middleware cannot count bytes or messages.
      ...(grpcUpstream === undefined
        ? []
        : [
            rule('paced', PACED.bytes),
            rule('chat', { match: { path: ['/test.Echo/Chat', '/socket'] }, ...PACED.messages }),
          ]),
    ],
    gateway: {
      listen,
      routes: [
        { name: 'slow', path: '/slow', upstream, gate: GATE },
        { name: 'grpc', path: '/test.Echo/**', upstream: grpcUpstream ?? upstream, protocol: 'http2' },
        { name: 'accounts', path: '/accounts', maxWait: '300ms', upstream: ['a', 'b'].map(account) },
        { name: 'rest', upstream, gate: { concurrency: 1000 + edition }, timeouts: { response: `${60 + edition}s` } },
      ],
    },
    envoy: { listen, httpListen: listen, config: 'envoy.yaml' },
    forwardAuth: { listen, rules: Object.keys(COUNTED) },
    api: { listen },
    admin: { listen },
  };
}

/** Answers after `x-ms`, with when it began and ended by the clock that all of a machine's processes share. */
export function work(request, response) {
  const now = () => Number(process.hrtime.bigint() / 1000n);
  const began = now();
  response.writeHead(Number(request.headers['x-status'] ?? 200)).write(' ');
  const timer = setTimeout(() => response.end(JSON.stringify([began, now()])), Number(request.headers['x-ms'] ?? 0));
  response.on('close', () => clearTimeout(timer));
}
