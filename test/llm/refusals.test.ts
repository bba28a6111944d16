// What callers are told, and what the provider is not.
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';
import { reflect, startProxy } from '../http/proxy-support.js';
import { rule } from '../http/site.js';
import { eventually, httpServer } from '../support/http.js';
import { billed, chat, claude, clientsOf, KEY, quota, startLlm } from './support.js';

const CHAT = '/v1/chat/completions';
const failureOf = (promise) => promise.then(expect.unreachable, (error) => error);
const codeOf = ({ status, text }) => [status, JSON.parse(text).error.code];

describe('the SDKs', () => {
  test('fail at once when a budget is spent', async () => {
    const gateway = await startLlm({ limits: { spend: quota(0.002, 'price') } });
    const { openai, anthropic } = clientsOf(gateway.url, { maxRetries: 2 });
    for (let calls = 0; calls < 4; calls++) await openai.chat.completions.create(chat);
    const errors = [
      await failureOf(openai.chat.completions.create(chat)),
      await failureOf(anthropic.messages.create(claude)),
    ];
    expect(errors).toEqual([expect.any(OpenAI.RateLimitError), expect.any(Anthropic.RateLimitError)]);
    expect(errors).toMatchObject([
      { code: 'insufficient_quota', type: 'insufficient_quota' },
      { type: 'rate_limit_error' },
    ]);
    expect(errors[0].message).toMatch(
      /The limit 'spend' has 0\.000\d+ of 0\.002 left, and this call needs up to 0\.0002\d{0,5}\. /,
    );
  });

  test.each([
    ['openai', ({ openai }) => openai.chat.completions.create(chat)],
    ['anthropic', ({ anthropic }) => anthropic.messages.create(claude)],
  ])('%s retries a short wait', async (_name, makeCall) => {
    const gateway = await startLlm({ limits: { tokens: { limit: 130, per: '1s', cost: 'tokens' } } });
    const statuses = [];
    async function watch(...request) {
      const response = await fetch(...request);
      statuses.push(response.status);
      if (response.status === 429) gateway.clock.advance(Number(response.headers.get('retry-after')) * 1000);
      return response;
    }
    const clients = clientsOf(gateway.url, { maxRetries: 1, fetch: watch });
    await makeCall(clients);
    await makeCall(clients);
    expect(statuses).toEqual([200, 429, 200]);
  });

  test('raise their usual error for an unknown key', async () => {
    const { openai, anthropic } = clientsOf((await startLlm()).url, { apiKey: 'unknown' });
    expect([await failureOf(openai.models.list()), await failureOf(anthropic.messages.create(claude))]).toMatchObject([
      { status: 401, code: 'invalid_api_key' },
      { status: 401, type: 'authentication_error' },
    ]);
  });
});

test("a rule's own refusal wins over the provider's shape", async () => {
  const gateway = await startLlm({ limits: { tokens: quota(0, 'tokens') }, rule: { refusal: { body: 'Ask {rule}' } } });
  expect(await gateway.post(CHAT, chat)).toMatchObject({ status: 429, text: 'Ask llm' });
});

test('a budget that only open calls have filled asks for a short wait', async () => {
  const gateway = await startLlm({ limits: { tokens: quota(200, 'tokens') }, send() {} });
  gateway.post(CHAT, chat).catch(() => {});
  await eventually(() => expect(gateway.bill.calls).toBe(1));
  const { headers, text } = await gateway.post(CHAT, chat);
  expect([headers['retry-after'], headers['x-should-retry']]).toEqual(['1', undefined]);
  expect(JSON.parse(text).error).toMatchObject({ type: 'tokens', code: 'rate_limit_exceeded' });
});

test.each([
  ['1m', undefined],
  ['61s', 'false'],
])('on any route, a wait of %s has x-should-retry: %s', async (per, advice) => {
  const proxy = await startProxy({ upstream: await httpServer(reflect) }, { rules: [rule({ per })] });
  const answers = [await proxy.call(), await proxy.call()];
  expect(answers.map(({ headers }) => headers['x-should-retry'])).toEqual([undefined, advice]);
});

describe('a reservation', () => {
  test.each([64_000, undefined])("for an output of %s, above the limit's size, lets small calls by", async (most) => {
    const gateway = await startLlm({ limits: { tokens: quota(3000, 'tokens') } });
    for (let calls = 0; calls < 30; calls++)
      await gateway.openai.chat.completions.create({ ...chat, max_tokens: most });
    expect(await gateway.used()).toEqual({ tokens: gateway.bill.tokens });
  });

  test('for an input that could never fit is refused for good', async () => {
    const gateway = await startLlm({ limits: { tokens: { limit: 1000, per: '1m', cost: 'tokens' } } });
    const { status, headers } = await gateway.post(CHAT, { ...chat, messages: [{ content: 'word '.repeat(2000) }] });
    expect([status, headers['x-should-retry'], gateway.requests]).toEqual([429, 'false', []]);
  });
});

