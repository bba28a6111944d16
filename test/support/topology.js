import { until } from './processes.js';

/** Moves a slot with its keys from one Cluster node to another, as `redis-cli --cluster reshard` does. */
export async function moveSlot(nodes, slot, from, to) {
  await to.admin.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', from.id);
  await from.admin.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', to.id);
  for (;;) {
    const keys = await from.admin.call('CLUSTER', 'GETKEYSINSLOT', slot, 10);
    if (keys.length === 0) break;
    await from.admin.call('MIGRATE', '127.0.0.1', to.port, '', 0, 5000, 'KEYS', ...keys);
  }
  for (const node of new Set([to, from, ...nodes])) await node.admin.call('CLUSTER', 'SETSLOT', slot, 'NODE', to.id);
}

export function promotion(replica) {
  return until(async () => (await replica.admin.info('replication')).includes('role:master'));
}

/** Keeps calls going on many keys until `stop`. `onDecision` is given each decision and how long it took. */
export function keepCalling(limiter, onDecision = () => {}) {
  let running = true;
  let next = 0;
  const caller = async () => {
    while (running) {
      const key = `key ${next++ % 200}`;
      const start = performance.now();
      onDecision(await limiter.take(key), performance.now() - start);
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
  };
  const callers = Array.from({ length: 32 }, caller);
  return {
    stop() {
      running = false;
      return Promise.all(callers);
    },
  };
}
