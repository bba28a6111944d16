/** Each algorithm that counts an amount over time, with room for `limit` at once. */
export const RATE_LIMITS = {
  'token-bucket': (limit) => ({ limit, per: '1m' }),
  'sliding-log': (limit) => ({ algorithm: 'sliding-log', limit, per: '1m' }),
  'sliding-counter': (limit) => ({ algorithm: 'sliding-counter', limit, per: '1m' }),
  'fixed-window': (limit) => ({ algorithm: 'fixed-window', limit, per: '1m' }),
  quota: (limit) => ({ algorithm: 'quota', limit, per: 'day' }),
};

/** Makes the calls all at once. */
export function takeMany(limiter, count, key = 'k', options = undefined) {
  return Promise.all(Array.from({ length: count }, () => limiter.take(key, options)));
}

export async function countPassing(limiter, count, key = 'k', options = undefined) {
  return (await takeMany(limiter, count, key, options)).filter(({ allowed }) => allowed).length;
}

export async function left(limiter, name = 'default', key = 'k') {
  return (await limiter.usage(key))[name].remaining;
}
