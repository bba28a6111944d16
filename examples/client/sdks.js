// Any library that takes a `fetch` can use the client's. Turn its own retries off, or the two multiply.
import axios from 'axios';
import { createClient } from 'headgate/client';
import OpenAI from 'openai';

const client = createClient();

export function createOpenAi(baseURL, apiKey) {
  return new OpenAI({ baseURL, apiKey, fetch: client.fetch, maxRetries: 0 });
}

export function createAxios(baseURL) {
  return axios.create({ baseURL, adapter: 'fetch', env: { fetch: client.fetch } });
}
