// Every call that a test makes through this is held to the OpenAPI file.
import { readFileSync } from 'node:fs';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { call } from '../support/http.js';
import { startService } from './support.js';

export const SPEC = parse(readFileSync(new URL('../../docs/openapi.yaml', import.meta.url), 'utf8'));

const ajv = new Ajv2020({ strict: false }).addSchema(SPEC, 'spec');

/** What is wrong with `json` as the body of the request or response at `pointer`. */
function faultsOf(json, pointer) {
  const validate = ajv.getSchema(`spec${pointer}/content/application~1json/schema`);
  return validate(json) ? [] : validate.errors;
}

export const requestFaults = (name, body) => faultsOf(body, `#/paths/~1v1~1${name}/post/requestBody`);

/** Its methods resolve to the answer's body, with the `status` if that is not 200. */
export function apiClient(url, headers = {}) {
  const send = (name) => async (body) => {
    const { status, text } = await call(url, {
      method: 'POST',
      path: `/v1/${name}`,
      headers: { 'Content-Type': 'application/json', ...headers },
      body: JSON.stringify(body),
    });
    const json = JSON.parse(text);
    const documented = SPEC.paths[`/v1/${name}`].post.responses[status];
    expect(documented, `${name} answered ${status} ${text}`).toBeDefined();
    expect(faultsOf(json, documented.$ref ?? `#/paths/~1v1~1${name}/post/responses/${status}`)).toEqual([]);
    return status === 200 ? json : { status, ...json };
  };
  const checked = (name) => async (body) => {
    const answer = await send(name)(body);
    if (answer.status === undefined) expect(requestFaults(name, body)).toEqual([]);
    return answer;
  };
  return { ...Object.fromEntries(['take', 'reserve', 'settle', 'renew'].map((name) => [name, checked(name)])), send };
}

export const SEARCH = { name: 'search', limit: 2, per: '1m' };
export const LLM = {
  name: 'llm',
  limits: { tokens: { limit: 10_000, per: '1d' }, requests: { limit: 1e6, per: '1m' } },
};
export const JOBS = { name: 'jobs', algorithm: 'concurrent', limit: 1, ttl: '30s', maxHold: '2m' };

export async function startApi(policy, clock) {
  const started = await startService({ api: { listen: 0 }, ...policy }, {}, clock);
  return { ...started, ...apiClient(started.urls.api) };
}
