import { mapInSteps } from '../../base/in-steps.js';
import { settingsOfRoute } from '../../policy/gateway-settings.js';
import { DescriptorTree } from '../envoy/descriptor-tree.js';
import { Account } from '../gateway/upstream/accounts/account.js';
import type { LoadedPolicy, OpenListener } from '../listener.js';

/**
 * With workers, the primary runs this in place of the listeners, and it opens no port. It registers the limits of Envoy
 * and of upstreams with the store, so that the state file is opened, or refused, before the workers put them in force.
 */
export const openLimitRegistrar: OpenListener = (first, { store }) => {
  store.excludeThisInstance?.();
  return {
    listen: () => registerLimits(first).then(() => ({})),
    prepare: (loaded) => registerLimits(loaded).then(() => () => {}),
    close: async () => {},
  };
};

async function registerLimits({ policy: { envoy, gateway }, rules: { engine } }: LoadedPolicy): Promise<void> {
  new DescriptorTree(envoy?.loaded?.domains ?? [], envoy?.onStoreFailure, engine);
  if (gateway === undefined) return;
  await mapInSteps([...gateway.routes.keys()], (index) =>
    settingsOfRoute(gateway, index).targets.map((target) => new Account(target, engine, false)),
  );
}
