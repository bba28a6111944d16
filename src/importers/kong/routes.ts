import { escape as percentEncode } from 'node:querystring';
import { backendOf, type RouteBackend } from '../backend.js';
import type { PolicyDraft } from '../draft.js';
import type { DraftRoute, DraftUpstream, RouteFields } from '../draft-route.js';
import type { ConfigField } from '../field.js';
import { literal, prefixOf, startingWith } from '../paths.js';
import { variableIn } from '../placeholders.js';
import { concat, escapeVariables, type TextValue } from '../text-value.js';
import { type Entities, type Entity, type KongRoute, METADATA_FIELDS, nameIn } from './entities.js';
import { fromRegex } from './regex.js';

/** A Kong route becomes several routes of the policy if Kong tries its paths at different priorities. */
export type ImportedRoutes = ReadonlyMap<KongRoute, readonly DraftRoute[]>;

/** Before format 3.0, Kong takes any path that does not match this for a regular expression. */
const PLAIN_PATH = /^[\w.~/%-]*$/;
const STREAMS = ['tcp', 'tls', 'udp', 'tls_passthrough'];

interface RankedPaths {
  readonly route: KongRoute;
  readonly paths: string[];
  readonly isRegex: boolean;
  /** Ranks are compared from the left, and the higher is tried first. */
  readonly rank: readonly number[];
}

/** Adds the routes in the order in which Kong tries them. */
export function addRoutes(entities: Entities, draft: PolicyDraft): ImportedRoutes {
  const marksRegex = Number.parseFloat(entities.directive('_format_version').text() ?? '') >= 3;
  const entries = entities.routes.all
    .filter(isServed)
    .flatMap((route) => entriesOf(route, marksRegex))
    .sort((a, b) => a.rank.map((value, index) => (b.rank[index] as number) - value).find(Boolean) ?? 0);
  const routes = new Map<KongRoute, DraftRoute[]>();
  for (const entry of joinNeighbours(entries)) {
    const route = draft.addRoute(entry.route.name, entry.route.field);
    routes.set(entry.route, [...(routes.get(entry.route) ?? []), route]);
    readPaths(entry, route);
    readConditions(entry.route.field, route);
    setService(entry.route, route, entities, draft);
  }
  return routes;
}

function isServed({ field, service }: KongRoute): boolean {
  const protocols = field.get('protocols').texts();
  const isStream = protocols.length > 0 && protocols.every((protocol) => STREAMS.includes(protocol));
  if (isStream) field.note('Not carried over: a route that is not for HTTP.');
  return !isStream && service?.field.get('enabled').flag() !== false;
}

/** Kong prefers more kinds of condition, then plain hosts, more headers, regular expressions and longer paths. */
function entriesOf(route: KongRoute, marksRegex: boolean): RankedPaths[] {
  const { field } = route;
  const [paths, hosts] = [field.get('paths').texts(), field.get('hosts').texts()];
  const headers = field.get('headers').entries().length;
  const [methods, snis] = [field.get('methods').list(), field.get('snis').list()];
  const kinds = [paths.length, hosts.length, headers, methods.length, snis.length];
  const hasPlainHosts = hosts.length > 0 && !hosts.some((host) => host.includes('*'));
  const rank = [field.get('expression').isSet, kinds.filter(Boolean).length, hasPlainHosts, headers].map(Number);
  if (paths.length === 0) return [{ route, paths, isRegex: false, rank: [...rank, 0, 0] }];
  return paths.map((path) => {
    const isRegex = path.startsWith('~') || !(marksRegex || PLAIN_PATH.test(path));
    const order = isRegex ? [1, field.get('regex_priority').number(-Infinity) ?? 0] : [0, path.length];
    return { route, paths: [path.replace(/^~/, '')], isRegex, rank: [...rank, ...order] };
  });
}

function joinNeighbours(entries: readonly RankedPaths[]): RankedPaths[] {
  const joined: RankedPaths[] = [];
  for (const entry of entries) {
    const last = joined.at(-1);
    if (last?.route === entry.route && !last.isRegex && !entry.isRegex) last.paths.push(...entry.paths);
    else joined.push(entry);
  }
  return joined;
}

function readPaths({ paths, isRegex, route: { field } }: RankedPaths, route: DraftRoute): void {
  route.pathVariables.add(field.get('paths'));
  const strips = field.get('strip_path').flag() ?? true;
  if (isRegex) {
    const { patterns, isExact, segments } = fromRegex(paths[0] as string);
    route.fields.path = patterns;
    if (!isExact) route.widen(`${paths[0]} became ${patterns.join(', ')}.`);
    if (strips && segments === undefined)
      route.close('strip_path takes off what a regular expression matches, which stripPrefix cannot.');
    route.fields.stripPrefix = (strips && segments) || undefined;
    return;
  }
  if (paths.length > 0) route.fields.path = paths.flatMap((path) => startingWith(literal(path).replace(/\*+/g, '*')));
  if (paths.some((path) => path.includes('*'))) route.widen('to Kong, a * in a plain path is just that character.');
  const prefixes = paths
    .filter((path) => path !== '/')
    .map((path) =>
      path.replace(/[^!-~]+/g, (text) => percentEncode(text)).replace(/\/?$/, (slash) => (slash ? '' : '*')),
    );
  if (strips && prefixes.length > 0) route.fields.stripPrefix = prefixes;
}

