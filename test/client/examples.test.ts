import { json } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import OpenAI from 'openai';
import { describe, expect, it } from 'vitest';
import { createRatesReader } from '../../examples/client/cached-fallback.js';
import { crawl } from '../../examples/client/crawler.js';
import { createAxios, createOpenAi } from '../../examples/client/sdks.js';
import { shareAccount } from '../../examples/client/shared-llm-account.js';
import { manualClock } from '../../src/index.js';
import { eventually, httpServer } from '../support/http.js';
import { times } from './support.js';

const sendJson = (response, body) =>
  response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(body));

/** Refuses the first request, and answers the next with `answer(body)`. */
async function refusingOnce(answer) {
  const bodies = [];
  const url = await httpServer(async (request, response) => {
    if (bodies.push(await json(request)) === 1) response.writeHead(429, { 'retry-after-ms': '20' }).end();
    else sendJson(response, answer(bodies.at(-1)));
  });
  return { url, bodies };
}

it('retries under the OpenAI SDK', async () => {
  const { url, bodies } = await refusingOnce(({ messages }) => ({ choices: [{ message: messages[0] }] }));
  const completion = await createOpenAi(url, 'key').chat.completions.create({
    model: 'm',
    messages: [{ role: 'user', content: 'hi' }],
  });
  expect([completion.choices[0].message.content, bodies.length]).toEqual(['hi', 2]);
});

it('retries under axios', async () => {
  const { url, bodies } = await refusingOnce((body) => body);
  expect((await createAxios(url).post('/', { n: 1 })).data).toEqual({ n: 1 });
  expect(bodies).toEqual([{ n: 1 }, { n: 1 }]);
});

it('serves a cached answer while the service is away, but not for a mistake of the caller’s', async () => {
  let status = 503;
  const read = createRatesReader(await httpServer((_, response) => response.writeHead(status).end('{"EUR":1}')));
  await expect(read()).rejects.toThrow('503');
  status = 200;
  expect(await read()).toEqual({ rates: { EUR: 1 }, stale: false });
  status = 503;
  expect(await read()).toEqual({ rates: { EUR: 1 }, stale: true });
  status = 404;
  await expect(read()).rejects.toThrow('404');
});

it('crawls each site at its own pace, and waits when one asks', async () => {
  const clock = manualClock();
  const site = async (refuses) => {
    const visits = [];
    const url = await httpServer((_, response) => {
      const refused = visits.push(clock.now()) === 2 && refuses;
      response.writeHead(refused ? 429 : 200, refused ? { 'retry-after': '30' } : {}).end('/a /b /');
    });
    return { url: `${url}/`, visits };
  };
  const [calm, strict] = [await site(false), await site(true)];
  let pages;
  const crawling = crawl(
    [calm.url, strict.url],
    (html, url) => html.split(' ').map((link) => new URL(link, url).href),
    { clock },
  ).then((all) => {
    pages = all;
  });
  // Time moves in small steps, and a request on loopback may take a few of them.
  while (pages === undefined) await Promise.race([crawling, clock.advance(100).then(() => setTimeout(5))]);
  expect([...pages.values()]).toEqual(Array(6).fill(200));
  expect([calm.visits.length, strict.visits.length]).toEqual([3, 4]);
  expect(calm.visits[2]).toBeGreaterThanOrEqual(2000);
  expect(strict.visits.at(-1) - strict.visits[1]).toBeGreaterThanOrEqual(30_000);
});

describe('a shared LLM account', () => {
  async function setup(tokens) {
    const prompts = [];
    const baseURL = await httpServer(async (request, response) => {
      const [{ content }] = (await json(request)).messages;
      const event = (chunk) => `data: ${JSON.stringify(chunk)}\n\n`;
      prompts.push(content);
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.write(event({ choices: [{ delta: { content: 'ok' } }] }), () => {
        if (content === 'cut') response.destroy();
        else
          response.end(
            `${event({ choices: [], usage: { total_tokens: content === 'few' ? 40 : 1000 } })}data: [DONE]\n\n`,
          );
      });
    });
    const clock = manualClock();
    const account = shareAccount(new OpenAI({ baseURL, apiKey: 'key' }), { tokens, clock });
    const ask = (tenant, prompt) => account.complete(tenant, { model: 'm', prompt, maxTokens: 999 });
    return { prompts, clock, ask, used: async () => (await account.usage()).tokens.used };
  }

  it('settles at the real cost, and keeps the reservation of a dropped stream', async () => {
    const { ask, used, prompts } = await setup(60_000);
    expect([await ask('a', 'few'), await used()]).toEqual(['ok', 40]);
    await expect(ask('a', 'cut')).rejects.toThrow();
    expect([await used(), prompts]).toEqual([1040, ['few', 'cut']]);
  });

  it('serves a small tenant in its turn, ahead of a large one’s backlog', async () => {
    const { ask, clock, prompts } = await setup(3000);
    const large = times(20, () => ask('large', 'big').catch(() => {}));
    await Promise.all(large.slice(0, 3));
    const small = ask('small', 'one');
    await clock.advance('61s');
    await small;
    await eventually(() => expect(prompts.slice(3).toSorted()).toEqual(['big', 'big', 'one']));
  });
});
