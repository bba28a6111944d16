import type { PolicyFile } from '../policy/schema.js';
import type { OpenFront } from './front.js';

/** What takes traffic, by its section of the policy. Each is loaded only if the policy has that section. */
export const FRONTS = {
  gateway: async () => (await import('./gateway/gateway.js')).openGateway,
  envoy: async () => (await import('./envoy/envoy.js')).openEnvoy,
  forwardAuth: async () => (await import('./forward-auth/forward-auth.js')).openForwardAuth,
  api: async () => (await import('./api/api.js')).openApi,
} satisfies Partial<Record<keyof PolicyFile, () => Promise<OpenFront>>>;

export type FrontName = keyof typeof FRONTS;

export function frontsIn(policy: PolicyFile): FrontName[] {
  return (Object.keys(FRONTS) as FrontName[]).filter((name) => policy[name] !== undefined);
}
