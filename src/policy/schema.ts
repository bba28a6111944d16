import { z } from 'zod';
import { invalid } from '../base/errors.js';
import { readListen } from '../base/listen.js';
import { readHttpUrl } from '../rules/http-url.js';
import { crossChecked, discreetFix, fix, mapping, readBy, text } from '../rules/schema/fields.js';
import { gate } from '../rules/schema/gate.js';
import { conditionFields } from '../rules/schema/match.js';
import { checkPolicy, policyFields } from '../rules/schema/policy.js';
import { checkLimitsFit, store } from './store-schema.js';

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

const gateway = mapping({
  listen: readBy(text, readListen)
    .default('127.0.0.1:8080')
    .meta({ type: ['string', 'integer'], description: 'HOST:PORT.' }),
  routes: z
    .array(route, fix('use a list of routes'))
    .min(1, fix('give at least one route'))
    .describe('The first that matches wins.'),
});

export const policyFile = crossChecked(
  mapping(
    {
      $schema: text.optional(),
      store: store.optional().describe('A Redis URL, or a mapping of store options. Default: the embedded store.'),
      ...policyFields,
      gateway: gateway.optional().describe('The reverse proxy that headgate serve runs.'),
    },
    discreetFix,
  ),
  (policy, complain) => {
    checkPolicy(policy, complain);
    checkLimitsFit(policy, complain);
  },
);

export type PolicyFile = z.output<typeof policyFile>;
export type GatewayConfig = z.output<typeof gateway>;
