// What a client sends: bodies, forms, cookies, addresses and calls to a model.
import { isIP } from 'node:net';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseIp } from '../../src/rules/identify/ip.js';
import { cookieValues } from '../../src/rules/request/cookies.js';
import { parseBody } from '../../src/rules/request/parse-body.js';
import { RefusalTemplate } from '../../src/rules/respond/refusal-template.js';
import { WrittenRequest } from '../../src/server/explain/written-request.js';
import { ApiKeyFilter } from '../../src/server/gateway/api-key-filter.js';
import { anthropic } from '../../src/server/gateway/llm/anthropic.js';
import { changedBody } from '../../src/server/gateway/llm/changed-body.js';
import { estimateCall } from '../../src/server/gateway/llm/estimate.js';
import { openai } from '../../src/server/gateway/llm/openai.js';
import { anyText, damage, holds, holdsOften, mutation, textOf, unlessRefused } from './support.js';

const FORM = 'application/x-www-form-urlencoded';
const parse = (type, body) => parseBody({ target: '/', header: () => type }, Buffer.from(body));
const value = fc
  .oneof(anyText, textOf('&', ';', '=', '%', '+', ' ', '--', '\r\n', ':', '{', ','))
  .filter((text) => text.isWellFormed() && !text.includes('\ufffd'));

describe('a body', () => {
  test('gives the field that JSON or a form was written with', () => {
    holds(value, fc.jsonValue(), value, (email, other, note) => {
      expect(parse('application/json', JSON.stringify({ other, email })).valuesOf('email')).toEqual([email]);
      expect(parse(FORM, `${new URLSearchParams({ note, email })}`).valuesOf('email')).toEqual([email]);
    });
  });

  test('gives the field that fetch reads from a multipart form, or is refused once it is damaged', () =>
    holdsOften(value, value, damage, async (email, content, harm) => {
      const form = new FormData();
      form.append('file', new Blob([content]), 'a.txt');
      form.append('email', email);
      const sent = new Response(form);
      const type = sent.headers.get('content-type');
      const bytes = Buffer.from(await sent.arrayBuffer());
      const byFetch = (body) =>
        new Response(body, { headers: { 'content-type': type } }).formData().then(
          (read) => read.get('email'),
          () => null,
        );
      expect(parse(type, bytes).valuesOf('email')).toEqual([email.replace(/\r\n?|\n/g, '\r\n')]);
      const [ours, theirs] = [parse(type, harm(bytes)).valuesOf('email'), await byFetch(harm(bytes))];
      if (ours !== undefined && typeof theirs === 'string') expect(ours).toContain(theirs);
    }));

  test('is refused if any object in it repeats a member', () => {
    holds(anyText, fc.json(), fc.json(), (name, first, second) => {
      const member = JSON.stringify(name);
      expect(parse('application/json', `[{${member}:${first},${member}:${second}}]`).refusal?.status).toBe(400);
    });
  });

  test.each(['"', '\\"', '\\', '[', 'a[', '&', '%', '--b\r\n', '\r\n', ' '])(
    'of 2 MB of %j is read in one pass',
    (piece) => {
      for (const type of ['application/json', FORM, 'multipart/form-data; boundary=b', '']) {
        expect(parse(type, piece.repeat(2e6 / piece.length)).valuesOf('email') ?? [undefined]).toEqual([undefined]);
      }
    },
  );
});

test('a cookie has the value that it was written with, among any others', () => {
  holds(value, textOf('a', '=', '"', '%', ' ', ';', ','), fc.constantFrom('', '"'), (text, others, quote) => {
    const header = () => `${others}; id=${quote}${encodeURIComponent(text)}${quote};${others}`;
    expect(cookieValues({ header }, 'id')).toEqual([text]);
  });
});

test('a query loses its API key in any spelling, and nothing else', () => {
  const filter = new ApiKeyFilter(['query:key']);
  holds(fc.array(textOf('key', '%6Bey', '=', '%', '+', ';', 'a')), (pairs) => {
    const parametersOf = (path) => [...new URL(path, 'http://a').searchParams];
    const path = `/?${pairs.join('&')}`;
    expect(parametersOf(filter.removeFromQuery(path))).toEqual(parametersOf(path).filter(([name]) => name !== 'key'));
  });
});

test('text is an address just if it is one to Node', () => {
  const address = fc.oneof(fc.ipV4(), fc.ipV4Extended(), fc.ipV6());
  const slipped = fc.tuple(address, damage).map(([text, harm]) => `${harm(Buffer.from(text))}`);
  holds(fc.oneof(address, slipped, textOf(':', '::', '1', 'f', '.', '1.2.3.4', '00000')), (text) => {
    if (!text.includes('%')) expect(parseIp(text) !== undefined).toBe(isIP(text) !== 0);
  });
});

test('a request that is written for headgate explain has a path, or is a clear error', () => {
  holds(textOf('GET', ' ', '/', '?', 'http://', 'a', 'HTTP/1.1', '\n'), anyText, (line, header) => {
    for (const options of [{}, { header: [header] }])
      expect(unlessRefused(() => new WrittenRequest(line, options))?.target ?? '/').toMatch(/^\/\S*$/);
  });
});

test("a caller's name stays one value in a refusal's JSON", () => {
  holds(anyText, fc.constantFrom({ who: '{caller}' }, '{"who":"{caller}"}', '{"who":{caller}}'), (name, body) => {
    const refusal = new RefusalTemplate('a', { body }).apply({ status: 429 }, [], { name });
    expect(JSON.parse(refusal.body)).toEqual({ who: name });
  });
});

describe('a call to a model', () => {
  const endpoint = openai.endpoints.get('completions');
  const CALL = {
    model: 'm',
    stream: true,
    n: 1,
    max_tokens: 2000,
    stream_options: {},
    thinking: { budget_tokens: 1500 },
    prompt: ['a'],
    messages: [{ content: [{ type: 'text', text: 'a' }] }],
  };
  const anyValue = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.maxSafeInteger());
  const isAmount = (figure) => typeof figure !== 'number' || (figure >= 0 && figure < Infinity);

  test('has an estimate, whatever is in it', () => {
    holds(mutation(anyValue), (change) => {
      const estimate = estimateCall(change(CALL), endpoint);
      expect(Object.values(estimate).filter((figure) => !isAmount(figure))).toEqual([]);
      expect(estimate.maxInput).toBeGreaterThanOrEqual(estimate.likelyInput);
    });
  });

  test('is asked for its usage, and is otherwise sent as it came', () => {
    holds(mutation(anyValue), fc.constantFrom('', ' \r\n'), (change, space) => {
      const text = JSON.stringify(change(CALL));
      const { stream_options: _, ...rest } = JSON.parse(text);
      const sent = changedBody({ asksForUsage: true, endpoint }, parse('application/json', space + text + space));
      expect(JSON.parse(sent)).toEqual({ ...rest, stream_options: expect.objectContaining({ include_usage: true }) });
    });
  });

  test('has a usage that can be charged, whatever its provider reports', () => {
    const figures = {
      input_tokens: 9,
      output_tokens: 2,
      cache_creation_input_tokens: 3,
      cache_creation: { ephemeral_1h_input_tokens: 1 },
    };
    const usage = {
      ...figures,
      total_tokens: 11,
      input_tokens_details: { cached_tokens: 4 },
      iterations: [{ type: 'compaction', ...figures }],
    };
    holds(mutation(anyValue), fc.constantFrom(openai, anthropic), (change, provider) => {
      for (const count of Object.values(provider.readUsage(change(usage))))
        expect(Number.isInteger(count) && count >= 0).toBe(true);
    });
  });
});
