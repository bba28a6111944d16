import type { PolicyFile } from '../policy/schema.js';
import type { OpenFront } from './front.js';

/** What takes traffic, by its section of the policy. Each is loaded only if the policy has that section. */
export const FRONTS = {
  gateway: async () => (await import('./gateway/gateway.js')).openGateway,
} satisfies Partial<Record<keyof PolicyFile, () => Promise<OpenFront>>>;

export type FrontName = keyof typeof FRONTS;

export function frontsIn(policy: PolicyFile): FrontName[] {
  return (Object.keys(FRONTS) as FrontName[]).filter((name) => policy[name] !== undefined);
}
