// One worker's side of an LLM account that takes 100 requests and 60,000 tokens in any minute, and 8 calls at once.
import { createLimiter } from 'headgate';
import { createClient } from 'headgate/client';

const WHOLE_ACCOUNT = { requests: 'all', tokens: 'all', requestPace: 'all', tokenPace: 'all', calls: 'all' };

/** Every worker is given a `store` on the same Redis. A call may reserve up to 4,000 tokens, the least `burst`. */
export function joinAccount({ url, store, clock, fetch = globalThis.fetch }) {
  const limiter = createLimiter({
    namespace: 'llm',
    limits: {
      // Only a sliding log holds for any minute. The provider's minute starts when a call arrives, a moment after ours.
      requests: { algorithm: 'sliding-log', limit: 100, per: '61s' },
      tokens: { algorithm: 'sliding-log', limit: 60_000, per: '61s' },
      // Without these, a backlog would spend a whole minute at once, and a newcomer would wait for the next.
      requestPace: { limit: 100, per: '1m', burst: 4 },
      tokenPace: { limit: 60_000, per: '1m', burst: 6000 },
      // Turns are taken within a worker, while workers race each other. So no tenant may have quite everything.
      tenantRequests: { limit: 94, per: '1m', burst: 2 },
      // A bucket takes a refund only until it has refilled that much, so its burst covers the calls in flight.
      tenantTokens: { limit: 56_400, per: '1m', burst: 4000 },
      // A live worker renews its slots, and a dead one's expire.
      calls: { algorithm: 'concurrent', limit: 8, ttl: '15s' },
    },
    store,
    // A worker that cannot reach Redis waits for it, since a guess could overdraw the account.
    onStoreFailure: 'deny',
    clock,
  });
  const client = createClient({ limiter, retry: { deadline: '30m' }, clock });
  const costOf = (tokens) => ({ tokens, tokenPace: tokens, tenantTokens: tokens });

  /** Reserves the most that the call could use, and settles at what it did use. Tenants take turns. */
  function complete(tenant, { prompt, maxTokens }) {
    async function attempt({ signal, reservation }) {
      const response = await fetch(url, { method: 'POST', body: JSON.stringify({ prompt, maxTokens }), signal });
      // The client reads the status and any Retry-After from this.
      if (!response.ok) throw Object.assign(new Error(`The provider answered ${response.status}`), { response });
      const { text, tokens } = await response.json();
      await reservation.settle(costOf(tokens));
      return text;
    }
    return client.run(attempt, {
      limiterKey: { ...WHOLE_ACCOUNT, tenantRequests: tenant, tenantTokens: tenant },
      cost: costOf(Math.ceil(prompt.length / 4) + maxTokens),
      caller: tenant,
    });
  }

  return { complete, usage: () => limiter.usage(WHOLE_ACCOUNT), close: () => limiter.close() };
}
