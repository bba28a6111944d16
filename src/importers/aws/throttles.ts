import type { Fields } from '../draft.js';
import type { Field } from '../field.js';
import { fromTemplate } from '../paths.js';
import { plainPath } from './api.js';
import { readThrottle } from './plans.js';
import type { Served } from './routes.js';

/** A throttle for one method. `*` stands for any path or method. */
interface MethodThrottle {
  readonly path: string;
  readonly method: string;
  readonly field: Field;
  readonly limit: Fields | undefined;
}

interface Throttled {
  readonly served: Served;
  readonly limit: Fields | undefined;
  /** Which of the route's requests, if not all. */
  readonly match?: Fields;
}

/** From a mapping by `/PATH/METHOD`. */
export function readPlanThrottles(throttles: Field): MethodThrottle[] {
  return throttles.entries().map(([name, field]) => {
    const slash = name.lastIndexOf('/');
    const limit = readThrottle(field.get('RateLimit'), field.get('BurstLimit'));
    return { path: plainPath(name.slice(0, slash + 1)), method: name.slice(slash + 1).toUpperCase(), field, limit };
  });
}

export function readStageThrottle(field: Field): MethodThrottle {
  return {
    path: plainPath((field.get('ResourcePath').text() ?? '*').replaceAll('~1', '/')),
    method: field.get('HttpMethod').text()?.toUpperCase() ?? '*',
    field,
    limit: readThrottle(field.get('ThrottlingRateLimit'), field.get('ThrottlingBurstLimit')),
  };
}

/** Each operation with the last throttle that is its own, or else the last for any path. */
export function throttlesOn(all: readonly Served[], throttles: readonly MethodThrottle[]): Throttled[] {
  const limited = throttles.filter(({ limit }) => limit !== undefined);
  const general = limited.findLast(({ path }) => path === '/*');
  const found = new Map<unknown, Throttled>(
    general ? all.map((served) => [served, { served, limit: general.limit }]) : [],
  );
  // Where the file lacks the API's methods, one route stands for them all.
  const whole = all.find(({ operation }) => operation.path === '/**');
  for (const { path, method, field, limit } of limited.filter((throttle) => throttle.path !== '/*')) {
    const own = all.filter(({ operation }) => operation.path === path && [operation.method, '*'].includes(method));
    for (const served of own) found.set(served, { served, limit });
    if (own.length > 0) continue;
    const match = {
      path: fromTemplate(path).patterns,
      method: method === '*' || method === 'ANY' ? undefined : method,
    };
    if (whole !== undefined) found.set(`${method} ${path}`, { served: whole, limit, match });
    else field.note(`Left out: the throttle for ${method} ${path}, which is no method that it could count.`);
  }
  return [...found.values()];
}