describe('under a limit on price', () => {
  test.each([
    [CHAT, { ...chat, model: 'o9-"pro"' }, 403, 'model_not_priced'],
    [CHAT, { messages: [] }, 403, 'model_not_priced'],
    [CHAT, { ...chat, model: 'text-embedding-3-small' }, 403, 'model_not_priced'],
    ['/v1/images/generations', { model: 'gpt-4o' }, 403, 'endpoint_not_metered'],
    ['/v1/batches', {}, 403, 'endpoint_not_metered'],
    ['/v1/responses', { model: 'gpt-4o', background: true }, 400, 'max_output_tokens_required'],
    [CHAT, '{"model":"gpt-4o","model":"o9"}', 400, 'bad_request'],
    [CHAT, { ...chat, Model: 'o9' }, 400, 'bad_request'],
    [CHAT, '[]', 400, 'bad_request'],
    [CHAT, '', 400, 'bad_request'],
  ])('POST %s with %j gets %i %s', async (path, body, ...answer) => {
    const gateway = await startLlm();
    expect([codeOf(await gateway.post(path, body)), gateway.requests]).toEqual([answer, []]);
  });

  test('a WebSocket is refused', async () => {
    const gateway = await startLlm();
    const upgrade = {
      connection: 'upgrade',
      upgrade: 'websocket',
      'sec-websocket-version': 13,
      'sec-websocket-key': 'a',
    };
    const answer = await gateway.call({ path: '/v1/realtime', headers: { ...gateway.headers, ...upgrade } });
    expect(codeOf(answer)).toEqual([403, 'endpoint_not_metered']);
  });

  test('what costs nothing passes, as do routes with no api', async () => {
    const gateway = await startLlm({ handler: reflect });
    const answers = [await gateway.call({ path: '/v1/models', headers: gateway.headers })];
    for (const path of ['/v1/messages/count_tokens', '/v1/moderations', '/other'])
      answers.push(await gateway.post(path, {}));
    expect([answers.map(({ status }) => status), await gateway.used()]).toEqual([
      [200, 200, 200, 200],
      { tokens: 0, spend: 0 },
    ]);
  });

  test('a dry run refuses nothing', async () => {
    const gateway = await startLlm({ rule: { dryRun: true } });
    expect((await gateway.post(CHAT, { ...chat, model: 'o9' })).status).toBe(404);
    await gateway.post(CHAT, chat);
    expect(gateway.bill.calls).toBe(1);
  });
});

test.each(['/v1/chat/completions/', '/v1/chat/%63ompletions', '/v1/chat/Completions?a=b'])(
  '%s is metered',
  async (path) => {
    const handler = (_request, response) => response.end('{"usage":{"prompt_tokens":9}}');
    const gateway = await startLlm({ handler, limits: { tokens: quota(1e6, 'tokens') } });
    await gateway.post(path, chat);
    expect(await gateway.used()).toEqual({ tokens: 9 });
  },
);

describe('rate-limit headers', () => {
  const limits = {
    requests: { limit: 10, per: '1m' },
    tokens: { limit: 1260, per: '10m', cost: 'tokens' },
    output: { limit: 5000, per: '1m', cost: 'output-tokens' },
    spend: quota(5, 'price'),
  };
  const shown = ({ headers }) =>
    Object.fromEntries(Object.entries(headers).filter(([name]) => /ratelimit-\w+-|organization/.test(name)));

  test("give the caller's limits in OpenAI's names, and not the account's", async () => {
    expect(shown(await (await startLlm({ limits })).post(CHAT, chat))).toEqual({
      'x-ratelimit-limit-requests': '10',
      'x-ratelimit-remaining-requests': '9',
      'x-ratelimit-reset-requests': '6s',
      'x-ratelimit-limit-tokens': '1260',
      'x-ratelimit-remaining-tokens': '1134',
      'x-ratelimit-reset-tokens': '1m0s',
    });
  });

  test("do so in Anthropic's", async () => {
    const headers = shown(await (await startLlm({ limits })).post('/v1/messages', claude));
    expect(Object.keys(headers)).toHaveLength(9);
    expect(headers).toMatchObject({
      'anthropic-ratelimit-requests-reset': '2027-01-31T12:00:06Z',
      'anthropic-ratelimit-tokens-limit': '1260',
      'anthropic-ratelimit-output-tokens-remaining': '4900',
    });
  });

  test('are all left out with headers: none', async () => {
    const gateway = await startLlm({ policy: { headers: 'none' } });
    expect([shown(await gateway.post(CHAT, chat)), await gateway.used()]).toEqual([{}, billed(gateway.bill)]);
  });
});

