import { invalid } from '../base/errors.js';
import { crossChecked, discreetFix, mapping, text } from '../rules/schema/fields.js';
import { checkPolicy, policyFields } from '../rules/schema/policy.js';
import type { Infer } from '../rules/schema/schema.js';
import { checkLimitsFit } from './approximation.js';
import { readDomains } from './envoy/read.js';
import { type EnvoyConfig, envoy } from './envoy/section.js';
import { checkGateway, gateway } from './gateway-schema.js';
import { listenAddress, tokenListener } from './listen-schema.js';
import { checkUsageCosts, prices } from './llm-schema.js';
import { callerLookup } from './lookup/schema.js';
import type { NamedFiles } from './named-files.js';
import { api, checkForwardAuth, forwardAuth } from './services-schema.js';
import { readStoreFiles, store } from './store-schema.js';
import { readTlsFiles } from './tls-schema.js';
import { usage } from './usage/schema.js';

export const policyFile = crossChecked(
  mapping(
    {
      $schema: text.optional(),
      store: store
        .optional()
        .describe('A Redis or PostgreSQL URL, or a mapping of store options. Default: the memory store.'),
      ...policyFields,
      callerLookup: callerLookup.optional().describe('Finds the callers whose keys are not in callers.'),
      rules: policyFields.rules.optional(),
      prices: prices
        .optional()
        .describe('By model, for a million tokens. A name may end in *; the longest match wins.'),
      usage: usage.optional().describe("How callers and your billing system hear of quotas' usage."),
      gateway: gateway.optional().describe('The reverse proxy that headgate serve runs.'),
      envoy: envoy.optional().describe("Envoy's rate limit service, from envoyproxy/ratelimit's files."),
      forwardAuth: forwardAuth.optional().describe('Decides by the rules for nginx, Traefik or Caddy.'),
      api: api.optional().describe('A JSON API that takes, reserves and settles by the rules.'),
      admin: tokenListener('127.0.0.1:9090').optional().describe('Health, metrics, the admin API and the dashboard.'),
      health: mapping({ listen: listenAddress.default('127.0.0.1:9091') })
        .optional()
        .describe('Serves only /healthz and /readyz, so that probes need no access to the admin listener.'),
    },
    discreetFix,
  ),
  (policy, complain) => {
    checkPolicy(policy, complain);
    checkLimitsFit(policy, complain);
    checkGateway(policy, complain);
    checkUsageCosts(policy, complain);
    checkForwardAuth(policy, complain);
    if (policy.rules === undefined && !isForEnvoyAlone(policy))
      complain(['rules'], invalid('', undefined, 'use a list of rules, which may be empty: rules: []'));
  },
).transform((policy) => ({ ...policy, rules: policy.rules ?? [] }));

export type PolicyFile = Infer<typeof policyFile> & { envoy?: EnvoyConfig | undefined };

/** Envoy's limits are in separate files, so a policy that serves only Envoy needs no rules. */
function isForEnvoyAlone({ envoy, gateway, forwardAuth, api }: Record<string, unknown>): boolean {
  return envoy !== undefined && (gateway ?? forwardAuth ?? api) === undefined;
}

/** Replaces the paths in the policy by the contents of their files. The policy must stay plain data. */
export async function readNamedFiles(policy: PolicyFile, files: NamedFiles): Promise<void> {
  await readStoreFiles(policy.store, files);
  for (const name of ['gateway', 'envoy', 'forwardAuth', 'api', 'admin'] as const)
    await readTlsFiles(name, policy[name] ?? {}, files);
  const { gateway } = policy;
  if (gateway?.accessLog !== undefined) gateway.accessLog = destinationOf(gateway.accessLog, files);
  if (policy.envoy !== undefined) policy.envoy.loaded = await readDomains(policy.envoy, policy.store, files);
}

function destinationOf(accessLog: string, files: NamedFiles): string | undefined {
  if (/^(?:false|off|no)$/i.test(accessLog)) return undefined;
  return /^(?:stdout|\/dev\/stdout|-|true|on|yes)$/i.test(accessLog) ? 'stdout' : files.absolute(accessLog);
}
