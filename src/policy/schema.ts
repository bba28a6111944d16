import { z } from 'zod';
import { invalid } from '../base/errors.js';
import { readHttpUrl } from '../rules/http-url.js';
import { choice, crossChecked, discreetFix, fix, mapping, readBy, text, wholeNumber } from '../rules/schema/fields.js';
import { conditionFields } from '../rules/schema/match.js';
import { checkPolicy, policyFields } from '../rules/schema/policy.js';
import { readListen } from './listen.js';

export function readUpstream(field: string, text: string): string {
  const url = readHttpUrl(field, text, 'http://127.0.0.1:3000');
  if (url.href !== `${url.origin}/`) throw invalid(field, text, `requests keep their own path; use ${url.origin}`);
  return url.origin;
}

const route = mapping({
  ...conditionFields,
  upstream: readBy(text, readUpstream).describe('Where to send the requests, such as http://127.0.0.1:3000.'),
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

const embeddedStore = mapping({
  maxKeys: wholeNumber(1).optional().describe('The most keys per limit. Default 1,000,000.'),
  instances: wholeNumber(1).optional().describe('Enforce this fraction of each limit. Default 1.'),
});

export const policyFile = crossChecked(
  mapping(
    {
      $schema: text.optional(),
      store: z
        .union([embeddedStore, choice(['memory']).transform(() => ({}))])
        .optional()
        .describe('Default: the embedded store.'),
      ...policyFields,
      gateway: gateway.optional().describe('The reverse proxy that headgate serve runs.'),
    },
    discreetFix,
  ),
  checkPolicy,
);

export type PolicyFile = z.output<typeof policyFile>;
export type GatewayConfig = z.output<typeof gateway>;