test("the caller's key never reaches the provider, wherever it is sent", async () => {
  const policy = { apiKeyFrom: ['bearer', 'header:X-Team-Key', 'query:key'] };
  const gateway = await startLlm({ handler: reflect, policy });
  const headers = { 'x-api-key': KEY, 'api-key': KEY, 'x-team-key': KEY, cookie: `key=${KEY}`, 'x-other': 'kept' };
  for (const path of [CHAT, '/v1/moderations']) {
    const { text } = await gateway.post(`${path}?a=%20&k%65y=${KEY}`, chat, headers);
    expect(text).not.toContain(KEY);
    expect(JSON.parse(text)).toMatchObject({ url: `${path}?a=%20`, headers: { 'x-other': 'kept' } });
  }
});

test('the provider is not told who is calling, and sets no cookie', async () => {
  const handler = (request, response) => reflect(request, response.setHeader('Set-Cookie', ['a=1', 'b=2']));
  const gateway = await startLlm({ handler, policy: { trustedProxies: ['127.0.0.1'] } });
  const { headers, text } = await gateway.post(CHAT, chat, { 'x-real-ip': '192.0.2.1', forwarded: 'for=192.0.2.1' });
  const told = Object.keys(JSON.parse(text).headers).filter((name) => /forwarded|-ip/.test(name));
  expect([told, headers['set-cookie']]).toEqual([[], undefined]);
});

test("a caller cannot list the account's objects, but can use one whose id it knows", async () => {
  const gateway = await startLlm({ handler: (_request, response) => response.end('{}') });
  const id = 'file-AbC123dEf456GhI789jKl0';
  const expected = {
    'GET /v1/files': 403,
    'GET /v1/chat/completions': 403,
    'GET /v1/messages/batches': 403,
    'GET /v1/organization/costs': 403,
    [`GET /v1/files?after=${id}`]: 403,
    [`GET /v1/${id}/../files`]: 403,
    'GET /v1/models/%2e%2e/files': 403,
    'DELETE /v1/models/ft:gpt-4o:acme': 403,
    'GET /v1/models': 200,
    'GET /v1/models/meta-llama/Llama-3': 200,
    [`GET /v1/files/${id}/content`]: 200,
    [`DELETE /v1/files/${id}`]: 200,
    'GET /v1/responses/resp_67ccd2bed1ec8190b14f964abc0542670bb6a6b452d3795b': 200,
  };
  const statuses = {};
  for (const line of Object.keys(expected)) {
    const [method, path] = line.split(' ');
    statuses[line] = (await gateway.call({ method, path, headers: gateway.headers })).status;
  }
  expect(statuses).toEqual(expected);
  expect(gateway.requests).toHaveLength(5);
});

test('a budget of less than one unit is shown with its decimals', async () => {
  const gateway = await startLlm({ limits: { spend: quota(0.05, 'price') } });
  const { headers } = await gateway.post(CHAT, chat);
  const [shown] = JSON.parse((await gateway.call({ path: '/usage', headers: gateway.headers })).text).quotas;
  expect(headers['x-quota-limit']).toBe('0.05');
  expect(Number(headers['x-quota-remaining'])).toBeGreaterThan(0.04);
  expect(shown.remaining).toBeCloseTo(0.05 - billed(gateway.bill).spend, 9);
});

test.each([
  [3, '2'],
  ['unlimited', undefined],
])("a caller in an overage of %s is not told by the provider's headers to stop", async (overage, remaining) => {
  const gateway = await startLlm({ limits: { monthly: { ...quota(1), overage } } });
  await gateway.post(CHAT, chat);
  const { status, headers } = await gateway.post(CHAT, chat);
  expect([status, headers['x-ratelimit-remaining-requests']]).toEqual([200, remaining]);
});

test('a banned caller is told of its ban, and not of a spent quota', async () => {
  const gateway = await startLlm({ limits: { rate: { limit: 1, per: '1m', ban: '1h' } } });
  await gateway.post(CHAT, chat);
  const { text, headers } = await gateway.post(CHAT, chat);
  expect([JSON.parse(text).error, headers['x-should-retry']]).toMatchObject([
    { code: 'rate_limit_exceeded', message: expect.stringContaining('is banned') },
    'false',
  ]);
});
