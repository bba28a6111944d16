import { z } from 'zod';
import { invalid, OptionError } from '../base/errors.js';
import { choice, crossChecked, fix, mapping, readBy, text, wholeNumber } from '../rules/schema/fields.js';
import { conditionFields } from '../rules/schema/match.js';
import { checkPolicy, policyFields } from '../rules/schema/policy.js';
import { readListen } from './listen.js';

export function readUpstream(field: string, text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url === undefined || !/^https?:$/.test(url.protocol))
    throw invalid(field, text, 'use a URL such as http://127.0.0.1:3000');
  if (url.username !== '' || url.password !== '') throw new OptionError(`${field} has a user or password: remove it`);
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
  mapping({
    $schema: text.optional(),
    store: z
      .union([embeddedStore, choice(['memory']).transform(() => ({}))])
      .optional()
      .describe('Default: the embedded store.'),
    ...policyFields,
    gateway: gateway.optional().describe('The reverse proxy that headgate serve runs.'),
  }),
  checkPolicy,
);

export type PolicyFile = z.output<typeof policyFile>;
export type GatewayConfig = z.output<typeof gateway>;
