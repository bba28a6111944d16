import type { PolicyPart } from '../draft.js';
import type { ConfigField } from '../field.js';
import { fromTemplate } from '../paths.js';
import { normalizePath } from './operations.js';
import { readThrottle } from './plans.js';
import type { RoutedOperation } from './routes.js';

/** This throttles one method. `*` stands for any path or any method. */
interface MethodThrottle {
  readonly path: string;
  readonly method: string;
  readonly field: ConfigField;
  readonly limit: PolicyPart | undefined;
}

interface ThrottledOperation {
  readonly routed: RoutedOperation;
  readonly limit: PolicyPart | undefined;
  /** If set, only the route's requests that match this are throttled. */
  readonly match?: PolicyPart;
}

/** Reads a mapping whose keys have the form `/PATH/METHOD`. */
export function readPlanThrottles(throttles: ConfigField): MethodThrottle[] {
  return throttles.entries().map(([name, field]) => {
    const slash = name.lastIndexOf('/');
    const limit = readThrottle(field.get('RateLimit'), field.get('BurstLimit'));
    return { path: normalizePath(name.slice(0, slash + 1)), method: name.slice(slash + 1).toUpperCase(), field, limit };
  });
}

export function readStageThrottle(field: ConfigField): MethodThrottle {
  return {
    path: normalizePath((field.get('ResourcePath').text() ?? '*').replaceAll('~1', '/')),
    method: field.get('HttpMethod').text()?.toUpperCase() ?? '*',
    field,
    limit: readThrottle(field.get('ThrottlingRateLimit'), field.get('ThrottlingBurstLimit')),
  };
}

/** Pairs each operation with the last throttle that names it, or else with the last one for all paths. */
export function throttlesOn(
  all: readonly RoutedOperation[],
  throttles: readonly MethodThrottle[],
): ThrottledOperation[] {
  const limited = throttles.filter(({ limit }) => limit !== undefined);
  const general = limited.findLast(({ path }) => path === '/*');
  const found = new Map<unknown, ThrottledOperation>(
    general ? all.map((routed) => [routed, { routed, limit: general.limit }]) : [],
  );
  // If the file lacks the API's methods, one route stands for all of them.
  const catchAll = all.find(({ operation }) => operation.path === '/**');
  for (const { path, method, field, limit } of limited.filter((throttle) => throttle.path !== '/*')) {
    const own = all.filter(({ operation }) => operation.path === path && [operation.method, '*'].includes(method));
    for (const routed of own) found.set(routed, { routed, limit });
    if (own.length > 0) continue;
    const match = {
      path: fromTemplate(path).patterns,
      method: method === '*' || method === 'ANY' ? undefined : method,
    };
    if (catchAll !== undefined) found.set(`${method} ${path}`, { routed: catchAll, limit, match });
    else field.note(`Left out: the throttle for ${method} ${path}, which is no method that it could count.`);
  }
  return [...found.values()];
}
