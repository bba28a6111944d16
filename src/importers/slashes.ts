import { readPath } from '../rules/path.js';
import { PathPattern } from '../rules/path-pattern.js';
import type { Route } from './route.js';

/**
 * To Kong, `/a/` is no route for `/a`, but a policy cannot tell the two apart. Where a later route would have turned
 * `/a` away, it gets both.
 */
export function leaveBarePathsToGuards(routes: readonly Route[]): void {
  const patterns = routes.map(({ fields }) => (fields.path ?? ['/**']).map((text) => new PathPattern('path', text)));
  routes.forEach((route, index) => {
    route.fields.path = route.fields.path?.map((pattern) => {
      if (!route.needFinalSlash.includes(pattern)) return pattern;
      const bare = pattern.slice(0, -'/**'.length);
      const [segments = []] = readPath(bare);
      const later = routes.filter((_, at) => at > index && patterns[at]?.some((one) => one.matches(segments)));
      const heirs = later.slice(0, later.findIndex(asksOnlyPath) + 1 || undefined);
      const guard = heirs.find((heir) => isStricter(heir, route));
      // Its own guard must not be lost to a route that has none.
      if (guard === undefined || (route.isGuarded && !heirs.every(({ isGuarded }) => isGuarded))) return pattern;
      route.place.note(`A final slash does not count, so ${bare}/ itself goes to the route ${guard.name}.`);
      return `${bare}/*/**`;
    });
  });
}

function asksOnlyPath({ fields: { method, host, header = {} } }: Route): boolean {
  return method === undefined && host === undefined && Object.keys(header).length === 0;
}

function isStricter(route: Route, than: Route): boolean {
  return route.closedBecause.size > 0 || route.isRestricted || (route.needsCaller && !than.needsCaller);
}
