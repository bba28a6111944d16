// Stands in for the provider. It keeps its own books, so that it is a check on the workers' limiter.
const MINUTE = 60_000;
const LIMITS = { requests: 100, tokens: 60_000 };

export function createProvider(clock) {
  const calls = [];
  let refused = 0;

  function usedIn(from, to) {
    const some = calls.filter(({ at }) => at > from && at <= to);
    return { requests: some.length, tokens: some.reduce((sum, { tokens }) => sum + tokens, 0) };
  }

  /** A call counts at the most that it could use, until it has ended. */
  async function answer({ prompt, maxTokens }) {
    const call = { at: clock.now(), tokens: Math.ceil(prompt.length / 4) + maxTokens };
    const used = usedIn(call.at - MINUTE, call.at);
    if (used.requests + 1 > LIMITS.requests || used.tokens + call.tokens > LIMITS.tokens) {
      refused++;
      return new Response(null, { status: 429, headers: { 'retry-after': '5' } });
    }
    // From three tenths of what it may, to all of it.
    const written = Math.ceil(maxTokens * (0.3 + ((calls.push(call) * 7) % 8) / 10));
    await new Promise((resolve) => clock.after(500 + 4 * written, resolve));
    call.tokens -= maxTokens - written;
    return Response.json({ text: 'Certainly.', tokens: call.tokens });
  }

  /** `use` is of whichever limit was nearer to full, between two times. */
  function report(from, to) {
    const used = usedIn(from, to);
    const shares = Object.entries(LIMITS).map(([name, limit]) => used[name] / ((limit * (to - from)) / MINUTE));
    return { refused, use: Math.max(...shares) };
  }

  return { answer, report };
}
