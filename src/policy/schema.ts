import type { z } from 'zod';
import { crossChecked, discreetFix, mapping, text } from '../rules/schema/fields.js';
import { checkPolicy, policyFields } from '../rules/schema/policy.js';
import { admin } from './admin-schema.js';
import { checkGateway, gateway } from './gateway-schema.js';
import { readGatewayFiles } from './gateway-tls.js';
import type { NamedFiles } from './named-files.js';
import { checkLimitsFit, readStoreFiles, store } from './store-schema.js';

export const policyFile = crossChecked(
  mapping(
    {
      $schema: text.optional(),
      store: store.optional().describe('A Redis URL, or a mapping of store options. Default: the embedded store.'),
      ...policyFields,
      gateway: gateway.optional().describe('The reverse proxy that headgate serve runs.'),
      admin: admin.optional().describe('Health, metrics, the admin API and the dashboard.'),
    },
    discreetFix,
  ),
  (policy, complain) => {
    checkPolicy(policy, complain);
    checkLimitsFit(policy, complain);
    checkGateway(policy, complain);
  },
);

export type PolicyFile = z.output<typeof policyFile>;

/** Puts what the policy's files hold in the place of their paths. The policy must stay plain data. */
export async function readNamedFiles(policy: PolicyFile, files: NamedFiles): Promise<void> {
  await readStoreFiles(policy.store, files);
  await readGatewayFiles(policy.gateway, files);
}
