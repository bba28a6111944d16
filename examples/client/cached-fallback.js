// Serves the last good answer while the service refuses or fails.
import { createClient } from 'headgate/client';

export function createRatesReader(url) {
  const client = createClient({ retry: { attempts: 2, deadline: '2s' } });
  let cached;

  async function load({ signal }) {
    const response = await fetch(url, { signal });
    // Given the response, the client reads its status and its Retry-After.
    if (!response.ok) throw Object.assign(new Error(`${response.status}: ${await response.text()}`), { response });
    cached = await response.json();
    return { rates: cached, stale: false };
  }

  function fallback(error) {
    if (cached === undefined) throw error;
    return { rates: cached, stale: true };
  }

  return () => client.run(load, { idempotent: true, fallback });
}
