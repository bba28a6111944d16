import { CompiledPolicy } from './compile.js';
import { RouteTable } from './match/route-table.js';
import { RuleSet, type RuleSetOptions } from './rule-set.js';
import type { PolicyConfig } from './schema/policy.js';

const SLICE_MS = 5;
const PAUSE_MS = 2;

/**
 * Builds what `new RuleSet` does, and lets other work run every few milliseconds, so that a reload holds no request.
 * If the policy has `routes` and no `routeTable`, it builds that too.
 */
export async function buildRuleSetInSlices(policy: PolicyConfig, options: RuleSetOptions): Promise<RuleSet> {
  let { routeTable } = policy;
  if (routeTable === undefined && policy.routes !== undefined) {
    const table = new RouteTable([]);
    await forEachInSlices(policy.routes, (route) => table.add(route));
    routeTable = table;
  }
  const compiled = new CompiledPolicy(policy, options.clock, options.previous?.engine);
  await forEachInSlices(compiled.compile());
  return new RuleSet({ ...policy, routeTable }, options, compiled);
}

async function forEachInSlices<Item>(items: Iterable<Item>, visit?: (item: Item) => void): Promise<void> {
  let end = performance.now() + SLICE_MS;
  for (const item of items) {
    visit?.(item);
    if (performance.now() < end) continue;
    // A proxied request takes several turns of the event loop, and must not wait for a slice in each.
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    end = performance.now() + SLICE_MS;
  }
}
