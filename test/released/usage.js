// The usage that each release's stored files hold. `record.js` makes a release write it, and the tests read it back.
export const WRITTEN_AT = Date.UTC(2027, 0, 10, 12);

export const LIMITS = {
  bucket: { limit: 100, per: '1d' },
  log: { algorithm: 'sliding-log', limit: 100, per: '2d' },
  counter: { algorithm: 'sliding-counter', limit: 100, per: '1d' },
  window: { algorithm: 'fixed-window', limit: 100, per: '30d' },
  leaky: { algorithm: 'leaky-bucket', limit: 100, per: '1d', queue: 99 },
  month: { algorithm: 'quota', limit: 100, per: 'month', timeZone: 'Europe/Berlin' },
  slots: { algorithm: 'concurrent', limit: 100, ttl: '2h' },
};
export const KEYS = ['ann', '{braces}', 'é\n', '\ud800'];

/** The nth key has 10 × n units in use and holds n slots, and `banned` is banned for two days. */
export async function spend(limiter) {
  for (const [index, key] of KEYS.entries()) {
    for (let call = 0; call <= index; call++) await limiter.reserve(key, { cost: 10 });
  }
  await limiter.block('banned', '2d');
}

export const ANY_PORT = { listen: '127.0.0.1:0' };

/** The service is charged 10 on every limit of this rule, for the key `ann`. */
export const EVERY_ALGORITHM = { rules: [{ name: 'every', key: 'header:X-Key', limits: LIMITS }], api: ANY_PORT };

export const POLICY = {
  callers: { acme: { apiKeys: ['acme-key'] } },
  rules: [
    { name: 'plan', match: { path: '/plan' }, key: 'caller', ...LIMITS.month },
    { name: 'keys', match: { path: '/keys' }, key: 'header:Authorization', ...LIMITS.log },
    { name: 'login', match: { path: '/login' }, limit: 1, per: '1m', ban: '2d' },
  ],
  forwardAuth: ANY_PORT,
};
/** Each is sent twice. */
export const REQUESTS = [
  ['/plan', { 'x-api-key': 'acme-key' }],
  ['/plan', {}],
  ['/keys', { authorization: 'Bearer some-token' }],
  ['/keys', { authorization: 'Basic YW5uOnNlY3JldA==' }],
  ['/login', {}],
];
