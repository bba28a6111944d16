import { backendOf } from '../backend.js';
import type { PolicyDraft, PolicyPart } from '../draft.js';
import type { DraftRoute } from '../draft-route.js';
import type { ConfigField } from '../field.js';
import { prefixOf } from '../paths.js';
import { SpringDefinition } from './definition.js';
import { applyFilters } from './filters.js';
import { durationOf, readLimiter } from './limiter.js';
import { applyPredicates, templatesOf } from './predicates.js';

const LIMITER = 'RequestRateLimiter';

export interface AddedRoute {
  readonly route: DraftRoute;
  /** This holds the key and the limit for the route's rule, if it has one. */
  readonly counting: PolicyPart | undefined;
}

/** Adds the routes in the order in which Spring tries them. With no routes, default filters apply to every request. */
export function addRoutes(gateway: ConfigField, draft: PolicyDraft): AddedRoute[] {
  const all = gateway.get('routes').list();
  const orderOf = (field: ConfigField): number => field.get('order').number(-Infinity) ?? 0;
  const fields = (all.length > 0 ? all : [gateway.with({ id: 'all', predicates: 'Path=/**' })])
    .filter((field) => field.get('enabled').flag() !== false)
    .map((field) => ({ field, order: orderOf(field) }))
    .sort((a, b) => a.order - b.order);
  const defaults = definitionsOf(gateway.get('default-filters'));
  const weighted = new Map<string, DraftRoute>();
  return fields.map(({ field }, index) => {
    const id = field.get('id').text() ?? `route-${index + 1}`;
    const route = draft.addRoute(id, field);
    const predicates = definitionsOf(field.get('predicates'));
    const filters = [...defaults, ...definitionsOf(field.get('filters'))];
    applyPredicates(predicates, route);
    const templates = predicates.filter(({ name }) => name === 'Path').flatMap(templatesOf);
    const otherFilters = filters.filter(({ name }) => name !== LIMITER);
    const { strip, prefix } = applyFilters(otherFilters, templates, route);
    route.fields.stripPrefix = strip || undefined;
    route.fields.addPrefix = prefixOf(setUri(field.get('uri'), id, route, draft), prefix);
    route.fields.timeouts = timeoutsOf(field.get('metadata'), gateway.get('httpclient'));
    field.noteUnhandled('a route', ['id', 'uri', 'order', 'enabled', 'predicates', 'filters', 'metadata']);

    const limiters = filters.filter(({ name }) => name === LIMITER);
    if (limiters.length > 1)
      field.note(`The route has several ${LIMITER}s. Spring charges the last one's bucket for each; the policy, once.`);
    const limiter = limiters.at(-1);
    const counting = limiter && readLimiter(limiter, gateway, route, id, draft);
    const weight = predicates.find(({ name }) => name === 'Weight');
    if (weight !== undefined) applyWeight(weight, route, weighted);
    return { route, counting };
  });
}

function definitionsOf(list: ConfigField): SpringDefinition[] {
  return list.list().map((field) => new SpringDefinition(field));
}

/** Spring takes only the scheme, host and port from a route's `uri`. */
function setUri(uri: ConfigField, id: string, route: DraftRoute, draft: PolicyDraft): string {
  const text = uri.known()?.trim() ?? '';
  // Such a route often exists to block a path, so an `--upstream` that is meant for other routes must not open it.
  if (/^(no|forward):/i.test(text)) route.close('Spring answers its requests itself, and sends them to no service.');
  const service = /^lb:(?:\w+:)?\/\/([^/:]+)/i.exec(text)?.[1];
  const own = backendOf(uri, /^wss?:/i.test(text) ? text.replace(/^ws/i, 'http') : uri.setting());
  return draft.setUpstream(route, [service, id], own && { targets: own.targets, base: '' });
}

function timeoutsOf(metadata: ConfigField, client: ConfigField): DraftRoute['fields']['timeouts'] {
  const [connect, response] = ['connect-timeout', 'response-timeout'].map((name) =>
    durationOf(metadata.get(name).or(client.get(name))),
  );
  metadata.noteUnhandled("a route's metadata", ['connect-timeout', 'response-timeout']);
  return { connect, response };
}

/** The first route of a weight group takes all of the group's requests, and divides them among its upstreams. */
function applyWeight(predicate: SpringDefinition, route: DraftRoute, firsts: Map<string, DraftRoute>): void {
  const [group = '', weight] = [predicate.argument('group', 0), Number(predicate.argument('weight', 1))];
  const first = firsts.get(group) ?? route;
  firsts.set(group, first);
  const own = route.fields.upstream?.[0];
  if (own === undefined || !(weight >= 0)) return;
  const others = first === route ? [] : (first.fields.upstream ?? []);
  const share = weight === 0 ? [] : [{ url: own, weight }];
  if (others.length + share.length > 0)
    first.fields.upstream = [...others, ...share] as DraftRoute['fields']['upstream'];
  if (first === route) return;
  for (const reason of route.closedBecause) first.close(reason);
  predicate.field.note(`The route ${first.name} takes this route's share too, with its own filters and limit.`);
}
