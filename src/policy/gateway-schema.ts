import { z } from 'zod';
import { invalid } from '../base/errors.js';
import { readHttpUrl } from '../rules/http-url.js';
import { fix, mapping, readBy, text } from '../rules/schema/fields.js';
import { gate } from '../rules/schema/gate.js';
import { conditionFields } from '../rules/schema/match.js';
import { listenAddress } from './listen-schema.js';

export function readUpstream(field: string, text: string): string {
  const url = readHttpUrl(field, text, 'http://127.0.0.1:3000');
  if (url.href !== `${url.origin}/`) throw invalid(field, text, `requests keep their own path; use ${url.origin}`);
  return url.origin;
}

const route = mapping({
  ...conditionFields,
  upstream: readBy(text, readUpstream).describe('Where to send the requests, such as http://127.0.0.1:3000.'),
  gate: gate.optional().describe("A gate for this route alone, in place of the policy's."),
});

export const gateway = mapping({
  listen: listenAddress.default('127.0.0.1:8080'),
  routes: z
    .array(route, fix('use a list of routes'))
    .min(1, fix('give at least one route'))
    .describe('The first that matches wins.'),
});

export type GatewayConfig = z.output<typeof gateway>;