function readConditions(field: ConfigField, route: DraftRoute): void {
  const some = (values: string[]): string[] | undefined => (values.length > 0 ? values : undefined);
  route.fields.method = some(field.get('methods').texts());
  route.fields.host = some(field.get('hosts').texts());
  if (route.fields.host?.some((host) => /:\d+$/.test(host))) route.widen("a host's port does not count.");
  const headers = field
    .get('headers')
    .entries()
    .map(([name, values]) => [name, values.list().map(headerValueOf)] as const);
  if (headers.some(([, values]) => values.some((value) => value.includes('*')))) {
    route.close('a header must match a regular expression or a plain *, which a policy cannot ask.');
  }
  route.fields.header = Object.fromEntries(
    headers.map(([name, values]) => [name, values.some((value) => value.startsWith('~*')) ? ['*'] : values]),
  );
  if (field.get('snis').list().length > 0)
    route.close('it is for certain TLS server names, which a policy cannot ask.');
  if (field.get('expression').isSet)
    route.close('its expression is not read, so it takes every request. Give it a path.');
  const protocols = field.get('protocols').texts();
  if (protocols.length > 0 && !protocols.includes('http')) {
    if (protocols.includes('https')) field.note('The route is for HTTPS alone: set gateway.tls, or end TLS in front.');
    else
      route.close(
        `it is for ${protocols.join(' and ')}, which is not carried over. For gRPC, give it protocol: http2.`,
      );
  }
  const conditions = ['paths', 'methods', 'hosts', 'headers', 'snis', 'protocols', 'expression'];
  const order = ['priority', 'regex_priority'];
  const handled = ['service', 'plugins', 'strip_path', 'preserve_host', 'https_redirect_status_code'];
  // These settings are ignored: bodies are always streamed, and no client can tell the difference.
  const buffering = ['request_buffering', 'response_buffering'];
  const known = [...METADATA_FIELDS, ...conditions, ...order, ...handled, ...buffering];
  field.noteUnhandled('a route', known, {
    path_handling: 'v0',
  });
}

/** A header's value may be a password, so a placeholder in it stays a variable, and is never filled in. */
function headerValueOf(field: ConfigField): string {
  const setting = field.setting() as TextValue;
  if (typeof setting !== 'string') return (setting.source ?? escapeVariables(setting.written)).trim();
  const name = variableIn(setting);
  return name === undefined ? escapeVariables(setting.trim()) : `\${${name}}`;
}

function setService(
  { field, name, service }: KongRoute,
  route: DraftRoute,
  entities: Entities,
  draft: PolicyDraft,
): void {
  const own = service && destinationOfService(service, entities);
  const reference = field.get('service');
  const serviceName = service?.name ?? nameIn(reference);
  if (service === undefined && reference.isSet)
    route.close('its service is not in the file, and may have plugins that keep callers out.');
  route.fields.addPrefix = prefixOf(draft.setUpstream(route, [serviceName, name], own));
  route.fields.preserveHost = field.get('preserve_host').flag() || undefined;
  route.fields.timeouts = service && timeoutsOf(service.field);
}

function timeoutsOf(service: ConfigField): RouteFields['timeouts'] {
  const [connect, response] = ['connect_timeout', 'read_timeout'].map((name) => durationOf(service.get(name)));
  return { connect, response, idle: response };
}

/** Converts Kong's milliseconds to a policy's duration. */
export function durationOf(field: ConfigField): string | undefined {
  const ms = field.number();
  return ms ? (ms % 1000 === 0 ? `${ms / 1000}s` : `${ms}ms`) : undefined;
}

function destinationOfService({ field }: Entity, entities: Entities): RouteBackend | undefined {
  const address = ['url', 'protocol', 'host', 'port', 'path', 'connect_timeout', 'read_timeout'];
  field.noteUnhandled('a service', [...METADATA_FIELDS, ...address, 'routes', 'plugins', 'enabled'], {
    retries: '5',
    write_timeout: '60000',
    tls_verify: 'true',
  });
  const part = (name: string, otherwise: string) => field.get(name).setting() ?? otherwise;
  const url =
    field.get('url').setting() ??
    concat(part('protocol', 'http'), '://', part('host', ''), ':', part('port', '80'), part('path', ''));
  const destination = backendOf(field, url);
  const origin = destination?.targets[0];
  if (destination === undefined || typeof origin !== 'string') return destination;
  const { protocol, hostname } = new URL(origin);
  if (protocol === 'https:' && field.get('tls_verify').flag() !== true) {
    field.note("An https upstream's certificate is verified, which Kong does not do by default.");
  }
  const upstream = entities.upstreams.all.length === 0 ? undefined : entities.upstreams.find(field.with(hostname));
  if (upstream === undefined) return destination;
  const hashing = { hash_on: 'none', hash_fallback: 'none', hash_on_cookie_path: '/' };
  upstream.field.noteUnhandled('an upstream', [...METADATA_FIELDS, 'targets', 'slots'], {
    algorithm: 'round-robin',
    use_srv_name: 'false',
    ...hashing,
  });
  return { ...destination, targets: targetsOf(upstream.targets, protocol) };
}

function targetsOf(fields: readonly ConfigField[], protocol: string): DraftUpstream[] {
  const targets = fields.flatMap((field) => {
    const address = field.get('target').text() ?? field.get('target').fail('use HOST:PORT');
    const url = `${protocol}//${address}${/:\d+$/.test(address) ? '' : ':8000'}`;
    if (!URL.canParse(url)) field.get('target').fail('use HOST:PORT');
    const weight = field.get('weight').number() ?? 100;
    return weight === 0 ? [] : [{ url: new URL(url).origin, weight }];
  });
  return targets.every(({ weight }) => weight === targets[0]?.weight) ? targets.map(({ url }) => url) : targets;
}
