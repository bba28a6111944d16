// Tenants share one LLM account. Each call reserves the most that it could use, and settles at what it did use.
import { createLimiter } from 'headgate';
import { createClient } from 'headgate/client';

/** Give every worker the same shared `store`, and they share the account's limits and its pauses. */
export function shareAccount(openai, { requests = 100, tokens = 60_000, store, clock } = {}) {
  const limiter = createLimiter({
    namespace: 'llm',
    limits: {
      // The provider's minute starts when a call arrives, a moment after ours.
      requests: { algorithm: 'sliding-log', limit: requests, per: '61s' },
      tokens: { algorithm: 'sliding-log', limit: tokens, per: '61s' },
    },
    store,
    clock,
  });
  const client = createClient({ limiter, retry: { deadline: '10m' }, clock });

  function complete(tenant, { model, prompt, maxTokens }) {
    async function stream({ signal, reservation }) {
      const messages = [{ role: 'user', content: prompt }];
      const request = {
        model,
        messages,
        max_completion_tokens: maxTokens,
        stream: true,
        stream_options: { include_usage: true },
      };
      let text = '';
      for await (const { choices, usage } of await openai.chat.completions.create(request, { signal, maxRetries: 0 })) {
        text += choices[0]?.delta.content ?? '';
        if (!usage) continue;
        await reservation.settle({ tokens: usage.total_tokens });
        return text;
      }
      // The provider may have gone on without us, so a dropped stream keeps its whole reservation.
      throw new Error('The stream ended early');
    }

    // Tenants take turns by tokens, so that a small one never waits behind all of a large one's calls.
    return client.run(stream, {
      key: 'account',
      caller: tenant,
      cost: { tokens: Math.ceil(prompt.length / 3) + maxTokens },
    });
  }

  return { complete, usage: () => limiter.usage('account') };
}
