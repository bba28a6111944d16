// A service that calls another. Overload further down comes out of it as a 503 with the same hint, and nothing queues.
import { createClient } from 'headgate/client';
import { rateLimit } from 'headgate/node';

export function callsNext(url, gate, { deadline = '500ms', ...options } = {}) {
  // Within so short a deadline there is no waiting out a Retry-After: that is for the caller at the edge.
  const client = createClient({ retry: { deadline }, ...options });
  const rethrow = (error) => Promise.reject(error);

  return rateLimit({ gate }, async (_request, response) => {
    // A last refusal reaches `fallback` as a RejectedError, which the middleware answers.
    const answer = await client.run(({ signal }) => fetch(url, { signal }), { idempotent: true, fallback: rethrow });
    response.writeHead(answer.status).end(await answer.text());
  });
}
